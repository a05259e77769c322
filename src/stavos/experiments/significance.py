"""Tests of many groups against their controls at once, each with the plate as a block."""

from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from stavos.experiments.normalising import BLOCK
from stavos.experiments.plate import NO_EFFECT_CONFIDENCE

LEAST_CONTROLS = 3
WELCH, BLOCKED, CONTROLS_SPREAD, EXACT = "Welch", "blocked", "control's spread", "exact"
#: Values in percent of the control that differ by less than this are tied.
TIED = 1e-7


def block_sums(
    embryos: pd.DataFrame, controls: pd.DataFrame, names: list[str]
) -> dict[str, pd.DataFrame]:
    """For each of those columns that has any, a row for each group in each block.

    Rows have the group's `number`, its n, mean and sum of squares, and those of its controls.
    """
    own = embryos.loc[embryos["tested"] & ~embryos["is_control"], ["number", *BLOCK, *names]]
    groups, theirs = own.groupby(["number", *BLOCK]), controls[[*BLOCK, *names]].groupby(BLOCK)
    keys: Any = groups.size().index
    at = (
        theirs.size().index.get_indexer(keys.droplevel("number"))
        if len(controls)
        else np.full(len(keys), -1)
    )
    columns: dict[str, Any] = {}
    for end, each, rows in (("", groups, np.arange(len(keys))), ("_c", theirs, at)):
        # The last row stands for a block that has no controls.
        n, mean, variance = (
            np.vstack([one.fillna(0), np.zeros(len(names))])[rows]
            for one in (each.count(), each.mean(), each.var())
        )
        columns |= {f"n{end}": n.astype(int), f"mean{end}": mean, f"ss{end}": variance * (n - 1)}
    both, numbers = (columns["n"] > 0) & (columns["n_c"] > 0), keys.get_level_values("number")
    return {
        name: pd.DataFrame(
            {"number": numbers[known]} | {key: one[known, index] for key, one in columns.items()}
        )
        for index, (name, known) in enumerate(zip(names, both.T, strict=True))
        if known.any()
    }


def compare_means(cells: pd.DataFrame) -> pd.DataFrame:
    """By `number`, for each group that can be tested."""
    n, n_c, step = cells["n"], cells["n_c"], cells["mean"] - cells["mean_c"]
    w = n * n_c / (n + n_c)
    terms: dict[str, Any] = {
        "blocks": 1,
        "w": w,
        "wd": w * step,
        "wdd": w * step**2,
        "a": w**2 / n,
        "b": w**2 / n_c,
    }
    sums = cells[["number", "n", "n_c", "ss", "ss_c"]].assign(**terms).groupby("number").sum()
    n, n_c, blocks, w = sums["n"], sums["n_c"], sums["blocks"], sums["w"]
    effect = sums["wd"] / w
    variance, variance_c = sums["ss"] / (n - blocks), sums["ss_c"] / (n_c - blocks)
    own, theirs = variance * sums["a"] / w**2, variance_c * sums["b"] / w**2
    residual = (sums["ss"] + sums["ss_c"] + sums["wdd"] - w * effect**2) / (n + n_c - blocks - 1)

    balanced = (n >= LEAST_CONTROLS) & (n <= 2 * n_c) & (n_c <= 2 * n)
    cases = [balanced & (blocks == 1), balanced]
    # A few embryos may happen to agree, so they are never taken to vary less than many controls.
    # That also lets a single well be tested.
    cautious = np.fmax(variance, variance_c) * sums["a"] / w**2 + theirs
    error = np.sqrt(np.select(cases, [own + theirs, residual.clip(lower=0) / w], cautious))
    satterthwaite = (own + theirs) ** 2 / (own**2 / (n - 1) + theirs**2 / (n_c - 1))
    freedom = np.select(cases, [satterthwaite, n + n_c - blocks - 1], n_c - blocks)
    varies = np.select(cases[:1], [variance_c], np.where(balanced, residual, variance_c)) > TIED**2
    found = pd.DataFrame(
        {
            "effect_percent": effect,
            "error": error,
            "freedom": freedom,
            "test": np.select(cases, [WELCH, BLOCKED], CONTROLS_SPREAD),
        }
    )[(n_c >= LEAST_CONTROLS) & varies & (freedom >= 2)]
    effect, spread = found["effect_percent"], found["error"]
    # There are few different degrees of freedom, and a quantile is slow.
    kinds, which = np.unique(found["freedom"], return_inverse=True)
    usual, strict = (
        np.take(stats.t.ppf((1 + one) / 2, kinds), which) for one in (0.95, NO_EFFECT_CONFIDENCE)
    )
    return found.assign(
        p_value=2 * stats.t.sf(np.abs(effect) / spread, found["freedom"]),
        effect_low_percent=effect - usual * spread,
        effect_high_percent=effect + usual * spread,
        possible=np.abs(effect) + strict * spread,
    )


def compare_shares(cells: pd.DataFrame) -> pd.DataFrame:
    """One-sided: Fisher's exact test, or with several plates the exact Mantel-Haenszel test."""
    cells["k"], cells["k_c"] = (
        (cells[f"mean{end}"] * cells[f"n{end}"]).round().astype(int) for end in ("", "_c")
    )
    sums = cells.groupby("number")[["k", "n_c"]].sum()
    found = pd.DataFrame({"p_value": 1.0, "test": EXACT}, sums.index[sums["n_c"] >= LEAST_CONTROLS])
    tables, known = dict[int, list[tuple[int, ...]]](), dict[tuple[tuple[int, ...], ...], float]()
    shown = cells[cells["number"].isin(found.index.intersection(sums.index[sums["k"] > 0]))]
    for number, *table in shown[["number", "k", "n", "k_c", "n_c"]].to_numpy().tolist():
        tables.setdefault(number, []).append(tuple(table))
    for each in map(tuple, tables.values()):
        if each not in known:
            chances = (
                stats.hypergeom.pmf(np.arange(n + 1), n + n_c, k + k_c, n)
                for k, n, k_c, n_c in each
            )
            known[each] = min(
                1.0, float(reduce(np.convolve, chances)[sum(one[0] for one in each) :].sum())
            )
    found.loc[list(tables), "p_value"] = [known[tuple(each)] for each in tables.values()]
    return found
