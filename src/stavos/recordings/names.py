"""What file names say: the fields that imagers write in them, and which files are frames."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from stavos.errors import InputError

TIFF_SUFFIXES = (".tif", ".tiff")
FRAME_SUFFIXES = (*TIFF_SUFFIXES, ".png", ".jpg", ".jpeg", ".bmp")

_WELL = re.compile(r"(?:^|-)([A-P]\d{3})--PO", re.IGNORECASE)
_FIELD = re.compile(r"(?:^|(?<=--))(PO|LO|CO|SL|PX|TM|T|WE)(\d+)", re.IGNORECASE)
_CLOCK = re.compile(r"_(\d\d)\.(\d\d)\.(\d\d),(\d{3})$")
#: ImageXpress numbers frames and planes in the names of folders.
_FOLDERS = re.compile(r"TimePoint_\d+/(ZStep_\d+/)?[^/]+$", re.IGNORECASE)
_WELL_FIELDS = r"(?P<row>[A-P])[ _-]*(?P<column>\d\d?)"
_LAYOUTS = {
    "Operetta": r"r(?P<row>\d\d)c(?P<column>\d\d)f(?P<position>\d+)p(?P<plane>\d+)"
    r"-(?P<channel>ch\d+)sk(?P<index>\d+)",
    "IN Carta": rf"^{_WELL_FIELDS}_f(?P<position>\d+)_(?P<channel>c\d+)_.*z(?P<plane>\d+)"
    r"_t(?P<index>\d+)$",
    "IN Cell": rf"^{_WELL_FIELDS}\((?:fld (?P<position>\d+) )?(?:wv (?P<channel>.+?) )?"
    r"(?:z (?P<plane>\d+) )?time (?P<index>\d+) - (?P<ms>\d+) ms\)",
    "ImageXpress": r"^TimePoint_(?P<index>\d+)_(?:ZStep_(?P<plane>\d+)_)?(?:.*_)?"
    rf"{_WELL_FIELDS}(?:_s(?P<position>\d+))?(?:_(?P<channel>w\d))?(?:_?[0-9a-f-]{{36}})?$",
    "ZEN": rf"Scene-\d+-P(?P<position>\d+)-{_WELL_FIELDS}(?:\.ome)?$",
    "Micro-Manager 2": r"^img_(?P<channel>channel\d+)_position(?P<position>\d+)"
    r"_time(?P<index>\d+)_z(?P<plane>\d+)$",
    "Micro-Manager 1": r"^img_(?P<index>\d{9})_(?P<channel>.*)_(?P<plane>\d{3})$",
}
_PATTERNS = [re.compile(layout, re.IGNORECASE) for layout in _LAYOUTS.values()]


@dataclass(frozen=True)
class FrameName:
    """What an imager's name says. All are empty in any other name."""

    well: str | None = None
    position: int | None = None
    loop: int | None = None
    channel: str = ""
    plane: int | None = None
    index: int | None = None
    #: The order of imaging, which snakes over the plate.
    order: int | None = None
    um_per_px: float | None = None
    temperature_c: float | None = None
    time_s: float | None = None


def readable(name: str) -> str:
    """A name that is not UTF-8, as text that can be shown, sent and saved."""
    return os.fsencode(name).decode(errors="replace")


def flat_name(path: Path) -> str:
    """A file's name away from its folder, with what the folder's name said of it."""
    found = _FOLDERS.search("/".join(path.parts[-3:]))
    return readable(found[0].replace("/", "_") if found else path.name)


def name_pattern(path: Path) -> str:
    """The same for files that differ in their numbers alone."""
    return re.sub(r"\d+", "#", path.name.lower())


def parse_name(path: Path) -> FrameName:
    stem = flat_name(path).removesuffix(path.suffix)
    if well := _WELL.search(stem):
        return _acquifer(stem, well[1])
    found = next(filter(None, (pattern.search(stem) for pattern in _PATTERNS)), None)
    fields = {key: text for key, text in found.groupdict().items() if text} if found else {}
    numbers = {key: int(text) for key, text in fields.items() if text.isdecimal()}
    row = chr(ord("A") + numbers["row"] - 1) if "row" in numbers else fields.get("row")
    return FrameName(
        well=row and f"{row.upper()}{numbers['column']:02}",
        position=numbers.get("position"),
        channel=fields.get("channel", ""),
        plane=numbers.get("plane"),
        index=numbers.get("index"),
        time_s=numbers["ms"] / 1000 if "ms" in numbers else None,
    )


def _acquifer(stem: str, well: str) -> FrameName:
    fields = {key.upper(): int(value) for key, value in _FIELD.findall(stem)}
    time_s = fields["T"] / 1000 if "T" in fields else None
    if clock := _CLOCK.search(stem):
        hours, minutes, seconds, milliseconds = map(int, clock.groups())
        time_s = 3600 * hours + 60 * minutes + seconds + milliseconds / 1000
    return FrameName(
        well=f"{well[0].upper()}{int(well[1:]):02}",
        position=fields.get("PO"),
        loop=fields.get("LO"),
        channel=f"CO{fields.get('CO', 0)}",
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
