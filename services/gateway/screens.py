"""Screens in the gateway: from a request to jobs, and from jobs to a plate's results."""

import uuid
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path, PurePath

from stavos.errors import DeniedError, InputError, NotConfiguredError
from stavos.experiments.finding import find_recordings, place_of
from stavos.experiments.plate import (
    Design,
    Plate,
    PlateMap,
    in_plate_order,
    well_name,
    well_results,
)
from stavos.experiments.plate_map import read_plate_map
from stavos.experiments.walking import place_name
from stavos.recordings.names import readable
from stavos.results import Status, Summary
from stavos.serving.jobs import Job, State
from stavos.serving.uploads import check_name, is_allowed, resolve_uri
from stavos.serving.wire import from_message, to_message
from stavos.settings import File, Settings
from stavos.storage.hashes import fingerprint
from stavos.v1 import gateway_pb2 as pb
from stavos.v1 import recording_pb2, screen_pb2

from .jobs import NewJob, digest_of


def plan(
    request: pb.CreateScreenRequest, screen_id: str, roots: Sequence[Path]
) -> tuple[screen_pb2.Plate, list[NewJob]]:
    mapped = request.HasField("plate_map")
    plate_map = read_plate_map(from_message(File, request.plate_map)) if mapped else PlateMap()
    settings, name, jobs = from_message(Settings, request.settings), request.name, []
    if request.uri:
        folder = resolve_uri(request.uri, roots)
        name = name or readable(folder.name)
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
            recording = digest_of(found.place.well, found.place.position, found.place.loop)
            content = fingerprint(found.paths)
            jobs.append(NewJob(uuid.uuid4().hex, spec, (), None, content, recording))
    q10 = request.q10 if request.HasField("q10") else None
    plate = Plate(name or "screen", (), plate_map, q10, _design(request.design))
    return to_message(screen_pb2.Plate, **vars(plate)), jobs


def _design(stated: screen_pb2.Design) -> Design:
    return Design.of(**vars(from_message(Design, stated)))


def as_asked(plate: Plate, request: pb.ReportScreenRequest) -> Plate:
    mapped, designed = request.HasField("plate_map"), request.HasField("design")
    return replace(
        plate,
        plate_map=read_plate_map(from_message(File, request.plate_map))
        if mapped
        else plate.plate_map,
        design=_design(request.design) if designed else plate.design,
    )


def join(spec: pb.JobSpec, file_name: str, content: str, shared: recording_pb2.Settings) -> str:
    """Fill in what the robot did not state: the screen's settings, and the place from the names.

    Returns what tells this recording from the screen's others, and is the same if it is sent again.
    """
    for field in ("guide", "guide_frame"):
        shared.ClearField(field)
    shared.MergeFrom(spec.settings)
    spec.settings.CopyFrom(shared)
    place = spec.place
    stated = bool(place.well), place.name
    if place.well and not well_name(place.well):
        raise InputError(f"{place.well[:20]!r} is no well from A1 to P24")
    named = place_of(file_name, spec.source.name)
    place.well = well_name(place.well) or named.well
    for number in ("position", "loop", "order"):
        if not place.HasField(number) and getattr(named, number) is not None:
            setattr(place, number, getattr(named, number))
    position = place.position if place.HasField("position") else None
    loop = place.loop if place.HasField("loop") else None
    if place.well:
        name = place_name(place.well, *(None if one == 1 else one for one in (position, loop)))
        others = [] if stated[0] else [spec.source.name]
    else:
        name, others = PurePath(spec.source.name).stem, [spec.source.name, content]
    if place.plate:
        name, others = f"{place.plate}_{name}", [*others, place.plate]
    place.name = check_name(place.name or name)
    return digest_of(stated[1]) if stated[1] else digest_of(place.well, position, loop, *others)


def so_far(stored: screen_pb2.Plate, jobs: list[tuple[pb.Job, pb.JobSpec]]) -> Plate:
    """A recording that was sent again counts once, with its last result that did not fail."""
    counted: dict[str, tuple[Job, pb.JobSpec]] = {}
    for state in (pb.STATE_FAILED, pb.STATE_SUCCEEDED):
        counted |= {
            job.place.name: (from_message(Job, job), spec)
            for job, spec in jobs
            if job.state == state
        }
    done = [job for job, _ in counted.values() if job.state is State.SUCCEEDED]
    _check_one_maker(done)
    wells = (
        well_results(
            job.place,
            job.name,
            spec.settings.guide.name,
            [one.summary for one in job.hearts]
            or [job.summary or Summary(Status.FAILED, job.error)],
        )
        for job, spec in counted.values()
        if job.place
    )
    return replace(
        from_message(Plate, stored),
        wells=in_plate_order(chain(*wells)),
        release=max((job.release or "0.2.0" for job in done), default=""),
        model_sha256=max((job.model_sha256 for job in done), default=""),
    )


def _check_one_maker(jobs: list[Job]) -> None:
    """A change of release or model would pass for a treatment's effect."""
    for field, kind in (("release", "releases"), ("model_sha256", "models")):
        names = defaultdict(list)
        for job in sorted(jobs, key=lambda one: one.created_s):
            if job.place and (getattr(job, field) or field == "release"):
                names[getattr(job, field)].append(job.place.name)
        if older := list(chain(*list(names.values())[:-1])):
            raise NotConfiguredError(
                f"the wells were analysed by {len(names)} {kind}, and cannot be compared; send "
                f"these {len(older)} again: {', '.join(older[:24])}{' ...' * (len(older) > 24)}"
            )
