"""One time series out of pictures that each state their place on every axis."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from natsort import natsorted

from stavos.errors import InputError
from stavos.recordings.pages import open_tiff, page_pixels, stated_by_camera
from stavos.recordings.recording import Frame, check_size, choose, require_time_axis
from stavos.settings import Selection


@dataclass(frozen=True)
class Plane:
    #: None if its file is missing.
    path: Path | None
    page: int
    index: int
    channel: int | str = 0
    plane: int | str = 0
    position: int | str = 0
    time_s: float | None = None


def one_series(planes: Sequence[Plane], selection: Selection, by_name: bool = False) -> list[Plane]:
    """In order of time. Choices are listed as they were acquired, or else `by_name`."""
    axes = {
        axis: list(dict.fromkeys(getattr(one, axis) for one in planes))
        for axis in ("channel", "plane", "position")
    }
    axes = {axis: natsorted(names) if by_name else names for axis, names in axes.items()}
    counts = {axis: len(names) for axis, names in axes.items()}
    require_time_axis(len({one.index for one in planes}), counts)
    chosen = choose(**{axis: (getattr(selection, axis), names) for axis, names in axes.items()})
    wanted = [names[at] for names, at in zip(axes.values(), chosen, strict=True)]
    kept = [one for one in planes if [one.channel, one.plane, one.position] == wanted]
    if not kept:
        raise InputError("has no frames of that channel at that plane and position")
    if len({one.index for one in kept}) < len(kept):
        raise InputError("holds several pictures of one moment; keep one series")
    return sorted(kept, key=lambda one: one.index)


def numbers_of(series: Sequence[Plane]) -> list[int]:
    """See `Recording.numbers`."""
    indexes = [one.index for one in series if one.path]
    return [index - indexes[0] for index in indexes]


def tiff_frames(series: Sequence[Plane]) -> Iterator[Frame]:
    """A missing file leaves a gap; or at the end, a recording that breaks off."""
    for path, planes in groupby(series, lambda one: one.path):
        if path:
            with open_tiff(path) as tiff:
                check_size(len(series), tiff.pages.first.imagelength, tiff.pages.first.imagewidth)
                for one in planes:
                    page = tiff.pages[one.page]
                    elapsed_ms = stated_by_camera(tiff, page).get("ElapsedTime-ms")
                    time_s = one.time_s if elapsed_ms is None else float(elapsed_ms) / 1000
                    yield Frame(page_pixels(page), time_s)
    if not series[-1].path:
        raise EOFError
