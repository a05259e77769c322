"""Which embryos make each dose-response curve."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from stavos.arrays import Array, Floats
from stavos.experiments.dose_response import fit_curve
from stavos.experiments.normalising import paired
from stavos.experiments.plate import ZERO_IN_ARREST, DoseResponse
from stavos.experiments.tidy import NO_LOOP, Experiment, is_many

#: At least this share of embryos dies whatever the drug. Deaths are a drug's if chance would give
#: so many this rarely.
_CHANCE_DEATHS, _UNLIKELY = 0.05, 0.003


def fit_curves(experiment: Experiment) -> Iterator[DoseResponse]:
    embryos = paired(experiment, experiment.embryos)
    embryos = embryos[embryos["tested"] & (embryos["is_vehicle"] | embryos["dose"].notna())]
    vehicle, doses = embryos["is_vehicle"].to_numpy(bool), embryos["dose"].to_numpy(float)
    doses, plates = np.where(vehicle, 0, doses), embryos["plate"].factorize()[0]
    loops, lines = embryos["loop"].to_numpy(), embryos["line"].factorize()[0]
    fitted = [one for one in ZERO_IN_ARREST if one in experiment.metrics]
    values = {name: embryos[name].to_numpy(float) for name in (*fitted, "arrest")}
    arrests, treated, untreated = (
        values["arrest"],
        np.flatnonzero(~vehicle),
        np.flatnonzero(vehicle),
    )
    series = embryos[~vehicle].groupby(["loop", "line", "compound"]).indices
    keys: list[Any] = list(series)
    for loop, line, compound in sorted(keys):
        members = series[loop, line, compound]
        rows = treated[members]
        if len(np.unique(doses[rows])) < 2:
            continue
        around = untreated[(loops[untreated] == loop) & np.isin(plates[untreated], plates[rows])]
        own = around[lines[around] == lines[rows[0]]]
        rows, highest = np.concatenate([own if len(own) else around, rows]), doses[rows].max()
        rows = rows[np.isfinite(arrests[rows])]
        counted = (arrests[rows] == 0) | (doses[rows] >= _lethal_from(doses[rows], arrests[rows]))
        for metric, all_values in values.items():
            measured = np.isfinite(all_values[rows])
            kept = rows[measured & (counted | (metric == "arrest"))]
            if not doses[kept].any():
                continue
            blocks = None if metric == "arrest" else plates[kept]
            number = None if loop == NO_LOOP else int(loop)
            curve = fit_curve(
                compound, metric, number, doses[kept], all_values[kept], blocks, highest
            )
            notes = [curve.note]
            if left_out := int(measured.sum()) - len(kept):
                notes.append(f"Arrested hearts left out as chance deaths: {left_out}.")
            if _is_biased(doses[rows], arrests[rows] == 0, measured):
                notes.append(
                    "At some doses many beating hearts have no value, "
                    "so the rest are a biased sample."
                )
            note, plate_count = " ".join(filter(None, notes)), len(np.unique(plates[kept]))
            yield replace(curve, note=note, background=line, plate_count=plate_count)


def _lethal_from(doses: Floats, arrests: Floats) -> float:
    """The dose from which at least half die at every dose, if chance does not explain that.

    From there on, arrests count as zeros. One embryo that died of handling would move an EC50
    by a fifth.
    """
    tested, which = np.unique(doses, return_inverse=True)
    counts, dead = np.bincount(which), np.bincount(which, arrests)
    first = int(np.flatnonzero((dead < counts / 2) | (tested == 0)).max(initial=-1)) + 1
    chance = max(_CHANCE_DEATHS, dead[0] / counts[0] if len(tested) and tested[0] == 0 else 0)
    if (
        first == len(tested)
        or special.bdtrc(dead[first:].sum() - 1, counts[first:].sum(), chance) > _UNLIKELY
    ):
        return np.inf
    return float(tested[first])


def _is_biased(doses: Floats, beating: Array, measured: Array) -> bool:
    which = np.unique(doses, return_inverse=True)[1]
    return bool(is_many(np.bincount(which, beating & ~measured), np.bincount(which, beating)).any())
