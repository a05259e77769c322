"""An experiment as tidy tables: a row for each heart, and one for each embryo in each loop."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from stavos.experiments.placing import Placed, place_wells
from stavos.experiments.plate import (
    BACKGROUNDS,
    FINDINGS,
    METRICS,
    OPTIONAL_METRICS,
    ZERO_IN_ARREST,
    Design,
    Plate,
)
from stavos.results import Flag, Status, Summary

NO_LOOP = -1
#: With no control named, a group of one of these names is the control.
USUAL_CONTROLS = (
    *("wt", "wild type", "wildtype", "wild-type", "wild_type", "+/+", "sibling", "siblings"),
    *("control", "controls", "ctrl", "vehicle", "dmso", "untreated", "uninjected"),
)
#: What tells one row of groups.csv from another, apart from the metric.
GROUP = ["loop", "background", "group"]


@dataclass(frozen=True)
class Experiment:
    plate: Plate
    #: The plate's own, or what its folders and its map plainly mean.
    design: Design
    #: For each of the plate's rows.
    placed: list[Placed]
    #: A row for each of those: plate, well, heart and loop, its group, and what was measured.
    hearts: pd.DataFrame
    #: A row for each embryo in each loop, without what is excluded. Positions and hearts are
    #: averaged, and findings are 0 or 1.
    embryos: pd.DataFrame
    #: Those that are compared, without the findings.
    metrics: list[str]
    #: The columns that name the groups and their backgrounds, for each row of `hearts`.
    levels: pd.DataFrame

    @property
    def loops(self) -> list[int]:
        return sorted(self.hearts["loop"].unique().tolist())

    @property
    def grouped_by(self) -> str:
        return ", ".join(self.design.by or ["compound", "dose", *self.levels])

    @property
    def shown_metrics(self) -> list[str]:
        """Those that were measured, with volumes in nl if every one is known so."""
        counts = self.hearts[self.metrics].gt(0).sum()
        physical = counts.get("edv_nl", 0) == counts["edv_px3"]
        hidden = ("edv_px3", "sv_px3") if physical else ("edv_nl", "sv_nl")
        return [one for one in self.metrics if counts[one] and one not in hidden]


def placed_wells(plate: Plate) -> tuple[Design, list[Placed]]:
    design = _meant(plate)
    return design, place_wells(plate.wells, plate.plate_map, "folder" in design.by)


def experiment_of(plate: Plate) -> Experiment:
    design, placed = placed_wells(plate)
    columns = _map_columns(plate, placed)
    places = [one.place for one in plate.wells]
    hearts = pd.DataFrame(
        {
            "plate": [one.plate for one in placed],
            "well": [one.well for one in places],
            "heart": [one.heart for one in plate.wells],
            "loop": np.array([NO_LOOP if one.loop is None else one.loop for one in places], int),
            "embryo": [one.embryo for one in placed],
            "order": np.array([one.order for one in places], float),
            "excluded": np.array([bool(one.excluded) for one in placed], bool),
            "compound": columns["compound"],
            "dose": np.array([one.treatment and one.treatment.dose for one in placed], float),
            "role": columns["role"],
        }
    )
    levels, groups = _groups(plate, design, hearts, columns)
    values = pd.DataFrame(
        [_values(one.summary) for one in plate.wells], columns=[*METRICS, *FINDINGS], dtype=float
    )
    metrics = [one for one in METRICS if one not in OPTIONAL_METRICS or values[one].gt(0).any()]
    # A zero stands for an arrest only where a beating heart would have had a value.
    for metric in ZERO_IN_ARREST[1:]:
        values[metric] = values[metric].where(np.full(len(values), values[metric].gt(0).any()))
    hearts = pd.concat([hearts, groups, values], axis=1)
    return Experiment(plate, design, placed, hearts, _embryos(hearts), metrics, levels)


def withholds(embryos: pd.DataFrame, groups: Any, metric: str) -> "pd.Series[bool]":
    """For each group: whether many of its beating hearts lack this metric."""
    beating = embryos["arrest"].eq(0)
    lacking = (
        (beating & embryos[metric].isna() & bool(embryos[metric].gt(0).any())).groupby(groups).sum()
    )
    return pd.Series(is_many(lacking, beating.groupby(groups).sum()))


def is_many(lacking: Any, beating: Any) -> Any:
    return (lacking >= 2) & (lacking >= beating / 4)


def _values(summary: Summary) -> dict[str, float | None]:
    if summary.status is Status.NO_BEAT:
        return {**dict.fromkeys(ZERO_IN_ARREST, 0.0), "arrest": 1.0}
    if summary.status is not Status.BEATING:
        return {}
    found = {
        "arrest": 0,
        "pause": Flag.PAUSE in summary.flags,
        "block": Flag.AV_BLOCK in summary.flags,
    }
    return {name: getattr(summary, name) for name in METRICS} | {
        name: float(one) for name, one in found.items()
    }


def _embryos(hearts: pd.DataFrame) -> pd.DataFrame:
    kept = hearts[~hearts["excluded"]]
    # A view that misses the heart does not make a beating embryo half arrested.
    beats = kept["arrest"].eq(0).groupby([kept["embryo"], kept["loop"]]).transform("any")
    each = kept[kept["arrest"].eq(0) | ~beats].groupby(["embryo", "loop"], sort=False)
    others = [one for one in hearts if one not in (*METRICS, *FINDINGS, "embryo", "loop", "heart")]
    parts = each[others].first(), each[list(METRICS)].mean(), each[list(FINDINGS)].max()
    return pd.concat(parts, axis=1).reset_index()


def _map_columns(plate: Plate, placed: Sequence[Placed]) -> dict[str, list[str]]:
    """All that `--by` can name, as text with one spelling for each value."""
    rows, unit = [one.treatment for one in placed], plate.plate_map.dose_unit
    columns = {
        name.lower(): [one.extras[index] if one else "" for one in rows]
        for index, name in enumerate(plate.plate_map.extra_columns)
    }
    columns = {"folder": [one.folder for one in placed]} | columns
    columns |= {
        "plate": [one.plate for one in placed],
        "compound": [one.compound if one else "" for one in rows],
        "dose": [
            f"{one.dose:.12g} {unit}".strip() if one and one.dose is not None else ""
            for one in rows
        ],
        "role": [one.role if one else "" for one in rows],
    }
    for cells in columns.values():
        spellings = dict[str, str]()
        cells[:] = [spellings.setdefault(cell.casefold(), cell) for cell in cells]
    return columns


def _meant(plate: Plate) -> Design:
    """Without --by: by the column that holds the control, or by folder if there is no map."""
    design, rows = plate.design, plate.plate_map.treatments
    wanted = (design.control.casefold(),) if design.control else USUAL_CONTROLS
    has_vehicle = any(
        one.compound.casefold() in wanted if design.control else one.role == "vehicle"
        for one in rows
    )
    if design.by or has_vehicle or (not design.control and any(one.compound for one in rows)):
        return design
    for index, name in enumerate(plate.plate_map.extra_columns):
        values = {one.extras[index].casefold() for one in rows}
        if len(values) > 1 and values & set(wanted):
            return replace(design, by=(name.lower(),))
    if rows and not design.control:
        return design
    placed = place_wells(plate.wells, plate.plate_map, by_folder=True)
    sizes = Counter(folder.casefold() for folder, _ in {(one.folder, one.embryo) for one in placed})
    loose = not any(one.place.well for one in plate.wells) and max(sizes.values(), default=0) > 1
    return (
        replace(design, by=("folder",))
        if len(sizes) > 1 and (loose or sizes.keys() & set(wanted))
        else design
    )


def _groups(
    plate: Plate, design: Design, hearts: pd.DataFrame, columns: dict[str, list[str]]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The columns that name the groups, and the part that each heart has in the design.

    A heart that is in no group has no name for it.
    """
    table = pd.DataFrame(columns, index=hearts.index, dtype=str)

    def joined(names: Sequence[str], between: str = ", ") -> "pd.Series[str]":
        cells = zip(*(columns[name] for name in names), [""] * len(table), strict=True)
        return pd.Series([between.join(filter(None, row)) for row in cells], table.index, str)

    def varied(names: Sequence[str]) -> list[str]:
        return [
            one for one in names if one in table and table[one][table["role"] != ""].nunique() > 1
        ]

    control = design.control.casefold()
    is_vehicle = table["role"].eq("vehicle")
    if control and table["compound"].str.casefold().eq(control).any():
        is_vehicle = table["compound"].str.casefold().eq(control) & ~hearts["dose"].gt(0)
        is_vehicle = (
            is_vehicle if is_vehicle.any() else table["compound"].str.casefold().eq(control)
        )
    lines = [one for one in design.by if one not in ("compound", "dose", "role", "plate")]
    lines = list(dict.fromkeys([*varied(BACKGROUNDS), *lines]))
    if not design.by:
        group, is_control, names, strata = (
            joined(["compound", "dose"], " "),
            is_vehicle,
            lines,
            lines,
        )
        group = group.where(group != "", table["role"])
        roles = table["role"].groupby(group).transform("nunique")
        group = group.where(roles == 1, group + " (" + table["role"] + ")")
    else:
        names, (is_control, factor) = (
            list(design.by),
            _controls(design, table, joined(design.by), is_vehicle),
        )
        strata = [one for one in names if factor and one not in (*factor, "dose")]
        group = joined([one for one in names if one not in strata])
    groups = {
        "group": group,
        "background": joined(strata),
        "is_control": is_control & (group != ""),
        # Dose-response curves go by these, whatever the groups are.
        "line": joined(lines),
        "is_vehicle": is_vehicle,
    }
    return table[names], pd.DataFrame(groups)


def _controls(
    design: Design, table: pd.DataFrame, whole: "pd.Series[str]", is_vehicle: "pd.Series[bool]"
) -> tuple["pd.Series[bool]", list[str]]:
    """Which rows are controls, and the columns that say so. The others are then compared within."""
    wanted = [design.control.casefold()] if design.control else list(USUAL_CONTROLS)
    treatments = [one for one in design.by if one in ("compound", "role", "dose")]
    if treatments and not design.control and is_vehicle.any():
        return is_vehicle, treatments
    for name in design.by:
        cells = table[name].str.casefold()
        bare = cells.str.split().str[0] if name == "dose" else cells
        if (found := cells.isin(wanted) | bare.isin(wanted)).any():
            return found, [name]
    plain = [one.replace(", ", ",") for one in wanted]
    return whole.str.casefold().str.replace(", ", ",").isin(plain), []
