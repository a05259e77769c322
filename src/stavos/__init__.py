"""Ventricle outlines, rhythm and pump function from videos of fish larvae."""

from typing import Any

__version__ = "0.3.0"


def __getattr__(name: str) -> Any:
    """`stavos.analyze` is loaded on first use, so that the client and `--help` stay light."""
    if name != "analyze":
        raise AttributeError(name)
    from stavos.embedded import analyze

    return analyze
