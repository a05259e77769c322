"""Screens in the gateway: from a request to jobs, and from jobs to a plate's results."""

import uuid
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from stavos.errors import DeniedError, InputError
from stavos.experiments.finding import find_recordings, place_name, place_of
from stavos.experiments.plate import Plate, PlateMap, in_plate_order, well_name, well_results
from stavos.experiments.plate_map import read_plate_map
from stavos.results import Status, Summary
from stavos.serving.jobs import Job, State
from stavos.serving.uploads import check_name, is_allowed, resolve_uri
from stavos.serving.wire import from_message, to_message
from stavos.settings import File, Settings
from stavos.v1 import gateway_pb2 as pb
from stavos.v1 import screen_pb2

from .jobs import NewJob


def plan(
    request: pb.CreateScreenRequest, screen_id: str, roots: Sequence[Path]
) -> tuple[screen_pb2.Plate, list[NewJob]]:
    mapped = request.HasField("plate_map")
    plate_map = read_plate_map(from_message(File, request.plate_map)) if mapped else PlateMap()
    settings, name, jobs = from_message(Settings, request.settings), request.name, []
    if request.uri:
        folder = resolve_uri(request.uri, roots)
        name = name or folder.name
        for found in find_recordings(folder, settings.channel):
            if not all(is_allowed(path, roots) for path in (*found.paths, found.guide) if path):
                raise DeniedError(f"{folder.name}: holds a link out of the roots that are allowed")
            spec = to_message(
                pb.JobSpec,
                source={"name": found.source, "uris": [path.as_uri() for path in found.paths]},
                settings=found.settings(settings),
                screen_id=screen_id,
                place=found.place,
            )
            jobs.append(NewJob(uuid.uuid4().hex, spec))
    q10 = request.q10 if request.HasField("q10") else None
    return to_message(screen_pb2.Plate, **vars(Plate(name or "screen", (), plate_map, q10))), jobs


def complete_place(spec: pb.JobSpec, file_name: str) -> None:
    """Spell the well as A01, reading from the names what the robot did not state."""
    if not spec.screen_id:
        return
    place = spec.place
    if place.well and not well_name(place.well):
        raise InputError(f"{place.well[:20]!r} is no well from A1 to P24")
    named = place_of(file_name, spec.source.name)
    place.well = well_name(place.well) or named.well
    for field in ("position", "loop", "order"):
        if not place.HasField(field) and getattr(named, field) is not None:
            setattr(place, field, getattr(named, field))
    position, loop = (
        (place.position if place.position > 1 else None),
        (place.loop if place.loop > 1 else None),
    )
    fallback = place_name(place.well, position, loop) if place.well else Path(spec.source.name).stem
    place.name = check_name(place.name or fallback)


def so_far(stored: screen_pb2.Plate, jobs: list[tuple[pb.Job, pb.JobSpec]]) -> Plate:
    """A well that was sent again counts once, with its last result."""
    wells = {}
    for message, spec in jobs:
        job = from_message(Job, message)
        if job.place and job.state in (State.SUCCEEDED, State.FAILED):
            summaries = [one.summary for one in job.hearts] or [
                job.summary or Summary(Status.FAILED, job.error)
            ]
            wells[job.place.name] = well_results(
                job.place, job.name, spec.settings.guide.name, summaries
            )
    return replace(from_message(Plate, stored), wells=in_plate_order(chain(*wells.values())))
