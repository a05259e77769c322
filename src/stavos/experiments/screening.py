"""Screen a folder: resume where a run broke off, or follow a robot that is still writing."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from stavos.errors import InputError
from stavos.experiments.finding import Found, NoRecordingsError, find_recordings
from stavos.experiments.plate import Plate, PlateMap, WellResult, in_plate_order, well_results
from stavos.experiments.plate_map import read_plate_map
from stavos.experiments.reporting import write_report
from stavos.experiments.resuming import claim, holds_results, kept, stamp_of
from stavos.experiments.working import Screening, analyze_all, maker_of
from stavos.recordings.names import readable
from stavos.results import Flag, Status, Summary
from stavos.settings import File
from stavos.storage.decisions import Decision, by_source, corrections, read_log, standings
from stavos.storage.hashes import sha256_of
from stavos.storage.origin import Origin, save_origin
from stavos.storage.output import (
    RECORDING_FILES,
    SCREEN_FILES,
    SCREEN_FOLDERS,
    check_writable,
    written_in,
)

__all__ = ["Screening", "screen"]

#: A watched recording is complete once it has not changed for the first time. If it looks
#: unfinished, it gets no row until the second has passed.
_QUIET_S, _GIVEN_UP_S = 3.0, 60.0
_POLL_S = 1.0
#: A watch writes its tables after at most so many recordings.
_BATCH = 24

Progress = Callable[[int, int], None]


def screen(
    job: Screening,
    progress: Progress = lambda done, total: None,
    say: Callable[[str], None] = lambda line: None,
) -> Plate:
    """`progress` is told how many of the recordings that need work are done, and `say` what was
    passed over. A recording that fails has a `failed` row, and its folder keeps any earlier result.
    """
    run = _Run(job, progress, say)
    if not job.watch:
        recordings = run.survey(announce=True)
        run.analyze(recordings)
        plate = run.plate(recordings)
        failed = all(one.summary.status is Status.FAILED for one in plate.wells)
        if not (failed and holds_results(job.out)):
            run.report(plate)
        if failed:
            raise InputError(f"every recording failed; the first: {plate.wells[0].summary.reason}")
        return plate
    if not job.folder.is_dir():
        raise InputError(f"{job.folder.name}: no such folder")
    with suppress(KeyboardInterrupt):
        while True:
            if not run.follow():
                time.sleep(_POLL_S)
    run.follow(analyze=False)
    for warning in run.warnings:
        say(f"warning: {warning}")
    return run.reported


class _Run:
    def __init__(self, job: Screening, progress: Progress, say: Callable[[str], None]) -> None:
        self._job, self._progress, self._say, self._said = job, progress, say, set[str]()
        plate_map = read_plate_map(File.read(job.plate_map)) if job.plate_map else PlateMap()
        self.reported = Plate(
            readable(job.folder.resolve().name), (), plate_map, job.q10, job.design
        )
        drawn = [one for one in written_in(job.out) if one.parent.name in SCREEN_FOLDERS]
        check_writable(
            job.out, [*SCREEN_FILES, *(f"{one.parent.name}/{one.name}" for one in drawn)]
        )
        self.warnings: tuple[str, ...] = ()
        self._hashes = dict[str, str]()
        #: Each recording's stamp as last seen; and for each stamp, since when, and its result.
        self._stamps, self._since_s = dict[str, str](), dict[str, float]()
        self._results = dict[str, tuple[Summary, ...]]()

    def _once(self, line: str) -> None:
        if line not in self._said:
            self._said.add(line)
            self._say(line)

    def survey(self, announce: bool = False) -> list[Found]:
        def passed_over(name: str, why: str) -> None:
            self._once(f"passed over {name}: it {why}")

        job = self._job
        recordings = find_recordings(job.folder, job.settings.channel, passed_over)
        if announce:
            self._announce(recordings)
        maker, log = maker_of(job), by_source(read_log(job.out))
        recordings = [
            self._corrected(one, log[one.source]) if one.source in log else one
            for one in recordings
        ]
        stamps = {one.place.name: stamp_of(one, job.settings, maker) for one in recordings}
        fresh = {name: one for name, one in stamps.items() if self._stamps.get(name) != one}
        for name, stamp in fresh.items():
            check_writable(job.out / name, RECORDING_FILES)
            self._since_s[stamp] = time.monotonic()
            self._results.pop(stamp, None)
            if earlier := kept(job.out / name, stamp):
                self._results[stamp] = earlier
        claim(job.out, job.folder, recordings)
        if not self._stamps:
            save_origin(job.out, Origin(job.folder, job.model, job.settings))
        self._stamps = stamps
        return recordings

    def _announce(self, recordings: list[Found]) -> None:
        """Say how the design was understood, or refuse it, before any video is read."""
        from stavos.experiments.describing import describe_design, design_faults
        from stavos.experiments.tidy import experiment_of

        unread = (
            WellResult(one.place, one.source, "", Summary(Status.FAILED, "")) for one in recordings
        )
        experiment = experiment_of(replace(self.reported, wells=in_plate_order(unread)))
        for fault in design_faults(experiment):
            raise InputError(f"{self.reported.name}: {fault}")
        for line in describe_design(experiment):
            self._say(line)

    def _corrected(self, one: Found, decisions: list[Decision]) -> Found:
        if not any(decision.outline or decision.action == "remove" for decision in decisions):
            return one
        if (stamp := stamp_of(one, self._job.settings, "")) not in self._hashes:
            self._hashes[stamp] = sha256_of(sorted(one.paths))
        return replace(
            one, corrections=corrections(self._job.out, standings(decisions, self._hashes[stamp]))
        )

    def _result(self, one: Found) -> tuple[Summary, ...]:
        return self._results.get(self._stamps[one.place.name], ())

    def analyze(self, recordings: list[Found]) -> None:
        waiting = [one for one in recordings if not self._result(one)]
        self._progress(0, len(waiting))
        for done, (one, summaries) in enumerate(analyze_all(self._job, waiting, self._stamps), 1):
            self._results[self._stamps[one.place.name]] = summaries
            earlier = self._job.out / one.place.name / "summary.json"
            if summaries[0].status is Status.FAILED and earlier.exists():
                self._once(
                    f"{one.place.name} failed; its folder keeps the result of an earlier run"
                )
            self._progress(done, len(waiting))

    def plate(self, recordings: list[Found]) -> Plate:
        wells = (
            row
            for one in recordings
            for row in well_results(
                one.place,
                one.source,
                readable(one.guide.name) if one.guide else "",
                self._result(one),
            )
        )
        return replace(self.reported, wells=in_plate_order(wells))

    def report(self, plate: Plate) -> None:
        self.warnings, self.reported = write_report(self._job.out, plate).warnings, plate
        for warning in () if self._job.watch else self.warnings:
            self._say(f"warning: {warning}")

    def follow(self, analyze: bool = True) -> bool:
        """Bring the tables up to date, and analyse some complete recordings if there are any."""
        try:
            recordings = self.survey()
        except (
            FileNotFoundError,
            NoRecordingsError,
        ):  # the robot renamed a file, or has yet to start
            return False
        now, most = time.monotonic(), max(len(one.paths) for one in recordings)
        shown, ready = [], []
        for one in recordings:
            quiet_s, result = now - self._since_s[self._stamps[one.place.name]], self._result(one)
            short = 1 < len(one.paths) < most
            broken = result and (
                result[0].status is Status.FAILED or Flag.TRUNCATED in result[0].flags
            )
            if quiet_s > _GIVEN_UP_S or not (short or broken):
                shown += [one] if result else []
                ready += [one] if not result and quiet_s > _QUIET_S else []
        if (plate := self.plate(shown)) != self.reported:
            self.report(plate)
        if ready and analyze:
            self.analyze(ready[:_BATCH])
        return bool(ready)
