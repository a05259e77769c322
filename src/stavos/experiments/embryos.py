"""From recordings to embryos, which are the unit of every statistic."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from stavos.experiments.plate import (
    BACKGROUNDS,
    METRICS,
    Q10_REFERENCE_C,
    Plate,
    Treatment,
    WellResult,
)
from stavos.experiments.walking import wells_in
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
    #: Its plate's folder, if several plates have the same wells.
    plate: str = ""
    #: That, and what the map says of its line, where the screen has several.
    background: str = ""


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
    views, folders = defaultdict(list), _plate_folders(plate.wells)
    for one, folder in zip(plate.wells, folders, strict=True):
        if not plate.plate_map.excluded(treatments.get(one.place.well)):
            views[one.place.well or one.place.name, one.place.loop, folder].append(one)
    embryos, spellings = [], dict[str, str]()
    for (well, loop, folder), recordings in views.items():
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
        treatment = treatments.get(well)
        background = ", ".join(
            filter(None, [folder, *plate.plate_map.cells(treatment, *BACKGROUNDS)])
        )
        background = spellings.setdefault(background.casefold(), background)
        embryos.append(
            Embryo(well, loop, order, treatment, tuple(recordings), values, folder, background)
        )
    several = len({one.background for one in embryos if one.treatment}) > 1
    return embryos if several else [replace(one, background="") for one in embryos]


def _plate_folders(wells: tuple[WellResult, ...]) -> list[str]:
    """For each row, the folder above its well; all empty unless two folders have the same place."""
    folders = [one.source.rpartition("/")[0] for one in wells]
    for index, one in enumerate(wells):
        if one.place.well in wells_in(folders[index].rpartition("/")[2]):
            folders[index] = folders[index].rpartition("/")[0]
    places = [(one.place.well, one.place.position, one.place.loop) for one in wells]
    placed = {pair for pair in zip(places, folders, strict=True) if pair[0][0]}
    return folders if len(placed) > len(dict(placed)) else [""] * len(wells)
