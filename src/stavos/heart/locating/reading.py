"""The beats in a patch, free of what the lamp, the stage and glare do to it."""

import cv2
import numpy as np

from stavos.arrays import Array, Floats
from stavos.heart.locating.periodicity import waves
from stavos.heart.locating.sway import Sway
from stavos.heart.rhythm.beats import Beats
from stavos.heart.rhythm.counting import find_beats
from stavos.heart.rhythm.patch import Patch, Signals, apart_from

#: In half waves across the patch: shading is this broad, and glare as narrow as a chamber.
_SHADING, _GLARE = 3, 8
#: Without glare, `Signals.glare` seldom reaches this.
_DAZZLING = 0.08
#: Taking glare out takes the blood's own shadow too. It must leave under this share of what the
#: beats differ by, or give this many times the evidence.
_CLEARER, _SURER = 0.6, 1.4


def read_beats(
    times_s: Floats, patch: Patch, weights: Array, near_s: float | None, known: Floats, sway: Sway
) -> tuple[Signals, Beats]:
    """`weights` is S x S, `near_s` is about the period, and `known` has nuisances: T x N."""
    weights = cv2.blur(weights, (5, 5))

    def without(light: int) -> tuple[Signals, Beats]:
        """Once as it is; and again without the lamp's and the stage's courses, if there are any."""
        signals = patch.read(weights, light, known[:, :0])
        first = find_beats(times_s, signals.values, near_s)
        if not (nuisance := np.column_stack([known, sway.courses(first)])).size:
            return signals, first
        own = first.evidence > 0 and apart_from(
            nuisance, waves(times_s, first.times_s, 1)
        ).size > len(times_s)
        signals = patch.read(weights, light, nuisance, first.courses(times_s) if own else None)
        beats = find_beats(times_s, signals.values, near_s)
        return signals, beats.checked_by(first) if own else beats

    plain = signals, beats = without(_SHADING)
    if beats.evidence <= 0 or signals.glare < _DAZZLING:
        return plain
    dazzled = _, other = without(_GLARE)
    clearer = 1 - other.likeness < _CLEARER * (1 - beats.likeness)
    return dazzled if other.evidence > beats.evidence * (1 if clearer else _SURER) else plain
