"""Figures for a paper, as SVG and PNG: dot plots, dose-response curves and time courses."""

import threading
import warnings
from collections.abc import Iterator, Sequence
from io import BytesIO
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from stavos.experiments.describing import group_name
from stavos.experiments.plate import FINDINGS, METRICS, DoseResponse, Group, Statistics
from stavos.experiments.tidy import GROUP, Experiment
from stavos.reports.charts import css
from stavos.reports.curve_axis import CurveAxis, foremost_curves
from stavos.reports.drawing import BLUE, GREEN, INK, ORANGE, PURPLE, SKY, VERMILION
from stavos.reports.screen_tables import key_of, measured_groups, rank_of
from stavos.settings import File

#: A figure shows at most so many groups, loops, curves or courses. The tables hold all.
_GROUPS, _LOOPS, _CURVES, _COURSES = 40, 4, 12, 12
_COLOURS = [css(one) for one in (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY)]
_CONTROL, _LABELS = "#777777", METRICS | FINDINGS
_STYLE: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "svg.fonttype": "none",  # so that the text can be edited
    "svg.hashsalt": "stavos",  # so that the same data give the same file
    "text.parse_math": False,
}
_FORMATS: dict[str, Any] = {
    "svg": {"metadata": {"Date": None}},
    "png": {"pil_kwargs": {"compress_level": 2}},
}
#: The style is the whole process's while it is in use.
_DRAWING = threading.Lock()


def figures(experiment: Experiment, statistics: Statistics) -> list[File]:
    files = []
    # The font lacks some scripts, which the SVG's text keeps all the same.
    with _DRAWING, matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):
        for name, figure in _drawn(experiment, statistics):
            for kind, options in _FORMATS.items():
                figure.savefig(content := BytesIO(), format=kind, dpi=200, **options)
                files.append(File(f"figures/{name}.{kind}", content.getvalue()))
    return files


def _drawn(experiment: Experiment, statistics: Statistics) -> Iterator[tuple[str, Figure]]:
    loops, unit = experiment.loops, experiment.plate.plate_map.dose_unit
    members = experiment.embryos.groupby(GROUP).indices
    for metric in experiment.shown_metrics:
        groups = measured_groups(statistics, metric)
        chosen = _chosen(groups, _GROUPS)
        rows = {
            key_of(one): experiment.embryos.iloc[members[key_of(one)]]
            for one in groups
            if key_of(one)[1:] in chosen
        }
        shown = [one for one in groups if key_of(one) in rows]
        if shown:
            more = len({key_of(one)[1:] for one in groups}) - len(chosen)
            yield f"dots_{metric}", _dots(shown, rows, chosen, more)
        if shown and len(loops) > 1:
            yield f"time_course_{metric}", _time_course(rows, _chosen(shown, _COURSES), shown)
    for metric in (*experiment.shown_metrics, "arrest"):
        curves = [one for one in statistics.curves if one.metric == metric]
        if curves := foremost_curves(curves, _CURVES):
            yield f"dose_response_{metric}", _curves(curves, unit, len(loops) > 1)


def _chosen(groups: Sequence[Group], most: int) -> list[tuple[str, str]]:
    """Backgrounds and names, in order: the controls, and those most sure to differ."""
    ranked = sorted(groups, key=rank_of)
    best = set(list(dict.fromkeys(key_of(one)[1:] for one in ranked))[:most])
    return [one for one in dict.fromkeys(key_of(one)[1:] for one in groups) if one in best]


def _panels(
    rows: int, columns: int, size: tuple[float, float], gaps: tuple[float, float], **shared: Any
) -> tuple[Figure, list[Axes]]:
    """`size` is a panel's, and `gaps` the room for labels to its left and below it, in inches."""
    (width, height), (left, below) = size, gaps
    whole = columns * (width + left) + 0.2, rows * (height + below + 0.45)
    figure = Figure(whole)
    margins = {
        "left": left / whole[0],
        "right": 1 - 0.2 / whole[0],
        "bottom": below / whole[1],
        "top": 1 - 0.45 / whole[1],
        "wspace": left / width,
        "hspace": (below + 0.45) / height,
    }
    return figure, list(
        figure.subplots(rows, columns, squeeze=False, gridspec_kw=margins, **shared).flat
    )


def _scatter(axes: Axes, points: Any, **style: Any) -> None:
    x, y = np.reshape(points, (-1, 2)).T
    axes.scatter(x, y, **style)


def _short(name: str, most: int) -> str:
    """Long names mostly differ at their ends."""
    return name if len(name) <= most else f"{name[: most // 3]}…{name[-2 * most // 3 :]}"


