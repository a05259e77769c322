"""Write a screen's tables, figures and report from the results and decisions in its folder."""

from dataclasses import replace
from itertools import groupby
from pathlib import Path

from stavos.experiments.analysis import report_screen
from stavos.experiments.plate import Plate, Statistics, WellResult
from stavos.storage.decisions import Standing, by_source, heart_places, matched, read_log, standings
from stavos.storage.output import SCREEN_FILES, SCREEN_FOLDERS, write_files
from stavos.storage.results import read_inside, read_provenance


def with_decisions(out: Path, plate: Plate) -> Plate:
    log, wells = by_source(read_log(out)), list[WellResult]()
    for (name, source), group in groupby(plate.wells, lambda one: (one.place.name, one.source)):
        rows = list(group)
        if source in log:
            hearts = standings(log[source], read_provenance(out, name).get("input_sha256", ""))
            # What is left of a recording from which a heart was removed is corrected too.
            blank, removed = Standing("", None), any(one.removed for one in hearts)
            owns = (own or blank for own in matched(hearts, heart_places(out, name, len(rows))))
            rows = [
                replace(one, reviewed="corrected" if removed else own.word, excluded=own.excluded)
                for one, own in zip(rows, owns, strict=True)
            ]
        wells += rows
    return replace(plate, wells=tuple(wells))


def write_report(out: Path, plate: Plate) -> Statistics:
    from stavos.embedded import LocalStages

    made = (read_provenance(out, one.place.name) for one in plate.wells if one.summary.fps)
    maker = next(made, {})
    plate = replace(
        with_decisions(out, plate),
        release=maker.get("version", ""),
        model_sha256=maker.get("model_sha256", ""),
    )
    statistics, files = report_screen(
        LocalStages(), plate, lambda one, name: read_inside(out, f"{one.place.name}/{name}")
    )
    write_files(out, files, (*SCREEN_FILES, *SCREEN_FOLDERS))
    return statistics
