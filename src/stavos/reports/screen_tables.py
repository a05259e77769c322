"""A screen's CSV files."""

from collections.abc import Callable, Iterator
from dataclasses import fields
from itertools import zip_longest
from typing import Any

import numpy as np

from stavos.experiments.describing import group_name
from stavos.experiments.plate import (
    METRICS,
    DoseResponse,
    Group,
    Plate,
    Statistics,
    Treatment,
    WellResult,
)
from stavos.experiments.tidy import GROUP, NO_LOOP, Experiment, placed_wells
from stavos.results import Beat, Status, Summary
from stavos.settings import File
from stavos.storage.results import heart_folder
from stavos.storage.sheets import records, table

#: Prism takes about twice as many.
_PRISM_COLUMNS = 1000
GroupKey = tuple[int, str, str]


def key_of(group: Group) -> GroupKey:
    return NO_LOOP if group.loop is None else group.loop, group.background, group.group


def measured_groups(statistics: Statistics, metric: str) -> list[Group]:
    return [one for one in statistics.groups if one.metric == metric and one.measured_count]


def rank_of(group: Group) -> tuple[bool, bool, float | None]:
    """Controls come first, and then those most sure to differ."""
    return not group.is_control, group.p_value is None, group.p_value


def _foremost(statistics: Statistics, metric: str, most: int) -> list[Group]:
    """In their order: all of a metric's groups, or the controls and those most sure to differ."""
    groups = measured_groups(statistics, metric)
    ranks = sorted(range(len(groups)), key=lambda index: rank_of(groups[index]))
    return [groups[index] for index in sorted(ranks[:most])]


def screen_tables(experiment: Experiment, statistics: Statistics) -> list[File]:
    return [
        _wells_table(experiment, statistics),
        _groups_table(experiment, statistics),
        records("dose_response.csv", DoseResponse, statistics.curves, ("doses", "responses")),
        *_prism_tables(experiment, statistics),
    ]


def _wells_table(experiment: Experiment, statistics: Statistics) -> File:
    plate, kinds = (
        experiment.plate,
        ("q10_corrected", "percent_of_vehicle", "robust_z", "change_percent"),
    )
    scores = {(score.name, score.heart, score.metric): score for score in statistics.scores}
    given = {
        (one.metric, kind)
        for one in statistics.scores
        for kind in kinds
        if getattr(one, kind) is not None
    }
    scored = [(metric, kind) for metric in METRICS for kind in kinds if (metric, kind) in given]
    ours = ["well", "source", "folder", "position", "loop", "guide", "heart"]
    ours += [field.name for field in fields(Summary)]
    ours += ["compound", "dose", "role", "plate", "excluded", "reviewed"]
    computed, columns = (
        [f"{metric}_{kind}" for metric, kind in scored],
        plate.plate_map.extra_columns,
    )
    extras = [f"map_{name}" if name in ours + computed else name for name in columns]
    unmapped = Treatment("", role="", extras=("",) * len(extras))

    def rows() -> Iterator[list[Any]]:
        for one, at in zip(plate.wells, experiment.placed, strict=True):
            place, treatment = one.place, at.treatment or unmapped
            yield [
                *(
                    place.well,
                    one.source,
                    place.name,
                    place.position,
                    place.loop,
                    one.guide,
                    one.heart,
                ),
                *vars(one.summary).values(),
                *(
                    treatment.compound,
                    treatment.dose,
                    treatment.role,
                    at.plate,
                    at.excluded,
                    one.reviewed,
                ),
                *treatment.extras,
                *(
                    getattr(scores.get((place.name, one.heart, metric)), kind, None)
                    for metric, kind in scored
                ),
            ]

    return table("wells.csv", ours + extras + computed, rows())


def _groups_table(experiment: Experiment, statistics: Statistics) -> File:
    """With a column for each of the map's that names the groups."""
    ours = [field.name for field in fields(Group)]
    levels = experiment.levels.drop(columns=ours, errors="ignore")
    keys = zip(experiment.hearts["background"], experiment.hearts["group"], strict=True)
    cells = dict(zip(keys, levels.to_numpy().tolist(), strict=True))
    rows = ([*vars(one).values(), *cells[one.background, one.group]] for one in statistics.groups)
    return table("groups.csv", [*ours, *levels.columns], rows)


def _prism_tables(experiment: Experiment, statistics: Statistics) -> Iterator[File]:
    """A column for each group, and a row for each beating embryo."""
    embryos = experiment.embryos[experiment.embryos["arrest"] == 0]
    members, several = embryos.groupby(GROUP).indices, len(experiment.loops) > 1
    for metric in experiment.shown_metrics:
        values, columns = embryos[metric].to_numpy(), {}
        for one in _foremost(statistics, metric, _PRISM_COLUMNS):
            name = group_name(one.background, one.group) + f", loop {one.loop}" * several
            own = values[members.get(key_of(one), [])]
            columns[name] = own[np.isfinite(own)].tolist()
        if columns:
            yield table(f"prism/{metric}.csv", list(columns), zip_longest(*columns.values()))


def beats_table(plate: Plate, read: Callable[[WellResult, str], bytes]) -> File:
    names = [field.name for field in fields(Beat)]
    header = table(
        "beats.csv", ["plate", "well", "heart", "loop", "folder", "excluded", *names], []
    )
    parts = [header.content]
    for one, at in zip(plate.wells, placed_wells(plate)[1], strict=True):
        if one.summary.status is not Status.BEATING:
            continue
        own, *lines = read(one, f"{heart_folder(one.heart or 1)}beats.csv").splitlines()
        cells = [at.plate, one.place.well, one.heart, one.place.loop, one.place.name, at.excluded]
        start = table("", cells, []).content.removesuffix(b"\r\n") + b","  # type: ignore[arg-type]
        # A later release only adds columns at the end.
        end = b"," * (len(names) - 1 - own.count(b",")) + b"\r\n"
        parts.append(b"".join(start + line + end for line in lines))
    return File(header.name, b"".join(parts))
