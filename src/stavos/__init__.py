"""Ventricle outlines, rhythm and pump function from videos of fish larvae."""

from importlib import import_module
from typing import Any

__version__ = "0.3.0"
_HOMES = {"analyze": "stavos.embedded", "screen": "stavos.experiments.notebook"}


def __getattr__(name: str) -> Any:
    """They are loaded on first use, so that the client and `--help` stay light."""
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(import_module(_HOMES[name]), name)
