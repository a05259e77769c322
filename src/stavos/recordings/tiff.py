"""TIFF stacks (plain, ImageJ, OME, Micro-Manager), through tifffile."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from defusedxml import ElementTree

from stavos.errors import InputError
from stavos.recordings.recording import Frame, Recording, check_size, choose, require_time_axis
from stavos.settings import Selection

# A damaged file gets our one line, not tifffile's several.
logging.getLogger("tifffile").setLevel(logging.CRITICAL)

_SECONDS = {"s": 1.0, "sec": 1.0, "ms": 1e-3, "msec": 1e-3, "µs": 1e-6, "us": 1e-6, "min": 60.0}
_MICRONS = {"µm": 1.0, "um": 1.0, "micron": 1.0, "microns": 1.0, "\\u00B5m": 1.0}
_MICRONS |= {"μm": 1.0, "nm": 1e-3, "mm": 1e3}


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


def read(path: Path, selection: Selection) -> Recording:
    with open_tiff(path) as tiff:
        check_size(1, tiff.pages.first.imagelength, tiff.pages.first.imagewidth)
        # Frames appended one by one each get a series of their own.
        series = tiff.series
        names = [one.name or index for index, one in enumerate(series)] if tiff.is_ome else [0]
        (position,) = choose(position=(selection.position, names))
        sizes = _sizes(tiff, position)
        time_axis = next((axis for axis in "TIQ" if axis in sizes), "T")
        if time_axis not in sizes and tiff.is_imagej and "Z" in sizes:
            time_axis = "Z"  # ImageJ calls the planes of any plain stack slices
        count = sizes.get(time_axis, 1)
        others = {axis: size for axis, size in sizes.items() if axis != time_axis}
        if set(others) - set("CZ"):
            raise InputError(f"has axes {''.join(sizes)}; save one time series")
        require_time_axis(count, {"channel": others.get("C", 1), "plane": others.get("Z", 1)})
        check_size(count, tiff.pages.first.imagelength, tiff.pages.first.imagewidth)
        channel, plane = choose(
            channel=(selection.channel, range(others.get("C", 1))),
            plane=(selection.plane, range(others.get("Z", 1))),
        )
        chosen: dict[str, Any] = {"C": channel, "Z": plane, time_axis: slice(None)}
        pages = np.arange(np.prod(list(sizes.values()))).reshape(list(sizes.values()))
        indexes = pages[tuple(chosen[axis] for axis in sizes)].tolist()
        if tiff.is_ome:
            times_s, um_per_px = _ome_scales(tiff, position, count, channel, plane)
        else:
            times_s, um_per_px = _imagej_scales(tiff, count)
    return Recording(path.name, lambda: _frames(path, position, indexes, times_s), um_per_px)


def _sizes(tiff: tifffile.TiffFile, position: int) -> dict[str, int]:
    """The axes that run over pages, as the header states them: a cut file has fewer pages."""
    stated = tiff.imagej_metadata or {}
    if stated.get("images", 1) > 1 and not tiff.is_ome:
        named = zip("TZC", ("frames", "slices", "channels"), strict=True)
        sizes = {axis: stated[key] for axis, key in named if stated.get(key, 1) > 1}
        return sizes or {"I": stated["images"]}
    series = tiff.series[position]
    if not tiff.is_ome and (len(tiff.series) > 1 or series.kind == "generic"):
        return {"I": len(tiff.pages)}
    outer = series.ndim - len(series.keyframe.shape)
    return dict(zip(series.axes[:outer], series.shape[:outer], strict=True))


def _ome_scales(
    tiff: tifffile.TiffFile, position: int, count: int, channel: int, plane: int
) -> tuple[list[float] | None, float | None]:
    document = ElementTree.fromstring(tiff.ome_metadata or "")
    pixels: Any = document.findall("{*}Image/{*}Pixels")[position]

    def value(element: Any, name: str, units: dict[str, float], default: str) -> float | None:
        unit = units.get(element.get(name + "Unit", default))
        return float(element.get(name)) * unit if unit and element.get(name) else None

    stamps = {
        int(one.get("TheT")): stamp
        for one in pixels.findall("{*}Plane")
        if (int(one.get("TheC")), int(one.get("TheZ"))) == (channel, plane)
        and (stamp := value(one, "DeltaT", _SECONDS, "s")) is not None
    }
    um_per_px = value(pixels, "PhysicalSizeX", _MICRONS, "µm")
    if len(stamps) == count and len(set(stamps.values())) > 1:
        return [stamps[index] for index in sorted(stamps)], um_per_px
    return _evenly(count, value(pixels, "TimeIncrement", _SECONDS, "s")), um_per_px


def _imagej_scales(tiff: tifffile.TiffFile, count: int) -> tuple[list[float] | None, float | None]:
    # ImageJ's `fps` is its playback speed, 7 by default, and says nothing of the camera.
    stated = tiff.imagej_metadata or {}
    interval_s = stated.get("finterval", 0) * _SECONDS.get(stated.get("tunit", "sec"), 0)
    unit, per_unit = _MICRONS.get(stated.get("unit", "")), tiff.pages.first.resolution[0]
    return _evenly(count, interval_s), unit / per_unit if unit and per_unit else None


def _evenly(count: int, interval_s: float | None) -> list[float] | None:
    return [index * interval_s for index in range(count)] if interval_s else None


def page_pixels(page: tifffile.TiffPage | tifffile.TiffFrame) -> Any:
    """One page, with its colour samples last."""
    pixels = page.asarray(maxworkers=1)
    return np.moveaxis(pixels, 0, -1) if page.axes.startswith("S") else pixels


def _frames(
    path: Path, position: int, indexes: list[int], times_s: list[float] | None
) -> Iterator[Frame]:
    with open_tiff(path) as tiff:
        first = tiff.pages.first
        pages: Any = tiff.series[position] if tiff.is_ome else tiff.pages
        for number, index in enumerate(indexes):
            time_s = times_s[number] if times_s else None
            if tiff.is_imagej and not tiff.is_ome and first.is_final and len(pages) <= index:
                # ImageJ's planes follow each other, and past 4 GB only the first has a page.
                tiff.filehandle.seek(first.dataoffsets[0] + index * first.nbytes)
                kind = np.dtype(first.dtype).newbyteorder(tiff.byteorder)
                pixels = tiff.filehandle.read_array(kind, first.size).reshape(first.shape)
            else:
                page = pages[index]
                if page.shape != first.shape and not tiff.is_ome:
                    raise InputError(f"frame {number} is not of the first frame's size")
                pixels = page_pixels(page)
                if tiff.is_micromanager:
                    stated = page.aspage().tags.valueof("MicroManagerMetadata", {})
                    if "ElapsedTime-ms" in stated:
                        time_s = float(stated["ElapsedTime-ms"]) / 1000
            yield Frame(pixels, time_s)
