"""OME-TIFF, whose XML says which page of which file holds each picture."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from defusedxml import ElementTree

from stavos.errors import InputError
from stavos.recordings.pages import microns, open_tiff, seconds
from stavos.recordings.planes import Plane, numbers_of, one_series, tiff_frames
from stavos.recordings.recording import Recording, aspect_of, check_size, choose
from stavos.settings import Selection

_MAX_PLANES = 1_000_000


def _document(path: Path) -> Any:
    with open_tiff(path) as tiff:
        return ElementTree.fromstring(tiff.ome_metadata or "<OME/>")


def _master(document: Any) -> str | None:
    """A later file may leave the description to the first."""
    binary = document.find("{*}BinaryOnly")
    return None if binary is None else str(binary.get("MetadataFile"))


def _files(element: Any) -> set[str]:
    return {one.get("FileName", "") for one in element.findall(".//{*}TiffData/{*}UUID")}


def companions(path: Path) -> set[str]:
    """The names of the files that share a series with this one."""
    from stavos.recordings.parts import is_beside

    try:
        document, names = _document(path), set[str]()
        if (master := _master(document)) and is_beside(path.with_name(master), path):
            document, names = _document(path.with_name(master)), {master}
    except Exception:  # reading it will name the cause
        return set()
    return names.union(*(one for one in map(_files, document) if path.name in one))


def is_spread(paths: Sequence[Path]) -> bool:
    """Whether the first file is one of several that an OME document describes."""
    document = _document(paths[0])
    return bool(_master(document)) or len(_files(document)) > 1


def read(paths: Sequence[Path], selection: Selection) -> Recording:
    given, own = {path.name: path for path in paths}, _document(paths[0])
    master = _master(own)
    if master and master not in given:
        raise InputError(f"continues {master}, which is not in its folder")
    document = _document(given[master]) if master else own
    # A file may have been renamed. It then knows itself by its UUID, or as the only one.
    for one in document.findall(".//{*}TiffData/{*}UUID"):
        if one.text == own.get("UUID"):
            given[one.get("FileName", "")] = paths[0]
    if len(named := _files(document)) <= 1:
        given = dict.fromkeys({"", *named}, paths[0])
    images = [one for one in document.findall("{*}Image") if (_files(one) or {""}) & {*given}]
    if not images:
        raise InputError("is part of a series whose files were renamed; restore their names")
    names = [one.get("Name") or index for index, one in enumerate(images)]
    pixels = images[choose(position=(selection.position, names))[0]].find("{*}Pixels")
    if "ModuloAlong" in "".join(one.tag for one in document.iter()):
        raise InputError("has further axes within its time, planes or channels; save one series")
    series = one_series(list(_planes(pixels, given)), Selection(selection.channel, selection.plane))
    check_size(len(series), int(pixels.get("SizeY")), int(pixels.get("SizeX")))
    width, height = (_value(pixels, f"PhysicalSize{axis}", microns, "µm") for axis in "XY")
    return Recording(
        paths[0].name,
        partial(tiff_frames, series),
        width,
        numbers=numbers_of(series),
        pixel_aspect=aspect_of(width, height),
    )


def _value(element: Any, name: str, units: Callable[[str], float], default: str) -> float | None:
    factor = units(element.get(name + "Unit", default))
    return float(element.get(name)) * factor if factor and element.get(name) else None


def _planes(pixels: Any, given: dict[str, Path]) -> Iterator[Plane]:
    sizes = {axis: int(pixels.get(f"Size{axis}")) for axis in pixels.get("DimensionOrder")[:1:-1]}
    first_channel = pixels.find("{*}Channel")
    sizes["C"] //= 1 if first_channel is None else int(first_channel.get("SamplesPerPixel", 1))
    if (count := prod(shape := tuple(sizes.values()))) > _MAX_PLANES:
        raise InputError(f"{count} pictures are past the limit of {_MAX_PLANES}")
    paths, pages = np.full(count, None), np.zeros(count, int)
    for data in pixels.findall("{*}TiffData"):
        first = int(np.ravel_multi_index([int(data.get(f"First{a}", 0)) for a in sizes], shape))
        length = int(data.get("PlaneCount", 1 if data.get("IFD") else count))
        span = np.arange(first, min(first + length, count))
        paths[span] = given.get(next((one.get("FileName", "") for one in data), ""))
        pages[span] = span - first + int(data.get("IFD", 0))
    stamps = {
        tuple(int(one.get(f"The{axis}")) for axis in sizes): stamp
        for one in pixels.findall("{*}Plane")
        if (stamp := _value(one, "DeltaT", seconds, "s")) is not None
    }
    stamped = (
        len(stamps) >= np.count_nonzero(paths) and len(set(stamps.values())) > count / sizes["T"]
    )
    step_s = _value(pixels, "TimeIncrement", seconds, "s")
    for place, path, page in zip(np.ndindex(shape), paths, pages.tolist(), strict=True):
        at = dict(zip(sizes, place, strict=True))
        time_s = stamps.get(place) if stamped else step_s and at["T"] * step_s
        yield Plane(path, page, at["T"], at["C"], at["Z"], time_s=time_s)
