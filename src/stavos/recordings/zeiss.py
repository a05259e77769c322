"""Zeiss CZI, through pylibCZIrw."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pylibCZIrw import czi

from stavos.recordings.recording import (
    MAX_FRAMES,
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
    with czi.open_czi(str(path)) as file:
        spans = {axis: range(*file.total_bounding_box.get(axis, (0, 1))) for axis in "TCZ"}
        box = file.total_bounding_box
        refuse_other_axes({axis: end - start for axis, (start, end) in box.items()}, "TCZXYS")
        scenes = file.scenes_bounding_rectangle or {None: file.total_bounding_rectangle}
        require_time_axis(len(spans["T"]), {"channel": len(spans["C"]), "plane": len(spans["Z"])})
        channel, plane, position = choose(
            channel=(selection.channel, range(len(spans["C"]))),
            plane=(selection.plane, range(len(spans["Z"]))),
            position=(selection.position, range(len(scenes))),
        )
        scene = sorted(scenes)[position]
        check_size(len(spans["T"]), scenes[scene].h, scenes[scene].w)
        stated = file.metadata["ImageDocument"]["Metadata"]
    distances = _within(stated, "Scaling", "Items", "Distance")
    listed = distances if isinstance(distances, list) else [distances or {}]
    metres = {one.get("@Id"): float(one.get("Value") or 0) for one in listed}
    width, height = (metres.get(axis, 0) * 1e6 or None for axis in "XY")
    timing = _within(stated, "Information", "Image", "Dimensions", "T", "Positions")
    interval_s = float(_within(timing, "Interval", "Increment") or 0)
    stamps = _time_stamps(path)
    if len(stamps) != len(spans["T"]):
        stamps = [index * interval_s for index in range(len(spans["T"]))]

    def frames() -> Iterator[Frame]:
        with czi.open_czi(str(path)) as file:
            for index, time_s in zip(spans["T"], stamps, strict=True):
                at = {"T": index, "C": spans["C"][channel], "Z": spans["Z"][plane]}
                yield Frame(file.read(plane=at, scene=scene)[..., ::-1], time_s)  # from BGR

    return Recording(path.name, frames, width, pixel_aspect=aspect_of(width, height))


def _within(tree: Any, *keys: str) -> Any:
    for key in keys:
        tree = tree.get(key) if isinstance(tree, dict) else None
    return tree


def _time_stamps(path: Path) -> list[float]:
    """The TimeStamps attachment, which the library does not expose. Offsets are ZISRAW's."""
    with path.open("rb") as file:

        def unpack(offset: int, layout: str) -> tuple[Any, ...]:
            file.seek(offset)
            return struct.unpack(layout, file.read(struct.calcsize(layout)))

        (directory,) = unpack(104, "<q")
        for entry in range(min(unpack(directory + 32, "<i")[0], 1000) if directory else 0):
            position, kind = unpack(directory + 288 + 128 * entry, "<12xq20x8s")
            if kind.startswith(b"CZTIMS"):
                count = min(unpack(position + 292, "<i")[0], MAX_FRAMES)
                return list(unpack(position + 296, f"<{count}d"))
    return []
