"""CSV files that are safe to open in a spreadsheet."""

import csv
import math
from collections.abc import Iterable, Sequence
from dataclasses import fields
from functools import lru_cache
from io import StringIO
from itertools import chain
from typing import Any

from stavos.settings import File


@lru_cache(4096)
def as_text(text: str) -> str:
    """With an apostrophe in front of what a spreadsheet would run as a formula."""
    if text.lstrip()[:1] not in ("=", "+", "-", "@") and text[:1] not in ("\t", "\r"):
        return text
    try:
        float(text)
    except ValueError:
        return "'" + text
    return text


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.8g}"
    return as_text(";".join(value) if isinstance(value, tuple) else str(value))


def table(name: str, header: Sequence[str], rows: Iterable[Iterable[Any]]) -> File:
    text = StringIO()
    cells = ([one if one is None else _cell(one) for one in row] for row in chain([header], rows))
    csv.writer(text).writerows(cells)
    return File(name, text.getvalue().encode())


def records(name: str, kind: type, rows: Iterable[object], without: Sequence[str] = ()) -> File:
    """A column for each field of a dataclass."""
    header = [field.name for field in fields(kind) if field.name not in without]
    return table(name, header, ([getattr(row, column) for column in header] for row in rows))
