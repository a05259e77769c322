"""Settings for a process that is ours, as opposed to one that imported us."""

import os


def use_one_thread() -> None:
    """Call before NumPy and OpenCV load.

    Our arrays are small: the libraries' thread pools spend more CPU waiting than they save, and
    recordings run side by side instead.
    """
    for name in ("OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ.setdefault(name, "1")
