"""The recordings in a robot's folder, and the wells that they belong to."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from stavos.errors import InputError
from stavos.experiments.plate import Place, well_name
from stavos.outlines.names import parse_guide_name
from stavos.recordings import SUFFIXES
from stavos.recordings.names import FRAME_SUFFIXES, files_in, in_frame_order, parse_name
from stavos.recordings.recording import choose
from stavos.settings import File, Settings

MAX_RECORDINGS = 20_000
_DEEPEST = 4
_WELL = re.compile(r"(?<![a-z0-9])(?:well)?([a-p]\d{1,3})(?![a-z0-9])", re.IGNORECASE)
_LOOP = re.compile(r"(?<![a-z0-9])(?:loop|lo|tp|t)[_-]?(\d{1,4})(?![a-z0-9])", re.IGNORECASE)


@dataclass(frozen=True)
class Found:
    place: Place
    #: Its path from the plate's folder.
    source: str
    paths: list[Path]
    guide: Path | None = None

    def settings(self, shared: Settings) -> Settings:
        # An Acquifer channel was chosen by choosing the files.
        channel = None if parse_name(self.paths[0]).well and len(self.paths) > 1 else shared.channel
        return replace(shared, channel=channel, guide=File.read(self.guide) if self.guide else None)


def place_name(well: str, position: int | None, loop: int | None) -> str:
    parts = [well, position is not None and f"PO{position:02}", loop is not None and f"LO{loop:03}"]
    return "_".join(part for part in parts if part)


def _wells_in(text: str) -> list[str]:
    return [well for token in _WELL.findall(text) if (well := well_name(token))]


def place_of(file_name: str, source: str) -> Place:
    """What one recording's own names say."""
    fields = parse_name(Path(file_name))
    if fields.well:
        return Place("", well_name(fields.well) or "", fields.position, fields.loop, fields.order)
    loop = _LOOP.search(source)
    return Place("", (_wells_in(source) or [""])[-1], loop=int(loop[1]) if loop else None)


def find_recordings(root: Path, channel: int | None = None) -> list[Found]:
    if not root.is_dir():
        raise InputError(f"{root.name}: no such folder")
    found: list[Found] = []
    for one in _walk(root, root, channel, 0):
        found.append(one)
        if len(found) > MAX_RECORDINGS:
            raise InputError(f"{root.name}: is past the limit of {MAX_RECORDINGS} recordings")
    if not found:
        raise InputError(f"{root.name}: holds no video, stack or folder of frames")
    return _with_guides(_named(_with_wells(found)))


def _walk(root: Path, folder: Path, channel: int | None, depth: int) -> Iterator[Found]:
    if depth and (folder / ".stavos.json").exists() and (folder / "masks.tif").exists():
        return  # our own results
    files = [
        one
        for one in files_in(folder, SUFFIXES + FRAME_SUFFIXES)
        if not parse_guide_name(one.name).is_marked
    ]
    guided = {one.stem for one in files_in(folder, (".json",)) if _is_guide(one)}
    # `stavos guide` writes a picture beside each outline.
    files = [one for one in files if one.suffix != ".png" or one.stem not in guided]
    inside = folder.relative_to(root)
    series = defaultdict(list)
    for path in files:
        if (
            (fields := parse_name(path)).well
            and fields.index is not None
            and path.suffix.lower() in FRAME_SUFFIXES
        ):
            series[fields.well, fields.position, fields.loop, fields.channel or 0].append(path)
    if series:
        channels = sorted({key[3] for key in series})
        (chosen,) = choose(channel=(channel, [f"CO{number}" for number in channels]))
        for (well, position, loop, number), paths in series.items():
            if number == channels[chosen]:
                source = (inside / place_name(well, position, loop)).as_posix()
                yield Found(place_of(paths[0].name, ""), source, paths)
    else:
        stills = _stills(files)
        for path in in_frame_order(set(files) - set(stills)):
            if path.suffix.lower() in SUFFIXES:
                yield Found(place_of(path.name, ""), (inside / path.name).as_posix(), [path])
        by_well = defaultdict(list)
        for path in stills:
            by_well[(_wells_in(path.stem) or [""])[0]].append(path)
        # Frames named f1, f2 ... look like wells too, but each well has many frames.
        if len(by_well) > 1 and "" not in by_well and len(stills) > 4 * len(by_well):
            for well, paths in by_well.items():
                yield Found(Place(""), (inside / well).as_posix(), paths)
        elif len(stills) > 4:
            yield Found(Place(""), inside.as_posix() if depth else root.resolve().name, stills)
    for child in in_frame_order(folder.iterdir()) if depth < _DEEPEST else ():
        if child.is_dir() and not child.name.startswith((".", "__MACOSX")):
            yield from _walk(root, child, channel, depth + 1)