def _dots(
    groups: list[Group], rows: dict[Any, pd.DataFrame], names: list[tuple[str, str]], more: int
) -> Figure:
    loops, metric = sorted({key_of(one)[0] for one in groups})[-_LOOPS:], groups[0].metric
    labels = [_short(group_name(*one), 44) for one in names]
    size = max(3.2, 0.3 * len(names)), 2.4
    figure, panels = _panels(
        len(loops), 1, size, (0.95, 0.35 + 0.07 * max(map(len, labels))), sharey=True
    )
    for loop, axes in zip(loops, panels, strict=True):
        dots, stopped, colours = [], [], []
        for one in (one for one in groups if key_of(one)[0] == loop):
            x, own = names.index(key_of(one)[1:]), rows[key_of(one)].dropna(subset=metric)
            # Steps of the golden ratio spread the dots evenly, and the same way each time.
            across = x + 0.5 * ((0.618 * np.arange(len(own)) + 0.5) % 1 - 0.5)
            points, beating = np.column_stack([across, own[metric]]), own["arrest"].to_numpy() == 0
            dots += points[beating].tolist()
            stopped += points[~beating].tolist()
            colours += [_CONTROL if one.is_control else _COLOURS[bool(one.hit)]] * beating.sum()
            if beating.any():
                axes.plot(
                    [x - 0.33, x + 0.33], [points[beating, 1].mean()] * 2, color=css(INK), lw=1.2
                )
        _scatter(axes, dots, s=12, c=colours, alpha=0.75, linewidths=0)
        _scatter(axes, stopped, s=14, c=css(INK), marker="x", linewidths=0.8)
        axes.set_xticks(
            range(len(names)),
            labels,
            rotation=90 if len(names) > 3 or max(map(len, labels)) > 14 else 0,
        )
        key = "Bars: means. Orange: hits." + " Crosses: arrests." * bool(stopped)
        title = (
            f"Loop {loop}. " * (loop >= 0)
            + key
            + f"\n{more} more groups are in groups.csv." * bool(more)
        )
        axes.set(xlim=(-0.6, len(names) - 0.4), ylabel=_LABELS[metric], title=title)
    return figure


def _time_course(
    rows: dict[Any, pd.DataFrame], names: list[tuple[str, str]], groups: list[Group]
) -> Figure:
    metric, controls = groups[0].metric, {key_of(one)[1:] for one in groups if one.is_control}
    figure = Figure((6.6, 3))
    axes = figure.add_axes((0.13, 0.15, 0.5, 0.75))
    lines = []
    for number, name in enumerate(names):
        own = pd.concat([one for key, one in rows.items() if key[1:] == name])
        course = own[own["arrest"] == 0].groupby("loop")[metric].agg(["mean", "sem"])
        colour = _CONTROL if name in controls else _COLOURS[number % len(_COLOURS)]
        style = "o-" if number < len(_COLOURS) else "s--"
        lines.append(
            axes.errorbar(
                course.index,
                course["mean"],
                course["sem"].fillna(0),
                fmt=style,
                color=colour,
                ms=3,
                lw=1,
            )
        )
    axes.legend(
        lines, [_short(group_name(*one), 32) for one in names], loc=(1.03, 0), frameon=False
    )
    axes.locator_params("x", integer=True)
    axes.set(
        xlabel="Loop", ylabel=_LABELS[metric], title="Beating embryos: mean and its standard error"
    )
    return figure


def _curves(curves: list[DoseResponse], unit: str, several_loops: bool) -> Figure:
    columns = min(3, len(curves))
    figure, panels = _panels(-(-len(curves) // columns), columns, (2.7, 2.1), (0.9, 0.5))
    for axes in panels[len(curves) :]:
        axes.remove()
    for curve, axes in zip(curves, panels, strict=False):
        axis, fitted = CurveAxis(curve), "no EC50"
        if curve.ec50:
            axes.axvspan(*axis.interval, color=css(INK), alpha=0.12, lw=0)
            axes.plot(*axis.line.T, color=_COLOURS[1], lw=1.2)
            fitted = f"EC50 {curve.ec50:.3g} {unit} ({curve.ec50_low:.3g} to {curve.ec50_high:.3g})"
        _scatter(axes, axis.points, s=12, c=_COLOURS[0], alpha=0.75, linewidths=0)
        axes.set_xticks(list(axis.ticks), list(axis.ticks.values()))
        name = group_name(curve.background, curve.compound) + f", loop {curve.loop}" * several_loops
        dose = f"Dose ({unit})" if unit else "Dose"
        axes.set(xlabel=dose, ylabel=_LABELS[curve.metric], title=f"{_short(name, 44)}\n{fitted}")
    return figure
