"""The pages of one TIFF file, and the units that its metadata may use."""

import json
import logging
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

# A damaged file gets our one line, not tifffile's several.
logging.getLogger("tifffile").setLevel(logging.CRITICAL)

Page = tifffile.TiffPage | tifffile.TiffFrame
_SECONDS = {
    1.0: ("s", "sec", "second"),
    1e-3: ("ms", "msec", "millisec", "millisecond"),
    1e-6: ("µs", "us", "usec", "microsecond"),
    1e-9: ("ns", "nanosecond"),
    60.0: ("min", "minute"),
    3600.0: ("h", "hr", "hour"),
}
_MICRONS = {
    1.0: ("µm", "um", "micron", "micrometer", "micrometre"),
    1e-3: ("nm", "nanometer", "nanometre"),
    1e3: ("mm", "millimeter", "millimetre"),
}


def _factor(unit: str, units: dict[float, tuple[str, ...]]) -> float:
    name = unit.strip().lower().replace("\\u00b5", "µ").replace("μ", "µ")
    return next((by for by, names in units.items() if {name, name.removesuffix("s")} & {*names}), 0)


def seconds(unit: str) -> float:
    """In one such unit; 0 if it is none of time."""
    return _factor(unit, _SECONDS)


def microns(unit: str) -> float:
    return _factor(unit, _MICRONS)


def open_tiff(path: Path) -> tifffile.TiffFile:
    """Without the formats whose metadata makes tifffile open other files."""
    return tifffile.TiffFile(path, _multifile=False, is_mmstack=False, is_ndtiff=False)


def is_stack(path: Path) -> bool:
    try:
        with open_tiff(path) as tiff:
            first, stated = tiff.pages.first, tiff.imagej_metadata or {}
            return bool(stated.get("images", 1) > 1 or tiff.pages[1].shape == first.shape)
    except Exception:  # one page, or damaged: reading it will name the cause
        return False


def page_pixels(page: Page) -> Any:
    """One page, with its colour samples last."""
    end = np.add(page.dataoffsets, page.databytecounts).max(initial=0)
    if end > page.parent.filehandle.size and not page.is_contiguous:
        raise EOFError  # tifffile would fill in what was cut off
    pixels = page.asarray(maxworkers=1)
    return np.moveaxis(pixels, 0, -1) if page.axes.startswith("S") else pixels


def stated_by_camera(tiff: tifffile.TiffFile, page: Page) -> dict[str, Any]:
    """What Micro-Manager wrote about a page: in a tag, or in a single picture's ImageJ notes."""
    if tiff.is_micromanager:
        return dict(page.aspage().tags.valueof("MicroManagerMetadata", {}))
    notes = tiff.imagej_metadata or {}
    info = str(notes.get("Info", "")) if notes.get("images", 1) == 1 else ""
    return dict(json.loads(info)) if info.startswith("{") and '"ElapsedTime-ms"' in info else {}
