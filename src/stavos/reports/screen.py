"""A screen's tables and report."""

from dataclasses import fields
from typing import Any
from urllib.parse import quote

import numpy as np
from markupsafe import Markup

from stavos.experiments.logistic import logistic
from stavos.experiments.plate import (
    FINDINGS,
    METRICS,
    ROWS,
    DoseResponse,
    Group,
    Plate,
    Statistics,
    Treatment,
    plate_shape,
    well_cell,
)
from stavos.reports import pages
from stavos.reports.charts import Chart
from stavos.reports.drawing import BLUE, INK, VERMILION, padded_range
from stavos.reports.tables import records, table
from stavos.results import Summary
from stavos.settings import File
from stavos.storage.results import heart_folder

_LABELS = METRICS | FINDINGS


def render_screen(plate: Plate, statistics: Statistics) -> list[File]:
    treatments = {one.well: one for one in plate.plate_map.treatments}
    wells = [
        {
            "name": one.place.name + f" heart {one.heart}" * ((one.summary.heart_count or 0) > 1),
            "link": f"{quote(one.place.name)}/{heart_folder(one.heart or 1)}report.html",
            "cell": well_cell(one.place.well) if one.place.well else None,
            "loop": one.place.loop,
            "treatment": _treatment_text(treatments.get(one.place.well), plate.plate_map.dose_unit),
            "status": one.summary.status,
            "reason": one.summary.reason,
            "flags": one.summary.flags,
            "values": {metric: getattr(one.summary, metric) for metric in METRICS},
        }
        for one in plate.wells
    ]
    several_loops = len({one.place.loop for one in plate.wells}) > 1
    rows, columns = plate_shape([one.place.well for one in plate.wells if one.place.well])
    compared = [group for group in statistics.groups if group.p_value is not None]
    page = pages.report(
        "screen.html",
        name=plate.name,
        wells=wells,
        layout={"rows": ROWS[:rows], "columns": columns, "metrics": list(METRICS.items())},
        warnings=statistics.warnings,
        groups=sorted(compared, key=lambda group: (group.q_value, group.p_value)),
        controls=[group for group in statistics.groups if group.z_prime is not None],
        curves=[
            (curve, _curve_chart(curve, plate.plate_map.dose_unit))
            for curve in statistics.curves
            if curve.doses and (curve.ec50 or curve.metric == "heart_rate_bpm")
        ],
        labels=_LABELS,
        dose_unit=plate.plate_map.dose_unit,
        several_loops=several_loops,
    )
    return [
        _wells_table(plate, statistics, treatments),
        records("groups.csv", Group, statistics.groups),
        records("dose_response.csv", DoseResponse, statistics.curves, ("doses", "responses")),
        page,
    ]


def _treatment_text(treatment: Treatment | None, unit: str) -> str:
    if treatment is None:
        return ""
    dose = "" if treatment.dose is None else f" {treatment.dose:g} {unit}".rstrip()
    return f"{treatment.compound}{dose} ({treatment.role})".strip()


def _wells_table(plate: Plate, statistics: Statistics, treatments: dict[str, Treatment]) -> File:
    scores = {(score.name, score.heart, score.metric): score for score in statistics.scores}
    scored = [
        (metric, kind)
        for metric in METRICS
        for kind in ("q10_corrected", "percent_of_vehicle", "robust_z", "change_percent")
        if any(one.metric == metric and getattr(one, kind) is not None for one in scores.values())
    ]
    ours = ["well", "source", "folder", "position", "loop", "guide", "heart"]
    ours += [field.name for field in fields(Summary)] + ["compound", "dose", "role", "excluded"]
    computed = [f"{metric}_{kind}" for metric, kind in scored]
    extras = [
        f"map_{name}" if name in ours + computed else name for name in plate.plate_map.extra_columns
    ]
    rows: list[list[Any]] = []
    for one in plate.wells:
        place = one.place
        treatment = treatments.get(place.well, Treatment("", role="", extras=("",) * len(extras)))
        rows.append(
            [place.well, one.source, place.name, place.position, place.loop, one.guide, one.heart]
        )
        rows[-1] += [
            *vars(one.summary).values(),
            treatment.compound,
            treatment.dose,
            treatment.role,
            plate.plate_map.excluded(treatment),
        ]
        rows[-1] += treatment.extras
        rows[-1] += [
            getattr(scores.get((place.name, one.heart, metric)), kind, None)
            for metric, kind in scored
        ]
    return table("wells.csv", ours + extras + computed, rows)


def _curve_chart(curve: DoseResponse, unit: str) -> Markup:
    doses = np.array(curve.doses)
    low, high = np.log10([doses[doses > 0].min(), doses.max()])
    zero = low - max(0.5, 0.2 * (high - low))  # where a log axis shows the vehicle
    places = np.log10(np.where(doses > 0, doses, 10**zero))
    tested = np.unique(doses[doses > 0])
    x_ticks = {float(np.log10(dose)): f"{dose:.3g}" for dose in tested[:: -(-len(tested) // 6)]}
    chart = Chart(
        400,
        270,
        (zero - 0.15, high + 0.15),
        padded_range(np.array(curve.responses)),
        f"Dose ({unit})" if unit else "Dose",
        _LABELS[curve.metric],
        x_ticks | ({zero: "0"} if (doses == 0).any() else {}),
    )
    if curve.ec50 and curve.ec50_low and curve.ec50_high:
        assert curve.hill and curve.baseline is not None and curve.plateau is not None
        chart.band(np.log10(curve.ec50_low), np.log10(curve.ec50_high), INK)
        line = np.linspace(zero, high, 80)
        fitted = logistic(10**line, curve.baseline, curve.plateau, np.log(curve.ec50), curve.hill)
        chart.line(np.column_stack([line, fitted]), VERMILION)
    chart.dots(np.column_stack([places, curve.responses]), BLUE)
    return chart.svg()
