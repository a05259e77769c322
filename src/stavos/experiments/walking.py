"""Every recording under a folder, once each, and every file that is none."""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from stavos.experiments.plate import well_name
from stavos.outlines.names import parse_guide_name
from stavos.recordings import SUFFIXES
from stavos.recordings.names import (
    FRAME_SUFFIXES,
    TIFF_SUFFIXES,
    in_frame_order,
    name_pattern,
    parse_name,
    readable,
)
from stavos.recordings.parts import parts_of, with_sidecar
from stavos.recordings.recording import choose
from stavos.storage.output import RECORDING_FILES, SCREEN_FOLDERS, written_in

DEEPEST = 8
_WELL = re.compile(r"(?<![a-z0-9])(?:well)?([a-p]\d{1,3})(?![a-z0-9])", re.IGNORECASE)
_LOOP = re.compile(
    r"(?<![a-z0-9])(?:loop|lo|tp|timepoint|t)[_-]?(\d{1,4})(?![a-z0-9])", re.IGNORECASE
)
_WHEN = re.compile(r"(?<![^/])(?:(before|pre|baseline)|after|post)/", re.IGNORECASE)
_TIME_FOLDER = re.compile(r"(^|/)TimePoint_\d+(/ZStep_\d+)?$", re.IGNORECASE)
#: Nobody takes these for recordings, so they are left out without a word.
_PAPERS = (
    ".csv",
    ".tsv",
    ".xlsx",
    ".txt",
    ".json",
    ".xml",
    ".html",
    ".log",
    ".htd",
    ".db",
    ".ini",
    ".md",
)
#: So many pictures are a recording even if nothing names a well for them.
_FRAMES = 5
#: Told a path from the plate's folder, and why it is left out.
PassOver = Callable[[str, str], None]


@dataclass(frozen=True)
class Walked:
    #: Its path from the plate's folder.
    source: str
    paths: list[Path]


def loop_in(source: str) -> int | None:
    """By a number such as `loop2`, or by a folder named for before (0) or after (1) the drug."""
    if found := _LOOP.search(source):
        return int(found[1])
    found = _WHEN.search(source)
    return found and int(not found[1])


def without_loop(source: str) -> str:
    return _WHEN.sub("", _LOOP.sub("", source))


def before_well(text: str, well: str) -> str | None:
    """What stands in front of that well's name; None if it is not named."""
    starts = [found.start() for found in _WELL.finditer(text) if well_name(found[1]) == well]
    return text[: starts[-1]] if starts else None


def wells_in(text: str) -> list[str]:
    return [well for token in _WELL.findall(text) if (well := well_name(token))]


def place_name(well: str, position: int | None, loop: int | None) -> str:
    parts = [well, position is not None and f"PO{position:02}", loop is not None and f"LO{loop:03}"]
    return "_".join(part for part in parts if part)


def is_guide(path: Path) -> bool:
    """A camera's own JSON beside a video is none."""
    if not parse_guide_name(path.name).is_marked:
        return False
    if path.suffix.lower() != ".json":
        return True
    with path.open("rb") as file:
        return b'"shapes"' in file.read(1 << 24)


