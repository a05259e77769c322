"""How far an EF may be from the truth."""

import numpy as np

from stavos.heart.observation import Tracking
from stavos.results import Beat

#: No EF is given whose interval is wider than this, in points.
WIDEST = 20.0
#: The logarithm of half the 90 % interval is the sum of the clues, each times its weight.
#: `python -m benchmarks.function --calibrate` fits the weights on hearts left out of training.
WEIGHTS = {
    "constant": 9.38,
    "views": 0.53,
    "guides": 0.26,
    "beats": 0.05,
    "wall": 0.4,
    "size": -0.75,
    "ef": -0.3,
}
#: A wider ventricle has no more pixels in the segmenter's crop.
_ENOUGH_PX = 60


def clues(tracking: Tracking, beats: list[Beat]) -> dict[str, float]:
    """`beats` are those that were measured. Each clue has a floor, below which it says no more."""
    efs, confidence, diameter_px = np.array(
        [(one.ef_percent, one.confidence, one.edd_px) for one in beats]
    ).T
    # Beats two apart, so that alternans is no doubt.
    steps = np.abs(efs[2:] - efs[:-2]) if len(efs) > 2 else np.abs(np.diff(efs))
    return {
        "constant": 1.0,
        "views": np.log(0.004 + tracking.disagreement),
        "guides": np.log(0.06 + abs(tracking.return_error)),
        "beats": np.log(0.3 + (np.median(steps) if len(steps) else 2)),
        "wall": np.log(1.01 - confidence.mean()),
        "size": np.log(min(diameter_px.mean(), _ENOUGH_PX)),
        # The same doubts count for more beside a small motion, which may have been missed.
        "ef": np.log(10 + max(efs.mean(), 15)),
    }


def half_width(tracking: Tracking, beats: list[Beat]) -> float:
    return float(np.exp(sum(WEIGHTS[name] * one for name, one in clues(tracking, beats).items())))
