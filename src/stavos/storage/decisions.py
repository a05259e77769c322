"""A reviewer's decisions: review.csv, which only grows, and the outlines that it names."""

import csv
import math
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from io import StringIO
from pathlib import Path

from filelock import FileLock

from stavos.errors import InputError
from stavos.settings import Correction, File
from stavos.storage.results import read_inside
from stavos.storage.sheets import as_text, table

LOG, OUTLINES = "review.csv", "review"
Point = tuple[float, float] | None


@dataclass(frozen=True)
class Decision:
    """A row of review.csv, which docs/review.md describes."""

    time: str
    folder: str
    heart: str
    action: str
    reason: str = ""
    status_before: str = ""
    status_after: str = ""
    heart_rate_bpm_before: str = ""
    heart_rate_bpm_after: str = ""
    ef_percent_before: str = ""
    ef_percent_after: str = ""
    outline: str = ""
    #: Hearts may be numbered anew, so each that was decided on has a number that stays, and a
    #: place.
    subject: str = ""
    x_px: str = ""
    y_px: str = ""
    source: str = ""
    input_sha256: str = ""


@dataclass(frozen=True)
class Standing:
    """Where the decisions on one heart have left it."""

    subject: str
    place: Point
    accepted: bool = False
    excluded: str = ""
    #: The name of its guide.
    outline: str = ""
    removed: bool = False

    @property
    def word(self) -> str:
        if self.outline or self.removed:
            return "corrected"
        return "excluded" if self.excluded else "accepted" * self.accepted

    def after(self, decision: Decision) -> "Standing":
        match decision.action:
            case "accept":
                return replace(self, accepted=True, excluded="")
            case "exclude":
                return replace(self, accepted=False, excluded=decision.reason)
            case "remove":
                return replace(self, removed=True)
            case "automatic":
                return Standing(self.subject, self.place, excluded=self.excluded)
        return replace(self, outline=decision.outline, accepted=False)


def review_lock(out: Path) -> FileLock:
    return FileLock(out / ".stavos-review.lock")


def read_log(out: Path) -> list[Decision]:
    if not (out / LOG).exists():
        return []
    try:
        rows = csv.DictReader(StringIO(read_inside(out, LOG).decode("utf-8-sig"), newline=""))
        names = [field.name for field in fields(Decision)]
        return [Decision(*(_as_typed(row[name]) for name in names)) for row in rows]
    except (ValueError, KeyError, TypeError, csv.Error) as error:
        raise InputError(
            f"{out / LOG}: is not as `stavos review` wrote it; restore or move it"
        ) from error


def _as_typed(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and as_text(cell[1:]) == cell else cell


def write_log(out: Path, log: Sequence[Decision], outline: File | None = None) -> None:
    """Whole or not at all, and on the disk when this returns. Hold the lock."""
    sheet = table(
        LOG, [field.name for field in fields(Decision)], (vars(one).values() for one in log)
    )
    for file in filter(None, (outline, sheet)):
        path, partial = out / file.name, out / ".stavos-review.partial"
        path.parent.mkdir(exist_ok=True)
        partial.unlink(missing_ok=True)
        with partial.open("xb") as opened:
            opened.write(file.content)
            opened.flush()
            os.fsync(opened.fileno())
        partial.replace(path)


def by_source(log: Sequence[Decision]) -> dict[str, list[Decision]]:
    sources = defaultdict(list)
    for one in log:
        sources[one.source].append(one)
    return dict(sources)


def in_force(decisions: Sequence[Decision], input_sha256: str) -> list[Decision]:
    """Of one source's: those on this very recording that were not undone."""
    kept = list[Decision]()
    for one in decisions:
        if one.input_sha256 == input_sha256 and one.action == "undo":
            del kept[-1:]
        elif one.input_sha256 == input_sha256:
            kept.append(one)
    return kept


def standings(decisions: Sequence[Decision], input_sha256: str) -> list[Standing]:
    hearts = dict[str, Standing]()
    for one in in_force(decisions, input_sha256):
        place = (float(one.x_px), float(one.y_px)) if one.x_px else None
        hearts[one.subject] = hearts.get(one.subject, Standing(one.subject, place)).after(one)
        if one.action == "automatic":  # also for hearts that were removed from this recording
            hearts = {key: replace(other, removed=False) for key, other in hearts.items()}
    return [one for one in hearts.values() if one.word]


def corrections(
    out: Path, hearts: Sequence[Standing], unsaved: File | None = None
) -> tuple[Correction, ...]:
    def guide(name: str) -> File:
        return unsaved if unsaved and unsaved.name == name else File(name, read_inside(out, name))

    return tuple(
        replace(Correction(*(one.place or ())), guide=None if one.removed else guide(one.outline))
        for one in hearts
        if one.outline or one.removed
    )


def matched(hearts: Sequence[Standing], places: Sequence[Point]) -> list[Standing | None]:
    """For each of a result's hearts, the decisions on it: the nearest pairs first."""
    present = [one for one in hearts if not one.removed or places == [None]]
    pairs = sorted(
        (math.dist(one.place, place) if one.place and place else math.inf, one.removed, own, index)
        for own, one in enumerate(present)
        for index, place in enumerate(places)
    )
    found = dict[int, int]()
    for *_, own, index in pairs:
        if index not in found and own not in found.values():
            found[index] = own
    return [present[found[index]] if index in found else None for index in range(len(places))]


def heart_places(out: Path, name: str, count: int) -> list[Point]:
    """Of the `count` hearts of one recording's result."""
    path = f"{name}/hearts.csv"
    rows = (
        list(csv.DictReader(read_inside(out, path).decode().splitlines()))
        if (out / path).exists()
        else []
    )
    places = [(float(one["x_px"]), float(one["y_px"])) if one["x_px"] else None for one in rows]
    return [*places, *[None] * count][:count]
