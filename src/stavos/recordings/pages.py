"""The pages of one TIFF file, and the units that its metadata may use."""

import json
import logging
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image

from stavos.arrays import Array

# A damaged file gets our one line, not tifffile's several.
logging.getLogger("tifffile").setLevel(logging.CRITICAL)

Page = tifffile.TiffPage | tifffile.TiffFrame
#: Smaller pages are read in less time than it takes to hand them over.
_LARGE_PIXELS = 256 * 256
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
    if _is_a_cameras_lzw(page):
        return _by_libtiff(page)
    pixels = page.asarray(maxworkers=1)
    return np.moveaxis(pixels, 0, -1) if page.axes.startswith("S") else pixels


def _is_a_cameras_lzw(page: Page) -> bool:
    """Large and grey, and with every strip there."""
    key = page.keyframe
    assert key
    layout = key.compression, key.axes, key.sampleformat, key.fillorder, key.is_tiled
    plain = layout == (tifffile.COMPRESSION.LZW, "YX", 1, 1, False) and key.bitspersample in (8, 16)
    return bool(plain and all(page.databytecounts) and page.size >= _LARGE_PIXELS)


def _by_libtiff(page: Page) -> Array:
    """Pillow's libtiff undoes LZW over twice as fast. It is given the strips and nothing else."""
    key, tiff, bare = page.keyframe, page.parent, BytesIO()
    assert key
    segments: Any = tiff.filehandle.read_segments(page.dataoffsets, page.databytecounts, sort=False)
    tifffile.imwrite(
        bare,
        (strip for strip, _ in segments),
        shape=page.shape,
        dtype=page.dtype,
        byteorder=tiff.byteorder,
        compression="lzw",
        predictor=key.predictor,
        rowsperstrip=key.rowsperstrip,
    )
    with Image.open(bare, formats=["TIFF"]) as image:
        return np.asarray(image, page.dtype)


def stated_by_camera(tiff: tifffile.TiffFile, page: Page) -> dict[str, Any]:
    """What Micro-Manager wrote about a page: in a tag, or in a single picture's ImageJ notes."""
    if tiff.is_micromanager:
        return dict(page.aspage().tags.valueof("MicroManagerMetadata", {}))
    notes = tiff.imagej_metadata or {}
    info = str(notes.get("Info", "")) if notes.get("images", 1) == 1 else ""
    return dict(json.loads(info)) if info.startswith("{") and '"ElapsedTime-ms"' in info else {}
