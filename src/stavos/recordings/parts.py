"""The files that make up one recording. None is ever sought outside its own folder."""

import re
from pathlib import Path

from stavos.recordings.names import TIFF_SUFFIXES, files_in, files_of, in_frame_order

#: Micro-Manager keeps the times of an image sequence in this file.
SIDECAR = "metadata.txt"
_NDTIFF = re.compile(r"(.*NDTiffStack)(_\d+)?\.tif")


def parts_of(source: Path) -> list[Path]:
    """A file with those that continue it, or a folder's frames."""
    paths = files_of(source)
    if source.is_dir():
        return with_sidecar(paths)
    if found := _NDTIFF.fullmatch(source.name):
        others = (_NDTIFF.fullmatch(one.name) for one in files_in(source.parent, TIFF_SUFFIXES))
        names = {one[0] for one in others if one and one[1] == found[1]}
    elif source.name.lower().endswith((".ome.tif", ".ome.tiff", ".ome.btf")):
        from stavos.recordings.ome import companions

        names = companions(source)
    else:
        return paths
    beside = (source.parent / name for name in names if name == Path(name).name)
    return in_frame_order({source, *(one for one in beside if is_beside(one, source))})


def with_sidecar(frames: list[Path]) -> list[Path]:
    sidecar = frames[0].with_name(SIDECAR)
    return frames + [sidecar] * (
        frames[0].name.startswith("img_") and is_beside(sidecar, frames[0])
    )


def is_beside(path: Path, other: Path) -> bool:
    """Whether it is a file in the same folder, once links are followed."""
    return path.is_file() and path.resolve().parent == other.resolve().parent
