"""A results folder under review: a screen's, or one recording's."""

from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from stavos.errors import InputError, NotFoundError
from stavos.experiments.describing import group_name
from stavos.experiments.plate import Place, Plate, well_results
from stavos.experiments.saved import PLATE_FILE, read_plate
from stavos.experiments.tidy import experiment_of
from stavos.results import Flag, Status, Summary
from stavos.storage.decisions import (
    Decision,
    Point,
    Standing,
    heart_places,
    in_force,
    matched,
    standings,
)
from stavos.storage.results import heart_folder, read_inside, read_provenance, read_summaries

#: How much a verdict calls for a look. Each flag adds a half, and an EF's interval up to one.
_DOUBT = {Status.UNRELIABLE: 4, Status.NO_BEAT: 3, Status.FAILED: 2, Status.EMPTY: 1.5}


@dataclass(frozen=True)
class Entry:
    """One recording. Of a single recording's results, the folder is `.` and the source is empty."""

    folder: str
    source: str
    #: What the design says of it, for the page.
    labels: dict[str, str]
    failure: Summary | None


@dataclass(frozen=True)
class State:
    """One recording's hearts as they are now."""

    summaries: tuple[Summary, ...]
    places: list[Point]
    input_sha256: str
    #: Of every heart that was decided on, and of each heart that there is.
    decided: list[Standing]
    own: list[Standing | None]


class Results:
    def __init__(self, out: Path) -> None:
        self.out, self.is_screen = out, (out / PLATE_FILE).is_file()
        if self.is_screen:
            plate = read_plate(out)
        elif (out / "summary.json").is_file():
            summaries = read_summaries(lambda name: read_inside(out, name))
            plate = Plate(out.resolve().name, tuple(well_results(Place("."), "", "", summaries)))
        else:
            again = "; run `stavos screen` again, with this release" * (out / "wells.csv").exists()
            raise InputError(f"{out}: holds no results that can be reviewed{again}")
        experiment, self.name, self.entries = experiment_of(plate), plate.name, list[Entry]()
        groups = experiment.hearts[["background", "group"]].to_numpy().tolist()
        rows = zip(plate.wells, experiment.placed, groups, strict=True)
        for name, own in groupby(rows, lambda row: row[0].place.name):
            well, at, group = next(own)
            labels = {
                "name": name if self.is_screen else plate.name,
                "plate": at.plate,
                "group": group_name(*group),
                "excluded_by_map": at.excluded,
            }
            failure = well.summary if well.summary.status is Status.FAILED else None
            self.entries.append(Entry(name, well.source, labels, failure))

    def entry(self, index: int) -> Entry:
        if not 0 <= index < len(self.entries):
            raise NotFoundError("there is no such recording")
        return self.entries[index]

    def read(self, entry: Entry, name: str, heart: int = 1) -> bytes:
        try:
            return read_inside(self.out, f"{entry.folder}/{heart_folder(heart)}{name}")
        except FileNotFoundError:
            raise NotFoundError(f"this heart has no {name}") from None

    def provenance(self, entry: Entry) -> dict[str, Any]:
        return read_provenance(self.out, entry.folder)

    def state(self, entry: Entry, decisions: list[Decision]) -> State:
        """`decisions` are all that were made on its source."""
        summaries = (
            (entry.failure,)
            if entry.failure
            else read_summaries(lambda name: self.read(entry, name))
        )
        places, sha256 = (
            heart_places(self.out, entry.folder, len(summaries)),
            self.provenance(entry).get("input_sha256", ""),
        )
        decided = standings(decisions, sha256)
        return State(summaries, places, sha256, decided, matched(decided, places))

    def cards(self, index: int, decisions: list[Decision]) -> list[dict[str, Any]]:
        """What the sheet says of each of a recording's hearts."""
        entry = self.entry(index)
        state = self.state(entry, decisions)
        made = str(self.provenance(entry).get("settings", {}).get("corrections"))
        return [
            {
                **entry.labels,
                "recording": index,
                "heart": heart,
                "summary": {
                    name: value for name, value in vars(summary).items() if value is not None
                },
                "doubt": _doubt(summary),
                "accepted": bool(own and own.accepted),
                "excluded": own.excluded if own else "",
                "corrected": bool(own and own.outline) or any(one.removed for one in state.decided),
                "seen": len(decisions),
                "can_undo": bool(in_force(decisions, state.input_sha256)),
                "made": made,
            }
            for heart, (summary, own) in enumerate(zip(state.summaries, state.own, strict=True), 1)
        ]


def _doubt(summary: Summary) -> float:
    width = (summary.ef_high_percent or 0) - (summary.ef_low_percent or 0)
    unresolved = Flag.VENTRICLE_UNRESOLVED in summary.flags
    return _DOUBT.get(summary.status, 0) + 2 * unresolved + len(summary.flags) / 2 + width / 20
