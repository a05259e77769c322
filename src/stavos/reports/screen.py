"""Every file of a screen but its beats: tables, figures, methods and the report."""

from collections import defaultdict
from typing import Any
from urllib.parse import quote

from markupsafe import Markup

from stavos.experiments.describing import describe_design, group_name
from stavos.experiments.plate import (
    FINDINGS,
    METRICS,
    ROWS,
    DoseResponse,
    Plate,
    Statistics,
    plate_shape,
    well_cell,
)
from stavos.experiments.saved import plate_file
from stavos.experiments.tidy import GROUP, Experiment, experiment_of
from stavos.reports import pages
from stavos.reports.charts import Chart
from stavos.reports.curve_axis import CurveAxis, foremost_curves
from stavos.reports.drawing import BLUE, INK, VERMILION, padded_range
from stavos.reports.methods import methods
from stavos.reports.screen_tables import GroupKey, key_of, screen_tables
from stavos.results import Status
from stavos.settings import File
from stavos.storage.results import heart_folder

_LABELS = METRICS | FINDINGS
#: The page lists so many comparisons, so many wells of each, and so many curves.
_COMPARISONS, _NAMED, _CURVES = 1000, 8, 60


def render_screen(plate: Plate, statistics: Statistics) -> list[File]:
    experiment, drawn = experiment_of(plate), []
    if statistics.groups:
        from stavos.reports.figures import figures  # Matplotlib is slow to import

        drawn = figures(experiment, statistics)
    return [
        *screen_tables(experiment, statistics),
        *drawn,
        methods(experiment, statistics),
        plate_file(plate),
        _page(experiment, statistics, [one.name for one in drawn if one.name.endswith(".svg")]),
    ]


def _page(experiment: Experiment, statistics: Statistics, figures: list[str]) -> File:
    plate, metrics = experiment.plate, experiment.shown_metrics or ["heart_rate_bpm"]
    shown = [one for one in statistics.groups if one.metric in metrics or one.metric in FINDINGS]
    hits, members = defaultdict[GroupKey, list[str]](list), defaultdict[GroupKey, list[str]](list)
    for group in shown:
        if group.hit:
            hits[key_of(group)].append(group.metric)
    wells: list[dict[str, Any]] = []
    keys = experiment.hearts[[*GROUP, "is_control"]].to_numpy().tolist()
    for one, at, (loop, background, name, is_control) in zip(
        plate.wells, experiment.placed, keys, strict=True
    ):
        title = one.place.name + f" heart {one.heart}" * ((one.summary.heart_count or 0) > 1)
        counts = not at.excluded and one.summary.status in (Status.BEATING, Status.NO_BEAT)
        members[loop, background, name] += [title] if counts else []
        wells.append(
            {
                "name": title,
                "link": f"{quote(one.place.name)}/{heart_folder(one.heart or 1)}report.html",
                "cell": well_cell(one.place.well) if one.place.well else None,
                "plate": at.plate,
                "loop": one.place.loop,
                "treatment": group_name(background, name),
                "control": is_control,
                "hits": hits.get((loop, background, name), []) if counts else [],
                "excluded": at.excluded,
                "reviewed": one.reviewed,
                "status": one.summary.status,
                "reason": one.summary.reason,
                "flags": one.summary.flags,
                "values": [
                    None
                    if (value := getattr(one.summary, metric)) is None
                    else float(f"{value:.4g}")
                    for metric in metrics
                ],
            }
        )
    rows, columns = plate_shape(list({one.place.well for one in plate.wells if one.place.well}))
    compared = sorted(
        (one for one in shown if one.p_value is not None),
        key=lambda one: (one.q_value, one.p_value),
    )
    curves = [one for one in statistics.curves if one.metric in (*metrics, "arrest")]
    return pages.report(
        "screen.html",
        name=plate.name,
        wells=wells,
        layout={
            "rows": ROWS[:rows],
            "columns": columns,
            "metrics": [(one, METRICS[one]) for one in metrics],
        },
        design=list(describe_design(experiment)),
        warnings=statistics.warnings,
        compared=compared,
        groups=[
            (one, members[key_of(one)][:_NAMED], len(members[key_of(one)]))
            for one in compared[:_COMPARISONS]
        ],
        controls=[one for one in shown if one.z_prime is not None][:_CURVES],
        curves=[
            (one, _curve_chart(one, plate.plate_map.dose_unit))
            for one in foremost_curves(curves, _CURVES)
        ],
        figures=figures,
        labels=_LABELS,
        dose_unit=plate.plate_map.dose_unit,
        several_loops=len(experiment.loops) > 1,
    )


def _curve_chart(curve: DoseResponse, unit: str) -> Markup:
    axis, dose = CurveAxis(curve), f"Dose ({unit})" if unit else "Dose"
    chart = Chart(
        190, axis.range, padded_range(axis.points[:, 1]), dose, _LABELS[curve.metric], axis.ticks
    )
    if curve.ec50:
        chart.band(*axis.interval, INK)
        chart.line(axis.line, VERMILION)
    chart.dots(axis.points, BLUE)
    return chart.svg()
