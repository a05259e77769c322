"""What the atrium's outline shows, where it follows a wall that beats."""

from dataclasses import dataclass

import numpy as np

from stavos.heart.observation import TRACKED, Observation, Shapes
from stavos.heart.rhythm.beats import Beats
from stavos.heart.wall import area_beats

#: The area of a wall that is really followed gives beats this alike, and falls by this share.
_ALIKE, _LEAST_FALL = 0.9, 0.03


@dataclass(frozen=True)
class Atrial:
    atrial_area_px2: float
    atrial_area_um2: float | None
    atrial_fac_percent: float
    av_delay_ms: float | None


def measure_atrium(
    observation: Observation, shapes: Shapes, own: Beats, ventricle: Beats | None
) -> Atrial | None:
    """`own` keep step with the atrium. `ventricle` are timed by the ventricle's wall."""
    times_s, areas = observation.times_s, shapes.area_px2
    tracked = (shapes.confidence >= TRACKED) & np.isfinite(observation.heart_signal)
    if tracked.sum() < 6:
        return None
    alike, emptying_s = area_beats(times_s[tracked], areas[tracked], own)
    spans = np.searchsorted(times_s, emptying_s[:, None] + own.period_s * np.array([-0.6, 0, 0.6]))
    extremes = [
        (areas[first:middle].max(), areas[middle:last].min())
        for first, middle, last in spans.tolist()
        if 0 < first < middle < last < len(times_s) and tracked[first:last].all()
    ]
    if alike < _ALIKE or len(extremes) < max(2, len(spans) / 4):
        return None
    full, empty = np.mean(extremes, 0).tolist()
    if 1 - empty / full < _LEAST_FALL:
        return None
    delay_ms = None
    if ventricle:
        before = np.searchsorted(emptying_s, ventricle.times_s) - 1
        delays_s = (ventricle.times_s - emptying_s[before])[before >= 0]
        delay_ms = 1000 * float(np.median(delays_s)) if len(delays_s) else None
    scale = observation.um_per_px
    return Atrial(full, scale and full * scale**2, 100 * (1 - empty / full), delay_ms)
