"""Nikon ND2, through nd2."""

from collections.abc import Iterator
from pathlib import Path

import nd2
import numpy as np

from stavos.recordings.recording import Frame, Recording, check_size, choose, require_time_axis
from stavos.settings import Selection


def read(path: Path, selection: Selection) -> Recording:
    with nd2.ND2File(path) as file:
        sizes = dict(file.sizes)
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
        um_per_px = file.voxel_size().x if calibrated else None

    def frames() -> Iterator[Frame]:
        with nd2.ND2File(path) as file:
            for index in indexes:
                pixels = file.read_frame(index)
                pixels = np.array(pixels[channel] if "C" in sizes else pixels)
                stated = file.frame_metadata(index)
                if isinstance(stated, dict):
                    yield Frame(pixels, None)
                else:
                    yield Frame(pixels, stated.channels[channel].time.relativeTimeMs / 1000)

    return Recording(path.name, frames, um_per_px)
