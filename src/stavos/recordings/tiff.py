"""TIFF stacks: plain and ImageJ ones here, and the others through their own modules."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from stavos.errors import InputError
from stavos.recordings import micromanager, ome
from stavos.recordings.pages import microns, open_tiff, page_pixels, seconds
from stavos.recordings.recording import (
    Frame,
    Recording,
    aspect_of,
    check_size,
    choose,
    require_time_axis,
)
from stavos.settings import Selection


def read(path: Path, selection: Selection) -> Recording:
    with open_tiff(path) as tiff:
        first = tiff.pages.first
        check_size(1, first.imagelength, first.imagewidth)
        if tiff.is_ome:
            return ome.read([path], selection)
        if tiff.is_micromanager:
            return micromanager.read([path], selection)
        sizes = _sizes(tiff)
        time_axis = next((axis for axis in "TIQ" if axis in dict(sizes)), "T")
        if time_axis not in dict(sizes) and tiff.is_imagej:
            time_axis = "Z"  # ImageJ calls the planes of any plain stack slices
        others = {axis: size for axis, size in sizes if axis != time_axis}
        count = dict(sizes).get(time_axis, 1)
        if set(others) - set("CZ") or len(dict(sizes)) < len(sizes):
            raise InputError(f"has axes {''.join(axis for axis, _ in sizes)}; save one time series")
        require_time_axis(count, {"channel": others.get("C", 1), "plane": others.get("Z", 1)})
        check_size(count, first.imagelength, first.imagewidth)
        channel, plane, _ = choose(
            channel=(selection.channel, range(others.get("C", 1))),
            plane=(selection.plane, range(others.get("Z", 1))),
            position=(selection.position, [0]),
        )
        chosen: dict[str, Any] = {"C": channel, "Z": plane, time_axis: slice(None)}
        shape = [size for _, size in sizes]
        pages = np.arange(np.prod(shape)).reshape(shape)
        indexes = pages[tuple(chosen[axis] for axis, _ in sizes)].tolist()
        # ImageJ's `fps` is its playback speed, 7 by default, and says nothing of the camera.
        stated = tiff.imagej_metadata or {}
        step_s = stated.get("finterval", 0) * seconds(stated.get("tunit", "sec"))
        unit = stated.get("unit", "")
        width, height = (
            microns(name) / per_unit if per_unit else 0
            for name, per_unit in zip(
                (unit, stated.get("yunit", unit)), first.resolution, strict=True
            )
        )
    return Recording(
        path.name,
        lambda: _frames(path, indexes, step_s),
        width or None,
        pixel_aspect=aspect_of(width, height),
    )


def _sizes(tiff: tifffile.TiffFile) -> list[tuple[str, int]]:
    """The axes that run over pages, as the header states them: a cut file has fewer pages."""
    stated = tiff.imagej_metadata or {}
    if stated.get("images", 1) > 1:
        named = zip("TZC", ("frames", "slices", "channels"), strict=True)
        sizes = [(axis, stated[key]) for axis, key in named if stated.get(key, 1) > 1]
        return sizes or [("I", stated["images"])]
    series = tiff.series[0]
    # Frames appended one by one each get a series of their own.
    if len(tiff.series) > 1 or series.kind == "generic":
        return [("I", len(tiff.pages))]
    outer = zip(series.axes, series.shape[: series.ndim - len(series.keyframe.shape)], strict=False)
    return [(axis, size) for axis, size in outer if size > 1]


def _frames(path: Path, indexes: Sequence[int], step_s: float) -> Iterator[Frame]:
    with open_tiff(path) as tiff:
        first = tiff.pages.first
        for number, index in enumerate(indexes):
            if tiff.is_imagej and first.is_final and len(tiff.pages) <= index:
                # ImageJ's planes follow each other, and past 4 GB only the first has a page.
                tiff.filehandle.seek(first.dataoffsets[0] + index * first.nbytes)
                kind = np.dtype(first.dtype).newbyteorder(tiff.byteorder)
                pixels = tiff.filehandle.read_array(kind, first.size).reshape(first.shape)
            elif tiff.pages[index].shape != first.shape:
                raise InputError(f"frame {number} is not of the first frame's size")
            else:
                pixels = page_pixels(tiff.pages[index])
            yield Frame(pixels, number * step_s if step_s else None)
