"""Zeiss CZI, through czifile."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from czifile import CziFile

from stavos.recordings.recording import (
    Frame,
    Recording,
    aspect_of,
    check_size,
    choose,
    refuse_other_axes,
    require_time_axis,
)
from stavos.settings import Selection


def read(path: Path, selection: Selection) -> Recording:
    with CziFile(path, squeeze=False) as file:
        scenes = sorted(file.scenes)  # a position that is not among them is refused below
        image = file.scenes[scene := scenes[(selection.position or 0) % len(scenes)]]
        sizes, first = image.sizes, dict(zip(image.dims, image.start, strict=True))
        refuse_other_axes(sizes, "TCZXYS")
        count, channels, planes = (sizes.get(axis, 1) for axis in "TCZ")
        require_time_axis(count, {"channel": channels, "plane": planes})
        channel, plane, _ = choose(
            channel=(selection.channel, range(channels)),
            plane=(selection.plane, range(planes)),
            position=(selection.position, range(len(scenes))),
        )
        check_size(count, sizes["Y"], sizes["X"])
        width, height = (image.coord_scales.get(axis, 0) * 1e6 or None for axis in "XY")
        stamps = [] if file.timestamps is None else file.timestamps.tolist()
        if len(stamps) != count:
            stamps = [index * image.coord_scales.get("T", 0) for index in range(count)]

    def frames() -> Iterator[Frame]:
        with CziFile(path, squeeze=False) as file:
            at: dict[str, Any] = {
                axis: first[axis] + one
                for axis, one in (("C", channel), ("Z", plane))
                if axis in first
            }
            series = file.scenes[scene](**at)
            for one, time_s in zip(series.chunks(), stamps, strict=True):
                yield Frame(one.asarray(maxworkers=1).reshape(sizes["Y"], sizes["X"], -1), time_s)

    return Recording(path.name, frames, width, pixel_aspect=aspect_of(width, height))
