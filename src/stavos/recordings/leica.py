"""Leica LIF, through liffile."""

from collections.abc import Iterator
from pathlib import Path

import liffile
import numpy as np

from stavos.recordings.recording import Frame, Recording, check_size, choose, require_time_axis
from stavos.settings import Selection


def read(path: Path, selection: Selection) -> Recording:
    with path.open("rb") as stream, liffile.LifFile(stream) as file:
        if file.type != liffile.LifFileType.LIF:  # Leica's other containers name further files
            raise ValueError(file.type)
        (position,) = choose(position=(selection.position, [one.name for one in file.images]))
        image = file.images[position]
        sizes = dict(image.sizes)
        counts = {"channel": sizes.get("C", 1), "plane": sizes.get("Z", 1)}
        require_time_axis(sizes.get("T", 1), counts)
        check_size(sizes["T"], sizes["Y"], sizes["X"])
        channel, plane = choose(
            channel=(selection.channel, range(counts["channel"])),
            plane=(selection.plane, range(counts["plane"])),
        )
        at = {axis: index for axis, index in (("C", channel), ("Z", plane)) if axis in sizes}
        stamps, times_s = image.timestamps, image.coords.get("T")
        if stamps is not None and len(stamps) and len(stamps) % sizes["T"] == 0:
            times_s = (stamps - stamps[0])[:: len(stamps) // sizes["T"]] / np.timedelta64(1, "s")
        metres = image.coords.get("X")
        um_per_px = None if metres is None else abs(float(metres[1] - metres[0])) * 1e6

    def frames() -> Iterator[Frame]:
        with liffile.LifFile(path) as file:
            image = file.images[position]
            assert isinstance(image, liffile.LifImage)
            for index in range(sizes["T"]):
                pixels = image.frame(out=None, T=index, **at)
                yield Frame(pixels, None if times_s is None else float(times_s[index]))

    return Recording(path.name, frames, um_per_px)
