"""Carry out a reviewer's decision, and keep it."""

import json
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import numpy as np

from stavos.arrays import Floats
from stavos.errors import AlreadyExistsError, InputError
from stavos.outlines.reading import CHAMBERS
from stavos.outlines.writing import labelme_document
from stavos.results import Heart, Summary
from stavos.review.outlines import fullest, stored_polygons
from stavos.review.raw import Recordings
from stavos.review.results import Entry, Results
from stavos.settings import File
from stavos.storage.decisions import (
    OUTLINES,
    Decision,
    Standing,
    corrections,
    in_force,
    matched,
    read_log,
    review_lock,
    standings,
    write_log,
)
from stavos.storage.results import read_inside

_ACTIONS = ("accept", "exclude", "correct", "swap", "add", "remove", "automatic", "undo")
_MOST_POINTS, _LONGEST_REASON = 2000, 500
Drawn = dict[str, tuple[int, Floats]]


@dataclass(frozen=True)
class Request:
    action: str
    recording: int
    heart: int
    #: How many decisions on that recording the page knew of.
    seen: int
    reason: str
    chamber: str
    frame: int
    points: Floats

    @classmethod
    def of(cls, sent: Any) -> "Request":
        try:
            request = cls(
                sent["action"],
                int(sent["recording"]),
                int(sent["heart"]),
                int(sent["seen"]),
                reason=" ".join(
                    str(sent.get("reason", "")).encode(errors="replace").decode().split()
                ),
                chamber=sent.get("chamber", CHAMBERS[0]),
                frame=int(sent.get("frame", 0)),
                points=np.array(sent.get("points", []), float).reshape(-1, 2),
            )
        except (TypeError, ValueError, KeyError, OverflowError) as error:
            raise InputError("The page sent a decision that cannot be read.") from error
        if request.action not in _ACTIONS or request.chamber not in CHAMBERS:
            raise InputError("There is no such decision.")
        least = {"add": 1, "correct": 3}.get(request.action, 0)
        if not (least <= len(request.points) <= _MOST_POINTS and np.isfinite(request.points).all()):
            raise InputError(f"An outline has 3 to {_MOST_POINTS} points.")
        if request.action == "exclude" and not 0 < len(request.reason) <= _LONGEST_REASON:
            raise InputError(f"Give a reason, of at most {_LONGEST_REASON} characters.")
        return request


def decide(results: Results, recordings: Recordings, request: Request) -> int:
    """Returns the number that the heart has afterwards. What is refused changes nothing."""
    out, entry = results.out, results.entry(request.recording)
    with review_lock(out):
        log = read_log(out)
        earlier = [one for one in log if one.source == entry.source]
        state = results.state(entry, earlier)
        if len(earlier) != request.seen or not 1 <= request.heart <= len(state.summaries):
            raise AlreadyExistsError(
                "This heart was changed in another tab. It is now shown as it is."
            )
        if request.action == "undo" and not in_force(earlier, state.input_sha256):
            raise InputError("There is nothing to undo.")
        before: Summary | None = state.summaries[request.heart - 1]
        fresh = Standing(str(len(log) + 1), state.places[request.heart - 1])
        subject = state.own[request.heart - 1] or fresh
        if request.action == "add":
            subject, before = replace(fresh, place=tuple(request.points[0].round(1).tolist())), None
        guide = _guide(
            results, recordings, request, subject, f"{OUTLINES}/outline_{len(log) + 1}.json"
        )
        decision = Decision(
            datetime.now().astimezone().isoformat(timespec="seconds"),
            entry.folder,
            "" if request.action == "add" else str(request.heart),
            request.action,
            request.reason,
            outline=guide.name if guide else "",
            subject=subject.subject,
            x_px=str(subject.place[0]) if subject.place else "",
            y_px=str(subject.place[1]) if subject.place else "",
            source=entry.source,
            input_sha256=state.input_sha256,
        )
        decided = standings([*earlier, decision], state.input_sha256)
        number, after, files = request.heart, before, list[File]()
        if (wanted := corrections(out, decided, guide)) != corrections(out, state.decided):
            hearts, files = recordings.analyze(entry, wanted)
            number = _number_of(subject, hearts)
            after = None if request.action == "remove" else hearts[number - 1].summary
        numbers: dict[str, Any] = _numbers(before, "before") | _numbers(after, "after")
        # The decision first: a result that a kill leaves behind it is made up at the next start.
        write_log(out, [*log, replace(decision, **numbers)], guide)
        if files:
            recordings.save(entry, files)
    return number


def _number_of(subject: Standing, hearts: tuple[Heart, ...]) -> int:
    places = [
        None if one.x_px is None or one.y_px is None else (one.x_px, one.y_px) for one in hearts
    ]
    return 1 + [bool(one) for one in matched([replace(subject, removed=False)], places)].index(True)


def _numbers(summary: Summary | None, when: str) -> dict[str, str]:
    values = {
        name: getattr(summary, name, None) for name in ("status", "heart_rate_bpm", "ef_percent")
    }
    return {
        f"{name}_{when}": f"{one:.8g}" if isinstance(one, float) else str(one or "")
        for name, one in values.items()
    }


def _guide(
    results: Results, recordings: Recordings, request: Request, subject: Standing, name: str
) -> File | None:
    if request.action not in ("correct", "swap", "add"):
        return None
    entry = results.entry(request.recording)
    shape = recordings.open(entry).footage.shape
    if request.action == "add":
        drawn = {"heart": (request.frame, request.points[:1])}
    elif request.action == "swap":
        drawn = _swapped(results, entry, request.heart)
    else:
        drawn = _drawn_so_far(results, subject) | {request.chamber: (request.frame, request.points)}
    polygons = {chamber: points.round(2) for chamber, (_, points) in drawn.items()}
    frames = {chamber: frame for chamber, (frame, _) in drawn.items()}
    return File(name, labelme_document(polygons, shape, frames=frames))


def _drawn_so_far(results: Results, subject: Standing) -> Drawn:
    shapes = (
        json.loads(read_inside(results.out, subject.outline))["shapes"] if subject.outline else []
    )
    return {
        one["label"]: (one["frame"], np.array(one["points"]))
        for one in shapes
        if one["label"] in CHAMBERS
    }


def _swapped(results: Results, entry: Entry, heart: int) -> Drawn:
    drawn = {}
    for chamber, other in (CHAMBERS, CHAMBERS[::-1]):
        polygons = stored_polygons(results, entry, heart, chamber)
        if (frame := fullest(polygons)) is not None:
            drawn[other] = frame, polygons[frame]
    if not drawn:
        raise InputError("Neither chamber is outlined; draw the ventricle.")
    return drawn
