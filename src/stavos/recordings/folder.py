"""Several files: a frame in each, or the parts of a stack."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from math import prod
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from PIL import Image

from stavos.arrays import Array
from stavos.errors import InputError
from stavos.recordings import micromanager, ome
from stavos.recordings.names import TIFF_SUFFIXES, in_frame_order, name_pattern, parse_name
from stavos.recordings.pages import is_stack, open_tiff, page_pixels, stated_by_camera
from stavos.recordings.parts import SIDECAR
from stavos.recordings.planes import Plane, one_series
from stavos.recordings.recording import Frame, Recording, check_size
from stavos.settings import Selection

#: Numbers in names are axes, and no clock, if this share of their combinations is there.
_FULL_GRID = 0.8


def read(paths: list[Path], selection: Selection) -> Recording:
    notes = _notes([path for path in paths if path.name == SIDECAR])
    paths = in_frame_order(path for path in paths if path.name != SIDECAR)
    if paths[0].suffix.lower() in TIFF_SUFFIXES and ome.is_spread(paths):
        return ome.read(paths, selection)
    if "NDTiffStack" in paths[0].name and is_stack(paths[0]):
        return micromanager.read(paths, selection)
    series = _one_series(paths, selection)
    first, stated = _read(series[0])
    check_size(len(series), *first.shape[:2])

    def frames() -> Iterator[Frame]:
        for number, path in enumerate(series):
            try:
                pixels, stated = _read(path)
            except Exception as error:
                if number < len(series) - 1:  # only the last file can have been cut off
                    raise InputError(f"{path.name} cannot be read as an image") from error
                raise
            elapsed_ms = (notes.get(path.name, {}) | stated).get("ElapsedTime-ms")
            time_s = parse_name(path).time_s if elapsed_ms is None else float(elapsed_ms) / 1000
            yield Frame(pixels, time_s)

    fields = parse_name(series[0])
    um_per_px = fields.um_per_px or micromanager.pixel_size(notes.get(series[0].name, {}) | stated)
    return Recording(
        paths[0].parent.name, frames, um_per_px, fields.temperature_c, _numbers(series)
    )


def _notes(sidecars: list[Path]) -> dict[str, dict[str, Any]]:
    """Micro-Manager's, by file name. A run that broke off leaves them unreadable."""
    notes = {}
    for path in sidecars:
        with suppress(ValueError):
            for key, stated in json.loads(path.read_text("latin-1")).items():
                if isinstance(stated, dict) and "ElapsedTime-ms" in stated:
                    name = stated.get("FileName") or key.removeprefix("Metadata-")
                    notes[PureWindowsPath(name).name] = stated
    return notes


def _numbers(series: list[Path]) -> list[int] | None:
    """From 0, if the names count frames. Time stamps do not."""
    digits = [
        re.findall(r"\d+", path.stem) if (index := parse_name(path).index) is None else [index]
        for path in series
    ]
    for column in zip(*digits, strict=False):
        numbers = [int(number) - int(column[0]) for number in column]
        steps = np.diff(numbers)
        if len(steps) and steps.min() == 1 and np.median(steps) == 1:
            return numbers
    return None


def read_image(path: Path) -> Array:
    """H x W, or H x W x samples."""
    return _read(path)[0]


def _read(path: Path) -> tuple[Array, dict[str, Any]]:
    if path.suffix.lower() in TIFF_SUFFIXES:
        with open_tiff(path) as tiff:
            page = tiff.pages.first
            check_size(1, page.imagelength, page.imagewidth)
            if len(tiff.pages) > 1 and tiff.pages[1].shape == page.shape:
                raise InputError(f"{path.name} is a stack, not one image")
            return np.asarray(page_pixels(page)), stated_by_camera(tiff, page)
    with Image.open(path, formats=("PNG", "JPEG", "BMP")) as image:
        check_size(1, image.height, image.width)
        return np.asarray(image.convert("RGB") if image.mode in ("P", "CMYK") else image), {}


def _one_series(paths: list[Path], selection: Selection) -> list[Path]:
    named = [(path, at) for path in paths if (at := parse_name(path)).well or at.index is not None]
    if not named:
        return _numbered(paths)
    for kind in ("well", "loop"):
        if (count := len({getattr(at, kind) for _, at in named})) > 1:
            raise InputError(f"holds {count} {kind}s; use `stavos screen` for a plate")
    planes = [
        Plane(
            path,
            0,
            number if at.index is None else at.index,
            at.channel or 0,
            at.plane or 0,
            f"PO{at.position or 0:02}",
        )
        for number, (path, at) in enumerate(named)
    ]
    return [one.path for one in one_series(planes, selection, by_name=True) if one.path]


def _numbered(paths: list[Path]) -> list[Path]:
    """The files that differ in their numbers alone; a stray picture beside them is left out."""
    (commonest, _), *rest = Counter(map(name_pattern, paths)).most_common()
    if rest and (rest[0][1] > 2 or len(rest) > len(paths) / 4):
        raise InputError(f"holds more than one series of frames: {commonest} and {rest[0][0]}")
    kept = [path for path in paths if name_pattern(path) == commonest]
    columns = zip(*(re.findall(r"\d+", path.stem) for path in kept), strict=True)
    counts = [count for column in columns if (count := len(set(map(int, column)))) > 1]
    if len(counts) > 1 and max(counts) < len(kept) >= _FULL_GRID * prod(counts):
        series = prod(counts) // max(counts)
        raise InputError(f"holds {series} series of frames named {commonest}; keep one")
    return kept
