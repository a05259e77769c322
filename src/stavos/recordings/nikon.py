"""Nikon ND2, through nd2."""

from collections.abc import Iterator
from pathlib import Path

import nd2
import numpy as np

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
    with nd2.ND2File(path) as file:
        sizes = dict(file.sizes)
        refuse_other_axes(sizes, "TPCZYXS")
        others = {"channel": "C", "plane": "Z", "position": "P"}
        counts = {name: sizes.get(axis, 1) for name, axis in others.items()}
        require_time_axis(sizes.get("T", 1), counts)
        check_size(sizes["T"], sizes["Y"], sizes["X"])
        channels = file.metadata.channels or []
        channel, plane, position = choose(
            channel=(selection.channel, [one.channel.name for one in channels] or [0]),
            plane=(selection.plane, range(counts["plane"])),
            position=(selection.position, range(counts["position"])),
        )
        indexes = [
            index
            for index, at in enumerate(file.loop_indices)
            if (at.get("Z", 0), at.get("P", 0)) == (plane, position)
        ]
        calibrated = bool(channels) and channels[0].volume.axesCalibrated[0]
        width, height, _ = file.voxel_size() if calibrated else (None, None, None)
        times_s = [_time_s(file, index, channel) for index in indexes]
        if len(set(times_s) - {None}) < 2:
            loop = next((one for one in file.experiment if one.type == "TimeLoop"), None)
            step_ms = loop and (loop.parameters.periodDiff.avg or loop.parameters.periodMs)
            times_s = [at * step_ms / 1000 if step_ms else None for at in range(len(indexes))]

    def frames() -> Iterator[Frame]:
        with nd2.ND2File(path) as file:
            for index, time_s in zip(indexes, times_s, strict=True):
                pixels = file.read_frame(index)
                yield Frame(np.array(pixels[channel] if "C" in sizes else pixels), time_s)

    return Recording(path.name, frames, width, pixel_aspect=aspect_of(width, height))


def _time_s(file: nd2.ND2File, index: int, channel: int) -> float | None:
    try:
        stated = file.frame_metadata(index)
        return (
            None
            if isinstance(stated, dict)
            else stated.channels[channel].time.relativeTimeMs / 1000
        )
    except LookupError:  # the file has no stamps
        return None
