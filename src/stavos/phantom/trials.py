"""Seeded phantoms across rate, noise, contrast, size and event, and how an answer compares."""

from typing import get_args

import numpy as np

from stavos.phantom.film import Condition, Film, Phantom
from stavos.phantom.styles import STYLES
from stavos.results import Summary

FLAGS = {
    "pause": {"pause"},
    "arrest": {"pause"},
    "block": {"av_block"},
    "dropped": {"pause", "av_block"},
    "premature": {"irregular"},
    "jump": {"moved"},
    "gap": {"frame_gap"},
}


def random_phantom(seed: int) -> Phantom:
    rng = np.random.default_rng([seed, 4])
    conditions: list[Condition] = ["healthy", "healthy", "healthy", *get_args(Condition)]
    condition = conditions[seed % len(conditions)]
    rate = float(np.exp(rng.uniform(np.log(40 if condition == "block" else 20), np.log(350))))
    beats = 12 if condition in ("block", "arrest", "gap") else 8
    fps = float(rng.choice([fps for fps in (13, 15, 25, 30, 40) if 4.2 <= 60 * fps / rate <= 46]))
    return Phantom(
        seed=seed,
        rate_bpm=rate,
        ef_percent=rng.uniform(15, 65),
        condition=condition,
        fps=fps,
        length_s=max(6.0, min(beats * 60 / rate, 26)),
        width_px=192,
        height_px=144,
        radius_px=rng.uniform(10, 28),
        noise=rng.uniform(1, 8),
        contrast=rng.uniform(0.35, 1.1),
        faint=rng.uniform(-1, 0.5),
        in_colour=bool(rng.integers(2)),
    )


def styled_phantom(seed: int, ordinary: bool = True) -> Phantom:
    """A healthy heart in each style in turn. One that is not ordinary is small, faint or noisy."""
    rng, style = np.random.default_rng([seed, 14]), STYLES[seed % len(STYLES)]
    radius_px = rng.uniform(
        *((12, 26) if not ordinary else (16, 22) if style == "embryo" else (20, 32))
    )
    rate_bpm, side_px = rng.uniform(80, 200), radius_px * (10 if style == "embryo" else 7.5)
    return Phantom(
        seed=seed,
        rate_bpm=rate_bpm,
        ef_percent=rng.uniform(15, 65),
        fps=float(next(fps for fps in (15, 20, 25, 30) if 60 * fps / rate_bpm >= 8)),
        length_s=6.2 * 60 / rate_bpm,
        width_px=2 * round(side_px / 2),
        height_px=2 * round(0.45 * side_px),
        radius_px=radius_px,
        noise=rng.uniform(1, 4 if ordinary else 8),
        contrast=rng.uniform(0.8 if ordinary else 0.35, 1.1),
        faint=rng.uniform(-1, 0) if ordinary else rng.uniform(-0.5, 0.8),
        in_colour=style == "medaka" and bool(rng.integers(2)),
        style=style,
    )


def judge(phantom: Phantom, drawn: Film, summary: Summary) -> tuple[list[str], str]:
    """What happened, as words to count, and a line that describes it."""
    line = f"{phantom.seed} {phantom.condition} {drawn.rate_bpm or 0:.1f} bpm: {summary.reason}"
    if phantom.condition in ("dead", "empty"):
        right = summary.status == {"dead": "no_beat", "empty": "empty"}[phantom.condition]
        wrong = "WRONG RATE" if summary.status == "beating" else "WRONG VERDICT"
        return ["without a beat", "right verdict" if right else wrong], line
    if summary.heart_rate_bpm is None or drawn.rate_bpm is None:
        return [
            "measurable",
            "ABSTAINED" if summary.status == "unreliable" else "WRONG VERDICT",
        ], line
    # A beat cut by the clip's edge may be counted or not, which moves a rate that holds a pause.
    rates = [
        60 / np.diff(drawn.beats_s[a : len(drawn.beats_s) - b]).mean()
        for a in (0, 1)
        for b in (0, 1)
    ]
    right = bool(
        min(abs(summary.heart_rate_bpm / rate - 1) for rate in rates if np.isfinite(rate)) <= 0.01
    )
    flags, wanted = (
        set(summary.flags) - {"ventricle_unresolved", "undersampled"},
        FLAGS.get(phantom.condition, set()),
    )
    words = ["measurable", "right rate" if right else "WRONG RATE"]
    words += ["EVENT MISSED"] * bool(wanted - flags) + ["FALSE FLAG"] * bool(flags - wanted)
    if summary.ef_percent is not None:
        error = abs(summary.ef_percent - drawn.ef_percent)
        words.append("ef within 5" if error <= 5 else "ef within 10" if error <= 10 else "EF OFF")
        line += f" EF {summary.ef_percent:.0f} for {drawn.ef_percent:.0f}."
    return words, line
