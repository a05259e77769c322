"""Warnings about a plate: edge effects, drift along the imaging order, and gaps in its map."""

from collections import defaultdict

import numpy as np
from scipy import linalg, stats

from stavos.arrays import Floats
from stavos.experiments.embryos import Embryo
from stavos.experiments.plate import Plate, plate_shape, well_cell

#: An artefact is worth a warning if it is this significant and this large, as a share of the rate.
_SIGNIFICANCE, _LEAST_EFFECT = 0.005, 0.03


def plate_warnings(plate: Plate, embryos: list[Embryo]) -> list[str]:
    warnings = []
    mapped = {one.well for one in plate.plate_map.treatments}
    filmed = {one.place.well or one.place.name for one in plate.wells}
    excluded = {one.well for one in plate.plate_map.treatments if plate.plate_map.excluded(one)}
    for wells, fault in (
        (filmed - mapped, "are not in the plate map, and in no group"),
        (mapped - filmed, "are in the plate map, and have no recording"),
        (excluded & filmed, "are excluded by the plate map"),
    ):
        if mapped and wells:
            listed = ", ".join(sorted(wells)[:12]) + (" ..." if len(wells) > 12 else "")
            warnings.append(f"{len(wells)} wells {fault}: {listed}.")
    if plate.q10 and any(
        one.summary.heart_rate_bpm and one.summary.temperature_c is None for one in plate.wells
    ):
        warnings.append("Recordings with no temperature have no Q10-corrected rate.")
    placed = [one for one in embryos if one.recordings[0].place.well]
    shape = plate_shape([one.well for one in placed])
    for loop in sorted({one.loop for one in placed}, key=lambda loop: loop or 0):
        beating = [one for one in placed if one.loop == loop and one.values.get("heart_rate_bpm")]
        during = "" if all(one.loop == loop for one in placed) else f" in loop {loop}"
        cells = np.array([well_cell(one.well) for one in beating]).reshape(-1, 2)
        on_edge = ((cells == 0) | (cells == np.subtract(shape, 1))).any(1)
        if effect := _effect(beating, on_edge.astype(float)):
            warnings.append(
                f"Edge effect{during}: the rate in the outer wells differs by {effect:+.0%}."
            )
        if all(one.order is not None for one in beating) and beating:
            order = np.array([one.order for one in beating], float)
            if effect := _effect(beating, order / max(np.ptp(order), 1)):
                warnings.append(
                    f"Drift{during}: the rate changes by {effect:+.0%} along the imaging order."
                )
    return warnings


def _effect(embryos: list[Embryo], factor: Floats) -> float | None:
    """The factor's slope on the log rate within treatments, so that a drug is no artefact."""
    members = defaultdict(list)
    for index, one in enumerate(embryos):
        members[
            one.treatment and (one.treatment.compound, one.treatment.dose, one.treatment.role),
            one.background,
        ].append(index)
    rates = np.log([one.values["heart_rate_bpm"] for one in embryos])
    # Contrasts within each treatment are independent, and as many as the degrees of freedom.
    contrasts = [
        linalg.helmert(len(some)) @ np.column_stack([factor[some], rates[some]])
        for some in members.values()
    ]
    x, y = np.concatenate([np.empty((0, 2)), *contrasts]).T
    if len(x) < 6 or x @ x < 1e-9:
        return None
    slope = x @ y / (x @ x)
    error = np.sqrt(np.square(y - slope * x).sum() / (len(x) - 1) / (x @ x)) + 1e-12
    significant = 2 * stats.t.sf(abs(slope) / error, len(x) - 1) < _SIGNIFICANCE
    return float(np.expm1(slope)) if significant and abs(slope) > _LEAST_EFFECT else None
