"""A screen's statistics: each group against the control of the same plate and time point."""

from collections.abc import Iterator
from dataclasses import fields
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from stavos.arrays import Array, Floats
from stavos.experiments.artefacts import artefact_warnings
from stavos.experiments.curves import fit_curves
from stavos.experiments.describing import design_faults, design_warnings, withheld_warnings
from stavos.experiments.normalising import Normalised, change_percent, normalise
from stavos.experiments.plate import (
    FALSE_DISCOVERY_RATE,
    FINDINGS,
    NO_EFFECT,
    Q10_REFERENCE_C,
    ZERO_IN_ARREST,
    Group,
    Plate,
    Score,
    Statistics,
)
from stavos.experiments.significance import (
    LEAST_CONTROLS,
    TIED,
    block_sums,
    compare_means,
    compare_shares,
)
from stavos.experiments.tidy import GROUP, NO_LOOP, Experiment, experiment_of, withholds
from stavos.results import Summary

_REFERENCE = ["loop", "reference"]
_UNTESTED = pd.DataFrame({"p_value": [], "test": []})
#: Of one metric, with a value for each group.
Columns = dict[str, Array]


def compare_wells(plate: Plate) -> Statistics:
    experiment = experiment_of(plate)
    normalised, hearts = normalise(experiment)
    warnings = [
        *design_faults(experiment),
        *design_warnings(experiment, normalised),
        *withheld_warnings(experiment),
        *artefact_warnings(experiment),
    ]
    return Statistics(
        tuple(_scores(experiment, normalised, hearts)),
        tuple(_groups(experiment, normalised)),
        tuple(fit_curves(experiment)),
        tuple(warnings),
    )


def _listed(values: Array) -> list[Any]:
    """As Python's own values, with None for what is missing."""
    return [one if one == one else None for one in values.tolist()]


def _of_reference(rows: pd.DataFrame, by_reference: pd.DataFrame) -> pd.DataFrame:
    found = rows[_REFERENCE].merge(by_reference.reset_index(), "left", _REFERENCE)
    return found.set_index(rows.index)


def _spreads(normalised: Normalised, metrics: list[str], rows: pd.DataFrame) -> list[pd.DataFrame]:
    """For each row, of its beating controls on all plates: 1.4826 MAD, and the SD."""
    living = normalised.beating_controls
    keys = [living[name] for name in _REFERENCE]
    each = living[metrics].groupby(keys)
    robust = (living[metrics] - 100).abs().groupby(keys).median() / stats.norm.ppf(0.75)
    known = (
        one.where((one > TIED) & (each.count() >= LEAST_CONTROLS)) for one in (robust, each.std())
    )
    return [_of_reference(rows, one) for one in known]


def _q10_corrected(summary: Summary, q10: float | None) -> float | None:
    if q10 is None or summary.heart_rate_bpm is None or summary.temperature_c is None:
        return None
    return float(summary.heart_rate_bpm * q10 ** ((Q10_REFERENCE_C - summary.temperature_c) / 10))


def _scores(
    experiment: Experiment, normalised: Normalised, hearts: pd.DataFrame
) -> Iterator[Score]:
    metrics, plate = experiment.metrics, experiment.plate
    raw = experiment.hearts.loc[hearts.index]
    changes = change_percent(experiment, raw)
    robust, _ = _spreads(normalised, metrics, hearts)
    for metric in metrics:
        known, percent = raw[metric].notna().to_numpy(), hearts[metric].to_numpy()
        columns = percent, (percent - 100) / robust[metric].to_numpy(), changes[metric].to_numpy()
        for index, *row in zip(
            raw.index[known], *(_listed(one[known]) for one in columns), strict=True
        ):
            one = plate.wells[index]
            corrected = (
                _q10_corrected(one.summary, plate.q10) if metric == "heart_rate_bpm" else None
            )
            yield Score(one.place.name, metric, row[0], row[1], row[2], corrected, one.heart)


