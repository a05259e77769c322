"""From recordings to embryos, which are the unit of every statistic."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from stavos.experiments.plate import METRICS, Q10_REFERENCE_C, Plate, Treatment, WellResult
from stavos.results import Flag, Status, Summary

#: A stopped heart's rate, shortening and output are truly zero, and count as such.
_ZERO_IN_ARREST = ("heart_rate_bpm", "ef_percent", "fs_minor_percent", "sv_px3")


@dataclass(frozen=True)
class Embryo:
    """One well at one time point; its positions and its hearts are averaged."""

    well: str
    loop: int | None
    order: int | None
    treatment: Treatment | None
    recordings: tuple[WellResult, ...]
    #: The metrics that were measured, and the findings as 0 or 1. Empty without a verdict.
    values: dict[str, float]


def values_of(summary: Summary) -> dict[str, float]:
    if summary.status is Status.NO_BEAT:
        return dict.fromkeys(_ZERO_IN_ARREST, 0.0) | {"arrest": 1.0}
    if summary.status is not Status.BEATING:
        return {}
    values = {name: value for name in METRICS if (value := getattr(summary, name)) is not None}
    flagged = {"pause": Flag.PAUSE, "block": Flag.AV_BLOCK}
    return (
        values
        | {"arrest": 0.0}
        | {name: float(flag in summary.flags) for name, flag in flagged.items()}
    )


def q10_corrected(summary: Summary, q10: float | None) -> float | None:
    if q10 is None or summary.heart_rate_bpm is None or summary.temperature_c is None:
        return None
    return float(summary.heart_rate_bpm * q10 ** ((Q10_REFERENCE_C - summary.temperature_c) / 10))


def embryos_of(plate: Plate) -> list[Embryo]:
    treatments = {one.well: one for one in plate.plate_map.treatments}
    views = defaultdict(list)
    for one in plate.wells:
        views[one.place.well or one.place.name, one.place.loop].append(one)
    embryos = []
    for (well, loop), recordings in views.items():
        # A view that misses the heart does not make a beating embryo half arrested.
        beating = [one for one in recordings if one.summary.status is Status.BEATING]
        each = [values_of(one.summary) for one in beating or recordings]
        values = {
            name: float(
                (np.mean if name in METRICS else np.max)([one[name] for one in each if name in one])
            )
            for name in {name for one in each for name in one}
        }
        order = recordings[0].place.order
        embryos.append(Embryo(well, loop, order, treatments.get(well), tuple(recordings), values))
    return embryos
