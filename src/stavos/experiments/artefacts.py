"""Warnings about a plate: edge effects, and drift along the imaging order."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import special

from stavos.experiments.plate import plate_shape, well_cell
from stavos.experiments.tidy import Experiment

#: An artefact is worth a warning if it is this significant and this large, as a share of the rate.
_SIGNIFICANCE, _LEAST_EFFECT = 0.005, 0.03


def artefact_warnings(experiment: Experiment) -> Iterator[str]:
    embryos = experiment.embryos[experiment.embryos["well"] != ""]
    last = np.subtract(plate_shape(embryos["well"].unique().tolist()), 1)
    several = embryos[["plate", "loop"]].nunique() > 1
    for (plate, loop), some in embryos[embryos["heart_rate_bpm"] > 0].groupby(["plate", "loop"]):
        where = f" on {plate}" * bool(several["plate"]) + f" in loop {loop}" * bool(several["loop"])
        cells = np.array([well_cell(one) for one in some["well"]])
        if effect := _effect(
            some, pd.Series(((cells == 0) | (cells == last)).any(1), some.index, float)
        ):
            yield f"Edge effect{where}: the rate in the outer wells differs by {effect:+.0%}."
        order = some["order"]
        if order.notna().all() and (effect := _effect(some, order / max(np.ptp(order), 1))):
            yield f"Drift{where}: the rate changes by {effect:+.0%} along the imaging order."


def _effect(embryos: pd.DataFrame, factor: "pd.Series[float]") -> float | None:
    """The factor's slope on the log rate within treatments, so that a drug is no artefact."""
    both = pd.DataFrame({"x": factor, "y": np.log(embryos["heart_rate_bpm"])})
    keys = [embryos[name] for name in ("background", "group", "line", "compound", "dose")]
    groups = both.groupby(keys, dropna=False)
    x, y = (both - groups.transform("mean")).to_numpy().T
    freedom = len(x) - groups.ngroups - 1
    if freedom < 5 or x @ x < 1e-9:
        return None
    slope = x @ y / (x @ x)
    error = np.sqrt(np.square(y - slope * x).sum() / freedom / (x @ x)) + 1e-12
    significant = 2 * special.stdtr(freedom, -abs(slope) / error) < _SIGNIFICANCE
    return float(np.expm1(slope)) if significant and abs(slope) > _LEAST_EFFECT else None
