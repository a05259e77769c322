"""Micro-Manager's stacks that have no OME document, such as NDTiff: each page states its place."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from stavos.recordings.pages import open_tiff, stated_by_camera
from stavos.recordings.planes import Plane, numbers_of, one_series, tiff_frames
from stavos.recordings.recording import Recording
from stavos.settings import Selection


def read(paths: Sequence[Path], selection: Selection) -> Recording:
    planes, stated = list[Plane](), dict[str, Any]()
    for path in paths:
        with open_tiff(path) as tiff:
            for number, page in enumerate(tiff.pages):
                stated = stated_by_camera(tiff, page)
                planes.append(_plane(path, number, stated, len(planes)))
    series = one_series(planes, selection)
    frames, um_per_px = partial(tiff_frames, series), pixel_size(stated)
    return Recording(paths[0].name, frames, um_per_px, numbers=numbers_of(series))


def pixel_size(stated: dict[str, Any]) -> float | None:
    return float(stated.get("PixelSizeUm") or 0) or None


def _plane(path: Path, page: int, stated: dict[str, Any], count: int) -> Plane:
    axes = dict(stated.get("Axes", {}))
    index = axes.pop("time", stated.get("FrameIndex", stated.get("Frame", 0 if axes else count)))
    channel = axes.pop("channel", stated.get("ChannelIndex", 0))
    plane = axes.pop("z", stated.get("SliceIndex", 0))
    # Any other axis, such as a tile's row, tells positions apart.
    position = " ".join(f"{name} {at}" for name, at in sorted(axes.items()))
    return Plane(path, page, int(index), channel, plane, position or stated.get("PositionIndex", 0))
