"""Each embryo's values against its own baseline, and against the controls of its own plate."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from stavos.experiments.plate import FINDINGS
from stavos.experiments.tidy import Experiment

#: The `reference` of a background that has no controls of its own, and is compared with all.
EVERY_BACKGROUND = "\n"
#: What an embryo shares with the controls that it is compared with.
BLOCK = ["loop", "reference", "stratum"]


@dataclass(frozen=True)
class Normalised:
    #: The embryos that are in a group, with `reference`, `stratum` and `tested`. Each metric is in
    #: percent of the median of the block's beating controls.
    embryos: pd.DataFrame
    #: The controls of each block, in the same terms.
    controls: pd.DataFrame
    #: Whether no plate holds both a control and another group, so that plates cannot be blocks.
    nested: bool

    @cached_property
    def beating_controls(self) -> pd.DataFrame:
        return self.controls[self.controls["arrest"] == 0]


def at_baseline(experiment: Experiment, rows: pd.DataFrame) -> pd.DataFrame:
    """For each row after its embryo's baseline loop, or else its first: the values then."""
    embryos, loop = (
        experiment.embryos[["embryo", "loop", *experiment.metrics]],
        experiment.design.baseline_loop,
    )
    firsts = (
        embryos.sort_values("loop").drop_duplicates("embryo")
        if loop is None
        else embryos[embryos["loop"] == loop]
    )
    before = firsts.set_index("embryo").reindex(rows["embryo"]).set_index(rows.index)
    values = before[experiment.metrics].astype(float)
    return values.where(values > 0).where(rows["loop"] > before["loop"], axis=0)


def change_percent(experiment: Experiment, rows: pd.DataFrame) -> pd.DataFrame:
    return 100 * (rows[experiment.metrics] / at_baseline(experiment, rows) - 1)


def paired(experiment: Experiment, rows: pd.DataFrame) -> pd.DataFrame:
    """With `tested`. After a baseline loop, each value is scaled as if its embryo had begun at
    the median.
    """
    loop, metrics = experiment.design.baseline_loop, experiment.metrics
    rows = rows.assign(tested=True if loop is None else rows["loop"] > loop)
    if loop is None:
        return rows
    before, later = at_baseline(experiment, rows), rows["tested"]
    usual = at_baseline(experiment, experiment.embryos).median()
    values = rows[metrics].mask(later, rows[metrics] / before * usual, axis=0)
    # An embryo that did not beat before the drug says nothing of the drug.
    findings = rows[list(FINDINGS)].mask(later & before["heart_rate_bpm"].isna(), axis=0)
    return pd.concat([rows.drop(columns=[*metrics, *FINDINGS]), values, findings], axis=1)


def normalise(experiment: Experiment) -> tuple[Normalised, pd.DataFrame]:
    """And the hearts, in the same terms."""
    embryos, metrics = experiment.embryos, experiment.metrics
    embryos = embryos[embryos["group"] != ""]
    kinds = embryos.groupby("plate")["is_control"].nunique()
    nested = bool(
        experiment.design.by and len(kinds) > 1 and kinds.max() == 1 and embryos["is_control"].any()
    )
    own = embryos.loc[embryos["is_control"], "background"].unique()

    def in_blocks(rows: pd.DataFrame) -> pd.DataFrame:
        reference = rows["background"].where(rows["background"].isin(own), EVERY_BACKGROUND)
        return paired(experiment, rows).assign(
            reference=reference, stratum="" if nested else rows["plate"]
        )

    embryos = in_blocks(embryos)
    controls = embryos[embryos["is_control"]]
    controls = pd.concat([controls, controls.assign(reference=EVERY_BACKGROUND)], ignore_index=True)
    medians = controls[controls["arrest"] == 0].groupby(BLOCK)[metrics].median()

    def in_percent(rows: pd.DataFrame) -> pd.DataFrame:
        centres = (
            rows[BLOCK].merge(medians.reset_index(), "left", BLOCK).set_index(rows.index)[metrics]
        )
        percent = 100 * rows[metrics] / centres.where(centres > 0)
        return rows.assign(**dict(percent.items()))  # type: ignore[arg-type]

    hearts = in_percent(in_blocks(experiment.hearts[~experiment.hearts["excluded"]]))
    return Normalised(in_percent(embryos), in_percent(controls), nested), hearts
