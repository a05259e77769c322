"""What file names say: Acquifer's fields, clock stamps, and which files are frames."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from stavos.errors import InputError

FRAME_SUFFIXES = (".tif", ".tiff", ".png", ".jpg", ".jpeg", ".bmp")

_WELL = re.compile(r"(?:^|-)([A-P]\d{3})--PO", re.IGNORECASE)
_FIELD = re.compile(r"(?:^|(?<=--))(PO|LO|CO|SL|PX|TM|T|WE)(\d+)", re.IGNORECASE)
_CLOCK = re.compile(r"_(\d\d)\.(\d\d)\.(\d\d),(\d{3})$")


@dataclass(frozen=True)
class FrameName:
    """The fields of an Acquifer name; all are None in any other name."""

    well: str | None = None
    position: int | None = None
    loop: int | None = None
    channel: int | None = None
    index: int | None = None
    #: The order of imaging, which snakes over the plate.
    order: int | None = None
    um_per_px: float | None = None
    temperature_c: float | None = None
    time_s: float | None = None


def parse_name(path: Path) -> FrameName:
    well = _WELL.search(path.stem)
    if not well:
        return FrameName()
    fields = {key.upper(): int(value) for key, value in _FIELD.findall(path.stem)}
    time_s = fields["T"] / 1000 if "T" in fields else None
    if clock := _CLOCK.search(path.stem):
        hours, minutes, seconds, milliseconds = map(int, clock.groups())
        time_s = 3600 * hours + 60 * minutes + seconds + milliseconds / 1000
    return FrameName(
        well=f"{well[1][0].upper()}{int(well[1][1:]):02}",
        position=fields.get("PO"),
        loop=fields.get("LO"),
        channel=fields.get("CO"),
        index=fields.get("SL"),
        order=fields.get("WE"),
        um_per_px=fields.get("PX", 0) / 10_000 or None,
        temperature_c=fields.get("TM", 0) / 10 or None,
        time_s=time_s,
    )


def files_in(folder: Path, suffixes: tuple[str, ...] = FRAME_SUFFIXES) -> list[Path]:
    """A folder's files of these kinds, less the hidden ones that operating systems leave."""
    return sorted(
        path
        for path in folder.iterdir()
        if path.suffix.lower() in suffixes and not path.name.startswith(".") and path.is_file()
    )


def files_of(source: Path) -> list[Path]:
    """A recording's files: itself, or the frames in it."""
    if source.is_file():
        return [source]
    if not source.is_dir():
        raise InputError(f"{source.name}: no such file or folder")
    if frames := files_in(source):
        return frames
    raise InputError(
        f"{source.name}: holds no frames (TIFF, PNG, JPEG or BMP); for videos use `stavos screen`"
    )


def in_frame_order(paths: Iterable[Path]) -> list[Path]:
    """1, 2, 10, 100, however the numbers are padded."""
    from natsort import natsorted, ns

    return natsorted(paths, key=str, alg=ns.IGNORECASE)
