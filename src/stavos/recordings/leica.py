"""Leica LIF, through liffile."""

from collections.abc import Iterator
from math import prod
from pathlib import Path

import liffile
import numpy as np

from stavos.errors import InputError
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
    with path.open("rb") as stream, liffile.LifFile(stream) as file:
        if file.type != liffile.LifFileType.LIF:  # Leica's other containers name further files
            raise ValueError(file.type)
        tiles = [
            (number, tile, one.name + f" tile {tile + 1}" * (one.sizes.get("M", 1) > 1))
            for number, one in enumerate(file.images)
            for tile in range(one.sizes.get("M", 1))
        ]
        (chosen,) = choose(position=(selection.position, [name for *_, name in tiles]))
        position, tile, _ = tiles[chosen]
        image = file.images[position]
        sizes = dict(image.sizes)
        if not {"X", "Y"} <= set(sizes):
            scan = "-".join(sorted(set(sizes) & set("XYZ")))
            raise InputError(f"is an {scan} scan, which is no picture of a heart; give an X-Y one")
        refuse_other_axes(sizes, "TMCZYXS")
        counts = {"channel": sizes.get("C", 1), "plane": sizes.get("Z", 1)}
        require_time_axis(sizes.get("T", 1), counts)
        check_size(sizes["T"], sizes["Y"], sizes["X"])
        channel, plane = choose(
            channel=(selection.channel, range(counts["channel"])),
            plane=(selection.plane, range(counts["plane"])),
        )
        at = {
            axis: one
            for axis, one in {"C": channel, "Z": plane, "M": tile}.items()
            if axis in sizes
        }
        stamps, times_s = image.timestamps, image.coords.get("T")
        outer = {axis: size for axis, size in sizes.items() if axis not in "YXS"}
        if stamps is not None and len(stamps) == prod(outer.values()):
            own = stamps.reshape(*outer.values())[tuple(at.get(a, slice(None)) for a in outer)]
            times_s = (own - own.min()).ravel() / np.timedelta64(1, "s")
        elif stamps is not None and len(stamps) == sizes["T"]:
            times_s = (stamps - stamps[0]) / np.timedelta64(1, "s")
        width, height = (
            None if metres is None else abs(float(metres[1] - metres[0])) * 1e6
            for metres in map(image.coords.get, "XY")
        )

    def frames() -> Iterator[Frame]:
        with liffile.LifFile(path) as file:
            image = file.images[position]
            assert isinstance(image, liffile.LifImage)
            for index in range(sizes["T"]):
                pixels = image.frame(out=None, T=index, **at)
                yield Frame(pixels, None if times_s is None else float(times_s[index]))

    return Recording(path.name, frames, width, pixel_aspect=aspect_of(width, height))
