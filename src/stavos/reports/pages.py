"""The HTML templates, with everything escaped unless it is marked as ours."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from stavos import __version__
from stavos.settings import File

TEMPLATES = Path(__file__).parent / "templates"


def number(value: float | None) -> str:
    if value is None:
        return "n/a"
    if isinstance(value, int) or abs(value) >= 1000:
        return f"{value:,.0f}"
    return f"{value:.1f}" if abs(value) >= 10 else f"{value:.3g}"


def exact(value: float | None) -> str:
    """A dose as it was typed."""
    return (
        "" if value is None else np.format_float_positional(value, 12, fractional=False, trim="-")
    )


@cache
def _templates() -> Environment:
    loader = FileSystemLoader(TEMPLATES)
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters |= {"number": number, "exact": exact}
    return environment


def report(template: str, **values: Any) -> File:
    page = _templates().get_template(template).render(version=__version__, **values)
    return File("report.html", page.encode())
