"""A frame a file: numbered images, or an Acquifer well."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from stavos.arrays import Array
from stavos.errors import InputError
from stavos.recordings.names import FrameName, in_frame_order, parse_name
from stavos.recordings.recording import Frame, Recording, check_size, choose
from stavos.recordings.tiff import open_tiff, page_pixels
from stavos.settings import Selection


def read(paths: list[Path], selection: Selection) -> Recording:
    named = _one_series(paths, selection)
    check_size(len(named), *read_image(named[0][0]).shape[:2])

    def frames() -> Iterator[Frame]:
        for number, (path, fields) in enumerate(named):
            try:
                pixels = read_image(path)
            except Exception as error:
                if number < len(named) - 1:  # only the last file can have been cut off
                    raise InputError(f"{path.name} cannot be read as an image") from error
                raise
            yield Frame(pixels, fields.time_s)

    return Recording(
        paths[0].parent.name,
        frames,
        named[0][1].um_per_px,
        named[0][1].temperature_c,
        _numbers(named),
    )


def _numbers(named: list[tuple[Path, FrameName]]) -> list[int] | None:
    """From 0, if the names count frames. Time stamps do not."""
    digits = [
        [fields.index] if fields.index else re.findall(r"\d+", path.stem) for path, fields in named
    ]
    for column in zip(*digits, strict=False):
        numbers = [int(number) - int(column[0]) for number in column]
        steps = np.diff(numbers)
        if len(steps) and steps.min() == 1 and np.median(steps) == 1:
            return numbers
    return None


def read_image(path: Path) -> Array:
    """H x W, or H x W x samples."""
    if path.suffix.lower() in (".tif", ".tiff"):
        with open_tiff(path) as tiff:
            page = tiff.pages.first
            check_size(1, page.imagelength, page.imagewidth)
            if len(tiff.pages) > 1 and tiff.pages[1].shape == page.shape:
                raise InputError(f"{path.name} is a stack, not one image")
            return np.asarray(page_pixels(page))
    with Image.open(path, formats=("PNG", "JPEG", "BMP")) as image:
        check_size(1, image.height, image.width)
        return np.asarray(image.convert("RGB") if image.mode in ("P", "CMYK") else image)


def _one_series(paths: list[Path], selection: Selection) -> list[tuple[Path, FrameName]]:
    named = [(path, parse_name(path)) for path in in_frame_order(paths)]
    acquired = [(path, fields) for path, fields in named if fields.well]
    if not acquired:
        return _numbered(named)
    for kind, found in (
        ("wells", {fields.well for _, fields in acquired}),
        ("loops", {fields.loop for _, fields in acquired}),
    ):
        if len(found) > 1:
            raise InputError(f"holds {len(found)} {kind}; use `stavos screen` for a plate")
    channels = sorted({fields.channel or 0 for _, fields in acquired})
    positions = sorted({fields.position or 0 for _, fields in acquired})
    channel, position = choose(
        channel=(selection.channel, [f"CO{number}" for number in channels]),
        position=(selection.position, [f"PO{number:02}" for number in positions]),
    )
    wanted = channels[channel], positions[position]
    kept = [one for one in acquired if (one[1].channel or 0, one[1].position or 0) == wanted]
    if not kept:
        raise InputError("has no frames of that channel at that position")
    return sorted(kept, key=lambda one: one[1].index or 0)


def _numbered(named: list[tuple[Path, FrameName]]) -> list[tuple[Path, FrameName]]:
    """The files that differ in their numbers alone; a stray picture beside them is left out."""
    patterns = [re.sub(r"\d+", "#", path.name.lower()) for path, _ in named]
    (commonest, _), *rest = Counter(patterns).most_common()
    if rest and (rest[0][1] > 2 or len(rest) > len(named) / 4):
        raise InputError(f"holds more than one series of frames: {commonest} and {rest[0][0]}")
    kept = [one for one, pattern in zip(named, patterns, strict=True) if pattern == commonest]
    columns = zip(*(re.findall(r"\d+", path.stem) for path, _ in kept), strict=True)
    counts = [count for column in columns if (count := len(set(map(int, column)))) > 1]
    if len(counts) == 2 and counts[0] * counts[1] == len(kept):
        raise InputError(f"holds {min(counts)} series of frames named {commonest}; keep one")
    return kept
