"""Measurements of accuracy and speed. Run each as `python -m benchmarks.NAME`."""

from stavos.runtime.process import use_one_thread

use_one_thread()
