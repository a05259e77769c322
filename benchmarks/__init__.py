"""Measurements of accuracy and speed. Run each as `python -m benchmarks.NAME`."""

from stavos.runtime import use_one_thread

use_one_thread()