def _stills(files: list[Path]) -> list[Path]:
    """The files that hold one picture. TIFFs of one folder are taken to be all stacks or none."""
    from stavos.recordings.tiff import is_stack

    tiffs = [path for path in files if path.suffix.lower() in (".tif", ".tiff")]
    stacks = any(is_stack(path) for path in tiffs[:: max(1, len(tiffs) // 3)])
    kinds = set(FRAME_SUFFIXES) - ({".tif", ".tiff"} if stacks else set())
    return [path for path in files if path.suffix.lower() in kinds]


def _with_wells(found: list[Found]) -> list[Found]:
    """`P1_A01_d3.avi` has three tokens that look like wells; the well is the one that varies."""
    tokens = [_wells_in(one.source) for one in found]
    commonest = Counter(map(len, tokens)).most_common(1)[0][0]
    columns = zip(*(row for row in tokens if len(row) == commonest), strict=True)
    variety = [(len(set(column)), index) for index, column in enumerate(columns)]
    result = []
    for one, row in zip(found, tokens, strict=True):
        place = one.place if one.place.well else place_of("", one.source)
        if not one.place.well and row and len(row) == commonest:
            place = replace(place, well=row[max(variety)[1]])
        result.append(replace(one, place=place))
    return result


def _named(found: list[Found]) -> list[Found]:
    """The shortest names that tell the recordings apart, on any file system."""
    positions, loops = (
        {getattr(one.place, field) for one in found} for field in ("position", "loop")
    )
    short = [
        place_name(
            p.well, p.position if len(positions) > 1 else None, p.loop if len(loops) > 1 else None
        )
        if (p := one.place).well
        else re.sub(r"\.\w{3,4}$", "", one.source).replace("/", "_")
        for one in found
    ]
    uses = Counter(name.casefold() for name in short)
    names = [
        name if uses[name.casefold()] == 1 else re.sub(r"[/.]", "_", one.source)
        for name, one in zip(short, found, strict=True)
    ]
    if repeated := [name for name, count in Counter(map(str.casefold, names)).items() if count > 1]:
        raise InputError(f"two recordings would share the name {repeated[0]}; rename one")
    return [
        replace(one, place=replace(one.place, name=name))
        for one, name in zip(found, names, strict=True)
    ]


def _with_guides(found: list[Found]) -> list[Found]:
    """NAME or NAME_FRAME, as .json, .roi or _mask.png, beside the recording or among its frames."""
    listings: dict[Path, list[Path]] = {}

    def beside(folder: Path, stems: set[str], taken: set[str]) -> Iterator[Path]:
        if folder not in listings:
            kinds = (".json", ".roi", ".zip", ".png", ".tif", ".tiff")
            listings[folder] = [one for one in files_in(folder, kinds) if _is_guide(one)]
        for path in listings[folder]:
            name = parse_guide_name(path.name)
            if name.whole in stems or (name.stem in stems and name.whole not in taken):
                yield path

    def stems(one: Found) -> set[str]:
        own = one.paths[0].stem if len(one.paths) == 1 else Path(one.source).name
        return {own.casefold(), one.place.name.casefold()}

    taken = {stem for one in found for stem in stems(one)}
    result = []
    for one in found:
        folder = one.paths[0].parent
        folders = (
            [folder, folder.parent]
            if len(one.paths) > 1 and folder.name in one.source.split("/")
            else [folder]
        )
        own = stems(one) | ({folder.name.casefold()} if len(folders) > 1 else set())
        guides = tuple(path for place in folders for path in beside(place, own, taken))
        if len(guides) > 1:
            raise InputError(f"{one.source}: has two guides, {guides[0].name} and {guides[1].name}")
        result.append(replace(one, guide=guides[0] if guides else None))
    return result


def _is_guide(path: Path) -> bool:
    """A camera's own JSON beside a video is none."""
    if not parse_guide_name(path.name).is_marked:
        return False
    if path.suffix.lower() != ".json":
        return True
    with path.open("rb") as file:
        return b'"shapes"' in file.read(1 << 24)
