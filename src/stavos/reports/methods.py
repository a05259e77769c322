"""methods.md: what was done in this very run, to adapt for a paper."""

import re
from collections import Counter

from stavos import __version__
from stavos.experiments.describing import group_name, listed, pooled_columns
from stavos.experiments.plate import FALSE_DISCOVERY_RATE, Statistics
from stavos.experiments.significance import BLOCKED, CONTROLS_SPREAD, EXACT, WELCH
from stavos.experiments.tidy import Experiment
from stavos.settings import File

_MOST_LINES = 200
_TESTS = {
    WELCH: "On one plate, groups of similar size were compared with Welch's t test.",
    BLOCKED: (
        "On several plates, groups of similar size were compared in "
        "a linear model with the plate as a block."
    ),
    CONTROLS_SPREAD: (
        "Groups of under three embryos, or of a size unlike the control's, "
        "were compared within plates with a "
        "t test that takes a group's SD as at least the control's, "
        "and has the control's degrees of freedom."
    ),
    EXACT: (
        "Arrests, pauses and AV block were compared with Fisher's exact test, "
        "one-sided; over several plates, "
        "with the exact Mantel-Haenszel test."
    ),
    "arrests": (
        "Where at least half of a group's hearts had stopped, "
        "the test of arrests stood for the others if it was the more significant."
    ),
}


def _text(users: object) -> str:
    return re.sub(r"([\\`*_<>\[\]|#&!~])", r"\\\1", " ".join(str(users).split()))


def methods(experiment: Experiment, statistics: Statistics) -> File:
    sections = {
        "Recordings": _recordings(experiment),
        "Statistics": _statistics(experiment, statistics),
        "Groups": _groups(statistics),
        "Exclusions and corrections": _exclusions(experiment),
        "Warnings": [f"- {_text(one)}" for one in statistics.warnings],
    }
    parts = [f"## {title}\n\n" + "\n".join(lines) for title, lines in sections.items() if lines]
    return File(
        "methods.md",
        "\n\n".join([f"# Methods: {_text(experiment.plate.name)}", *parts]).encode() + b"\n",
    )


def _recordings(experiment: Experiment) -> list[str]:
    plate, summaries = experiment.plate, [one.summary for one in experiment.plate.wells]
    verdicts = ", ".join(
        f"{n} {_text(status)}"
        for status, n in Counter(one.status for one in summaries).most_common()
    )
    model = f" (segmenter's SHA-256 {_text(plate.model_sha256[:16])})" * bool(plate.model_sha256)
    count = len({one.place.name for one in plate.wells})
    lines = [
        (
            f"{count} recordings were analysed with stavos "
            f"{_text(plate.release or __version__)}{model}: {verdicts}."
        ),
        "Hearts were located, and their beats timed, from the periodic change of the pixels.",
        (
            "Heart rate is 60 times the number of intervals between beats, "
            "divided by their total time in seconds."
        ),
    ]
    if rates := sorted({round(one.fps, 1) for one in summaries if one.fps}):
        span = f"{rates[0]:g}" + f" to {rates[-1]:g}" * (len(rates) > 1)
        lines.insert(1, f"They had {span} frames a second.")
    if "ef_percent" in experiment.shown_metrics:
        lines += [
            "The ventricle's outer wall was outlined in each frame by a neural network.",
            (
                "Volume is π/6 · major axis · minor axis², "
                "of the ellipse with the outline's second moments."
            ),
            (
                "Ejection fraction is (EDV − ESV) / EDV, and fractional shortening the "
                "fall in the minor axis, each as a mean over beats."
            ),
            "They are estimates from one 2D view, and were withheld where the wall was unclear.",
        ]
    if plate.q10:
        lines.append(
            f"Rates are also given at 28 °C by a Q10 of {plate.q10:g}; "
            "the statistics use the raw rates."
        )
    return lines


def _statistics(experiment: Experiment, statistics: Statistics) -> list[str]:
    if not statistics.groups:
        return []
    design, used = experiment.design, {one.test for one in statistics.groups}
    controls = listed(dict.fromkeys(one.group for one in statistics.groups if one.is_control))
    plates = experiment.hearts["plate"].nunique()
    lines = [
        (
            "The unit is the embryo, with the positions and hearts of one "
            f"well averaged. Groups are by {_text(experiment.grouped_by)}."
        ),
        f"The control is {_text(controls)}." if controls else "There is no control.",
    ]
    if pooled := pooled_columns(experiment):
        lines.append(f"The groups pool over {_text(listed(pooled))}.")
    if design.baseline_loop is not None:
        lines.append(
            "Each embryo's values were divided by its own in loop "
            f"{design.baseline_loop}, which was not tested."
        )
    if controls:
        lines.append(
            "Values were expressed in percent of the median of the "
            "beating controls of the same loop"
            + (f" and plate, of which there are {plates}." if plates > 1 else ".")
        )
    if tests := [sentence for test, sentence in _TESTS.items() if test in used]:
        lines += [
            "Tests of a metric used the beating embryos, and were two-sided.",
            *tests,
            (
                f"Hits have a false-discovery rate of at most {100 * FALSE_DISCOVERY_RATE:g} "
                "% within each metric, by Benjamini and Hochberg's procedure."
            ),
        ]
    if statistics.curves:
        lines += [
            "Dose-response curves are four-parameter logistics, "
            "fitted by least squares to every embryo"
            + (", with a factor for each plate and the plate as a block." if plates > 1 else "."),
            "Intervals of EC50s are 95 % profile intervals.",
            (
                "Arrests counted as zeros only at the highest doses, "
                "where they were too many for chance."
            ),
        ]
    return lines


def _capped(lines: list[str], table: str) -> list[str]:
    more = len(lines) - _MOST_LINES
    return lines[:_MOST_LINES] + ["", f"{more} more are in {table}."] * (more > 0)


def _groups(statistics: Statistics) -> list[str]:
    efs = (one for one in statistics.groups if one.metric == "ef_percent")
    arrests = (one for one in statistics.groups if one.metric == "arrest")
    lines = []
    for ef, one in zip(efs, arrests, strict=True):
        stopped = round((one.mean or 0) * one.measured_count)
        cells = (
            one.loop,
            one.well_count,
            one.embryo_count,
            stopped,
            max(0, ef.measured_count - stopped),
        )
        lines.append(
            " | ".join(
                [
                    "",
                    _text(group_name(one.background, one.group)),
                    *("" if n is None else str(n) for n in cells),
                    "",
                ]
            ).strip()
        )
    header = [
        "| Group | Loop | Filmed | With a verdict (n) | Arrested | With an EF |",
        "| --- " * 6 + "|",
    ]
    return header + _capped(lines, "groups.csv") if lines else []


def _exclusions(experiment: Experiment) -> list[str]:
    pairs = list(zip(experiment.plate.wells, experiment.placed, strict=True))
    excluded = [
        f"- {_text(one.place.name)}: {_text(at.excluded)}" for one, at in pairs if at.excluded
    ]
    corrected = [
        f"- {_text(one.place.name)}: corrected by a reviewer"
        for one, _ in pairs
        if one.reviewed == "corrected"
    ]
    guided = sum(bool(one.guide) for one, _ in pairs)
    return [
        (
            f"Excluded: {len(excluded)}. Corrected by a reviewer: {len(corrected)}. "
            f"Outlined from a user's guide: {guided}."
        ),
        "",
        *_capped(excluded + corrected, "wells.csv"),
    ]
