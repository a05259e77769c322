"""The recordings in a robot's folder, and the wells that they belong to."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from stavos.errors import InputError
from stavos.experiments.plate import Place, well_name
from stavos.experiments.walking import PassOver, Walk, is_guide, loop_in, place_name, wells_in
from stavos.outlines.names import parse_guide_name
from stavos.recordings.names import (
    files_in,
    flat_name,
    parse_name,
    readable,
)
from stavos.settings import Correction, File, Settings

MAX_RECORDINGS = 100_000


class NoRecordingsError(InputError):
    """The folder holds none, so far."""


@dataclass(frozen=True)
class Found:
    place: Place
    #: Its path from the plate's folder.
    source: str
    paths: list[Path]
    guide: Path | None = None
    corrections: tuple[Correction, ...] = ()

    def settings(self, shared: Settings) -> Settings:
        # An imager's channel was chosen by choosing the files.
        named = parse_name(self.paths[0])
        channel = (
            None
            if named.well and named.index is not None and len(self.paths) > 1
            else shared.channel
        )
        guide = File.read(self.guide) if self.guide else None
        return replace(shared, channel=channel, guide=guide, corrections=self.corrections)


def place_of(file_name: str, source: str) -> Place:
    """What one recording's own names say."""
    fields = parse_name(Path(file_name))
    if fields.well:
        return Place("", well_name(fields.well) or "", fields.position, fields.loop, fields.order)
    return Place("", (wells_in(source) or [""])[-1], loop=loop_in(source))


def find_recordings(
    root: Path, channel: int | None = None, pass_over: PassOver = lambda name, why: None
) -> list[Found]:
    if not root.is_dir():
        raise InputError(f"{readable(root.name)}: no such folder")
    found: list[Found] = []
    for one in Walk(root, channel, pass_over):
        found.append(Found(place_of(flat_name(one.paths[0]), ""), one.source, one.paths))
        if len(found) > MAX_RECORDINGS:
            raise InputError(
                f"{readable(root.name)}: is past the limit of {MAX_RECORDINGS} recordings"
            )
    if not found:
        raise NoRecordingsError(f"{readable(root.name)}: holds no video, stack or folder of frames")
    return _with_guides(_named(_with_wells(found)))


def _with_wells(found: list[Found]) -> list[Found]:
    """`P1_A01_d3.avi` has three tokens that look like wells; the well is the one that varies."""
    tokens = [wells_in(one.source) for one in found]
    commonest = Counter(map(len, tokens)).most_common(1)[0][0]
    columns = zip(*(row for row in tokens if len(row) == commonest), strict=True)
    variety = [(len(set(column)), index) for index, column in enumerate(columns)]
    result = []
    for one, row in zip(found, tokens, strict=True):
        place = one.place if one.place.well else place_of("", one.source)
        place = place if place.loop is not None else replace(place, loop=loop_in(one.source))
        if not one.place.well and row and len(row) == commonest:
            place = replace(place, well=row[max(variety)[1]])
        result.append(replace(one, place=place))
    return result


def _named(found: list[Found]) -> list[Found]:
    """The shortest names that tell the recordings apart, on any file system."""
    sites, loops = (
        {(one.place.well, one.place.position) for one in found},
        {one.place.loop for one in found},
    )
    several = len(sites) > len({well for well, _ in sites})
    short = [
        place_name(p.well, p.position if several else None, p.loop if len(loops) > 1 else None)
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
            listings[folder] = [one for one in files_in(folder, kinds) if is_guide(one)]
        for path in listings[folder]:
            name = parse_guide_name(readable(path.name))
            if name.whole in stems or (name.stem in stems and name.whole not in taken):
                yield path

    def stems(one: Found) -> set[str]:
        own = Path(one.source)
        return {
            (own.stem if own.name == readable(one.paths[0].name) else own.name).casefold(),
            one.place.name.casefold(),
        }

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