class Walk:
    def __init__(self, root: Path, channel: int | None, pass_over: PassOver) -> None:
        self._root, self._channel, self._pass_over = root, channel, pass_over
        #: Frames whose names state their well, which may lie in many folders.
        self._series = defaultdict[tuple[str, str], list[Path]](list)

    def __iter__(self) -> Iterator[Walked]:
        for folder, files in self._listings().items():
            yield from self._recordings(folder, in_frame_order(files))
        channels = defaultdict[str, set[str]](set)
        for source, channel in self._series:
            channels[source.rpartition("/")[0]].add(channel)
        for (source, channel), paths in self._series.items():
            names = [
                one.name for one in in_frame_order(map(Path, channels[source.rpartition("/")[0]]))
            ]
            (chosen,) = choose(channel=(self._channel, names))
            if channel == names[chosen]:
                yield Walked(source, paths)
            elif (source, names[chosen]) not in self._series:
                self._pass_over(source, f"has no frames of channel {names[chosen]}")

    def _name(self, path: Path) -> str:
        return readable(path.relative_to(self._root).as_posix())

    def _listings(self) -> dict[Path, list[Path]]:
        """Links are followed last, so that a recording keeps its own name.

        A link that names another well is taken to be meant.
        """
        listings, seen, ours = dict[Path, list[Path]](), set[Path](), set[Path]()
        waiting, links = deque([(self._root, self._root.resolve())]), deque[Path]()
        while waiting or links:
            path, real = waiting.popleft() if waiting else (links[0], links.popleft().resolve())
            renamed = path.is_file() and set(wells_in(self._name(path))) - set(wells_in(str(real)))
            if real in seen and not renamed:
                self._pass_over(self._name(path), "is a link to what is listed already")
                continue
            seen |= set() if path.is_file() and path.is_symlink() else {real}
            if path.is_file():
                result = path in ours or (
                    path.name in RECORDING_FILES and path.with_name("summary.json").exists()
                )
                listings[path.parent] += [] if result else [path]
            elif not path.is_dir():
                self._pass_over(self._name(path), "is neither a file nor a folder")
            elif len(path.relative_to(self._root).parts) > DEEPEST:
                self._pass_over(self._name(path), f"is more than {DEEPEST} folders deep")
            else:
                listings[path] = []
                ours |= {
                    one
                    for one in written_in(path)
                    if one.name in RECORDING_FILES or one.parent.name in SCREEN_FOLDERS
                }
                for child in self._children(path):
                    if child.is_symlink():
                        links.append(child)
                    else:
                        waiting.append((child, real / child.name))
        return listings

    def _children(self, folder: Path) -> list[Path]:
        try:
            children = in_frame_order(folder.iterdir())
        except PermissionError:
            self._pass_over(self._name(folder), "may not be read")
            return []
        return [one for one in children if not one.name.startswith((".", "__MACOSX"))]

    def _recordings(self, folder: Path, files: list[Path]) -> Iterator[Walked]:
        guides = {one for one in files if is_guide(one)}
        # `stavos guide` writes a picture beside each outline.
        guides |= {one.with_suffix(".png") for one in guides if one.suffix == ".json"}
        files = [one for one in files if one not in guides and one.suffix.lower() not in _PAPERS]
        stills, joined, unnamed = _stills(files), set[Path](), list[Path]()
        for path in files:
            at = parse_name(path)
            if path in stills and at.well and at.index is not None:
                above = Path(_TIME_FOLDER.sub("", self._name(folder)))
                source = (above / place_name(at.well, at.position, at.loop)).as_posix()
                self._series[source, at.channel].append(path)
            elif path in stills:
                unnamed.append(path)
            elif path.suffix.lower() not in SUFFIXES:
                self._pass_over(self._name(path), "is of a kind that stavos does not read")
            elif path not in joined:
                joined.update(parts := parts_of(path))
                yield Walked(self._name(path), parts)
        yield from self._frames(folder, unnamed, len(unnamed) == len(files))

    def _frames(self, folder: Path, stills: list[Path], alone: bool) -> Iterator[Walked]:
        by_well, inside = defaultdict(list), self._name(folder)
        for path in stills:
            by_well[(wells_in(path.stem) or [""])[0]].append(path)
        rest = by_well.pop("", [])
        # Frames named f1, f2 ... look like wells too, but each well has several frames.
        if len(by_well) > 1 and len(stills) - len(rest) >= 2 * len(by_well):
            for well, paths in by_well.items():
                yield Walked(Path(inside, well).as_posix(), paths)
            stills, alone = rest, False
        named = stills and (wells_in(inside) or (len(stills) > 1 and wells_in(stills[0].stem)))
        if len(stills) >= _FRAMES or (alone and named):
            name = readable(self._root.resolve().name) if folder == self._root else inside
            yield Walked(name, with_sidecar(stills))
        else:
            for path in stills:
                self._pass_over(self._name(path), "is a single picture")


def _stills(files: list[Path]) -> set[Path]:
    """The files that hold one picture. TIFFs that are named alike are all stacks, or none."""
    from stavos.recordings.pages import is_stack

    alike = defaultdict(list)
    for path in files:
        if path.suffix.lower() in FRAME_SUFFIXES:
            alike[re.sub(r"(?<![a-z])[a-p]_?#", "#", name_pattern(path))].append(path)
    return {
        path
        for paths in alike.values()
        if paths[0].suffix.lower() not in TIFF_SUFFIXES
        or not any(is_stack(one) for one in paths[:: max(1, len(paths) // 3)])
        for path in paths
    }