def _groups(experiment: Experiment, normalised: Normalised) -> Iterator[Group]:
    """In order: loops, backgrounds, the control, then compounds by dose; each with every metric."""
    embryos = normalised.embryos.assign(treated=~normalised.embryos["is_control"])
    if embryos.empty:
        return
    by_name = ["group"] * bool(
        {"compound", "dose"}.isdisjoint(experiment.design.by) and experiment.design.by
    )
    embryos = embryos.sort_values(
        ["loop", "background", "treated", *by_name, "compound", "dose", "group"]
    )
    embryos["number"] = embryos.groupby(GROUP, sort=False).ngroup()
    raw = experiment.embryos.loc[embryos.index]
    each = embryos.groupby("number")
    table = each[[*GROUP, "reference", "is_control", "compound", "dose", "role"]].first()
    for name, blank in (("compound", ""), ("dose", np.nan), ("role", "")):
        table[name] = table[name].where(each[name].nunique(dropna=False) == 1, blank)
    table = table.assign(
        well_count=each.size(),
        embryo_count=each["arrest"].count(),
        plate_count=each["plate"].nunique(),
        **{f"{name}_share": each[name].mean() for name in FINDINGS},
    )
    metrics, controls = experiment.metrics, normalised.controls
    living = normalised.beating_controls
    values = raw[metrics].join(embryos[list(FINDINGS)]).groupby(embryos["number"])
    changes = change_percent(experiment, raw)
    robust, control_sd = (one[metrics] for one in _spreads(normalised, metrics, table))
    control_mean = _of_reference(table, living.groupby(_REFERENCE)[metrics].mean())[metrics]
    percent, sd = each[metrics].mean(), each[metrics].std()
    step = (percent - control_mean).where(each["tested"].first() & ~table["is_control"], axis=0)
    z_prime = 1 - 3 * (sd + control_sd) / step.abs().where(step != 0)
    by_metric = {
        "measured_count": values.count(),
        "mean": values.mean(),
        "sd": values.std(),
        "change_percent": changes.groupby(embryos["number"]).mean(),
        "percent_of_vehicle": percent,
        "robust_z": (percent - 100) / robust,
        "ssmd": step / (sd.fillna(control_sd) ** 2 + control_sd**2) ** 0.5,
        "z_prime": z_prime.where(table["role"] == "positive", axis=0),
    }
    shares = block_sums(embryos, controls, list(FINDINGS))
    means = block_sums(embryos[embryos["arrest"] == 0], living, metrics)
    tests = {name: compare_shares(one) for name, one in shares.items()}
    tests |= {name: compare_means(one) for name, one in means.items()}
    table["loop"] = table["loop"].astype(object).where(table["loop"] != NO_LOOP)
    shared, tables = {name: table[name].to_numpy() for name in table.columns}, []
    for name in (*metrics, *FINDINGS):
        own = {key: one[name].to_numpy() for key, one in by_metric.items() if name in one}
        found = tests.get(name, _UNTESTED).reindex(table.index)
        own |= shared | {key: found[key].to_numpy() for key in found.columns}
        if name in ZERO_IN_ARREST and "arrest" in tests:
            own |= _with_arrests(own, tests["arrest"]["p_value"].reindex(table.index).to_numpy())
        biased = name in means and withholds(raw, embryos["number"], name).to_numpy()
        own |= _with_hits(own, biased) | {"metric": np.full(len(table), name, object)}
        columns = (
            _listed(own.get(field.name, np.full(len(table), np.nan))) for field in fields(Group)
        )
        tables.append([Group(*row) for row in zip(*columns, strict=True)])
    yield from chain.from_iterable(zip(*tables, strict=True))


def _with_arrests(groups: Columns, deaths: Floats) -> Columns:
    """An embryo that died by chance is no effect on its group's rate. Half of a group may be."""
    own = groups["p_value"]
    telling = (
        (groups["arrest_share"] >= 0.5)
        & (groups["measured_count"] > 0)
        & (deaths < np.nan_to_num(own, nan=2))
    )
    return {
        "p_value": np.where(telling, deaths, own),
        "test": np.where(telling, "arrests", groups["test"]),
    }


def _with_hits(groups: Columns, biased: Array | bool) -> Columns:
    """Benjamini and Hochberg's procedure, over the groups and time points of one metric."""
    tested, q = np.isfinite(groups["p_value"]), groups["p_value"].copy()
    q[tested] = stats.false_discovery_control(q[tested])
    missed, stopped = q > FALSE_DISCOVERY_RATE, groups["arrest_share"]
    possible = groups.get("possible", np.nan * q)
    notes = {
        "Every heart stopped, but so few may die by chance.": stopped == 1,
        f"No effect of {100 * NO_EFFECT:.0f} % or more.": (possible < 100 * NO_EFFECT)
        & (stopped < 0.5),
        "Too few embryos to tell.": np.isfinite(possible),
    }
    note = np.select([missed & one for one in notes.values()], list(notes), "")
    bias = np.where(
        biased, " Many beating hearts have no value, so the rest are a biased sample.", ""
    )
    return {
        "q_value": q,
        "hit": np.where(tested, (~missed).astype(object), np.nan),
        "test": np.where(tested, groups["test"], ""),
        "note": np.strings.strip(np.strings.add(note, bias)),
    }
