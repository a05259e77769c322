"""Read a stored result back."""

import json
from collections.abc import Callable
from dataclasses import fields
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stavos.errors import InputError
from stavos.results import Flag, Status, Summary

if TYPE_CHECKING:
    import pandas

MASKS = {"ventricle": "masks.tif", "atrium": "atrium_masks.tif"}


def read_inside(folder: Path, name: str) -> bytes:
    """A file of a results folder, which may have come from anyone."""
    if not (path := (folder / name).resolve()).is_relative_to(folder.resolve()):
        raise InputError(f"{name}: lies outside the results")
    return path.read_bytes()


def read_provenance(folder: Path, name: str = ".") -> dict[str, Any]:
    """Of the result in a folder, or in one of its folders; empty where there is none."""
    try:
        return dict(json.loads(read_inside(folder, f"{name}/summary.json"))["provenance"])
    except (FileNotFoundError, ValueError, KeyError):
        return {}


def read_table(content: bytes) -> "pandas.DataFrame":
    """One of our CSV files. Only an empty cell is missing: a compound may be called NA."""
    import pandas

    return pandas.read_csv(BytesIO(content), keep_default_na=False, na_values=[""])


def read_summary(content: bytes) -> Summary:
    """From summary.json. A field that its release did not have was not measured."""
    saved = json.loads(content)
    values: dict[str, Any] = {field.name: saved.get(field.name) for field in fields(Summary)}
    values |= {"status": Status(saved["status"]), "flags": tuple(map(Flag, saved["flags"]))}
    return Summary(**values)


def heart_folder(number: int) -> str:
    """What goes in front of the names of a heart's files. Hearts count from 1."""
    return f"heart_{number}/" if number > 1 else ""


def read_summaries(read: Callable[[str], bytes]) -> tuple[Summary, ...]:
    """Every heart's, given a way to read a result's files by name."""
    first = read_summary(read("summary.json"))
    others = range(2, (first.heart_count or 0) + 1)
    return first, *(read_summary(read(f"{heart_folder(number)}summary.json")) for number in others)
