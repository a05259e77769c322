"""Which plate and which embryo each recording is of, and which row of the map is its own."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from stavos.experiments.plate import EXCLUSIONS, PlateMap, Treatment, WellResult
from stavos.experiments.walking import before_well, without_loop

_NOT_EXCLUDED = ("0", "no", "n", "false", "-", "na", "n/a", "none")
_ONE_LOOP = re.compile(r"loop\s*(\d+)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Placed:
    #: Empty where the screen is of one plate that the map does not name.
    plate: str
    #: The one that holds it, without the names of wells and loops.
    folder: str
    #: The same in each of an embryo's loops and positions, and in no other embryo.
    embryo: str
    treatment: Treatment | None
    excluded: str


def place_wells(wells: Sequence[WellResult], plate_map: PlateMap, by_folder: bool) -> list[Placed]:
    """With `by_folder`, the innermost folders are groups and not plates."""
    paths, rows = _telling_paths(wells), _Rows(plate_map)
    named = {_plate_key(one.plate): one.plate for one in plate_map.treatments if one.plate}
    plates = [
        _named_plate([one.place.plate] if one.place.plate else path, named)
        or one.place.plate
        or "/".join(path[: len(path) - by_folder])
        for one, path in zip(wells, paths, strict=True)
    ]
    places = [(one.place.well, one.place.position, one.place.loop) for one in wells]
    homes = {(place, "/".join(path)) for place, path in zip(places, paths, strict=True) if place[0]}
    repeated = len(homes) > len(dict(homes))
    stated = any(one.place.plate for one in wells) or any(one in named.values() for one in plates)
    # Folders that share no well may be parts of one plate.
    apart = repeated or stated or all("plate" in one.lower() for one in plates)
    if not apart or len(set(plates)) == 1:
        only = [one for one in named.values() if len(named) == 1 or one in plates]
        plates = ["".join(only[:1])] * len(wells)
    placed = []
    for one, path, plate in zip(wells, paths, plates, strict=True):
        home = "/".join(path) if (repeated and not stated) or by_folder else plate
        embryo = f"{plate}/{home}/{one.place.well}" if one.place.well else without_loop(one.source)
        treatment, reasons = rows.of(one, plate)
        excluded = "; ".join(filter(None, [*reasons, one.excluded]))
        placed.append(
            Placed(plate, "".join(path[-1:]), embryo or one.place.name, treatment, excluded)
        )
    return placed


def _telling_paths(wells: Sequence[WellResult]) -> list[list[str]]:
    """Each source's folders, and what stands in front of its well if many names share that."""
    folders, prefixes = [], []
    for one in wells:
        *parts, name = without_loop(one.source).split("/")
        before = [before_well(part, one.place.well) for part in (*parts, name)]
        kept = (part for part, cut in zip(parts, before, strict=False) if cut is None)
        folders.append([text for part in kept if (text := part.strip(" _-."))])
        prefixes.append(next((cut for cut in before if cut is not None), "").strip(" _-."))
    shared = 1 < len(set(prefixes)) <= len(wells) / 2 or all(
        "plate" in one.lower() for one in prefixes
    )
    return [
        [*path, prefix] if shared and prefix else path
        for path, prefix in zip(folders, prefixes, strict=True)
    ]


def _plate_key(name: str) -> str:
    """The same for `Plate 01`, `plate1`, `P1` and `1`."""
    plain = re.sub(r"[\W_]+", "", name.casefold())
    return re.sub(r"^(?:plate|p(?=\d))?0*(?=.)", "", plain)


def _named_plate(path: list[str], named: dict[str, str]) -> str:
    runs = (
        "/".join(path[first:last])
        for first in range(len(path))
        for last in range(len(path), first, -1)
    )
    return next((named[key] for run in runs if (key := _plate_key(run)) in named), "")


def _file_key(name: str) -> str:
    plain = name.replace("\\", "/").casefold().removeprefix("./").strip("/")
    return re.sub(r"\.(?:ome\.)?[a-z][a-z0-9]{1,3}$", "", plain)


class _Rows:
    def __init__(self, plate_map: PlateMap) -> None:
        self._map = plate_map
        self._wells = defaultdict[tuple[str, str], list[Treatment]](list)
        self._files = defaultdict[str, list[tuple[str, Treatment]]](list)
        for one in plate_map.treatments:
            self._wells[_plate_key(one.plate), one.well].append(one)
            key = _file_key(one.file)
            self._files[key.rpartition("/")[2]].append((key, one))

    def of(self, well: WellResult, plate: str) -> tuple[Treatment | None, list[str]]:
        """Its treatment, and the map's reasons to leave it out."""
        place, source, key = well.place, _file_key(well.source), _plate_key(plate)
        rows = place.well and (
            self._wells.get((key, place.well)) or self._wells.get(("", place.well))
        )
        by_file = [
            (len(file), one)
            for file, one in self._files.get(source.rpartition("/")[2], ())
            if file
            and _plate_key(one.plate) in ("", key)
            and (f"/{source}".endswith(f"/{file}") or file.endswith(f"/{source}"))
        ]
        longest = max((length for length, _ in by_file), default=0)
        own = [
            one
            for length, one in by_file
            if length == longest and one.well in ("", place.well or one.well)
        ]
        rows = own or rows or []
        fitting = [one for one in rows if one.loop in (None, place.loop) or place.loop is None]
        fitting = [one for one in fitting if own or not (one.file and len(rows) > 1)]
        reasons = [
            cell
            for one in fitting
            for cell in self._map.cells(one, *EXCLUSIONS)
            if cell.lower() not in _NOT_EXCLUDED
            and ((only := _ONE_LOOP.match(cell)) is None or place.loop in (None, int(only[1])))
        ]
        # A row that only excludes a loop leaves the treatment to the well's other row.
        telling = sorted(
            fitting, key=lambda one: (not one.compound, (one.loop is None) == bool(one.compound))
        )
        return next(iter([*telling, *rows]), None), reasons
