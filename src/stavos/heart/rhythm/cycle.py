"""The likeliest path of a heart through the phases of its mean beat.

It is a cyclic hidden Markov model. The heart may hurry, lag, or rest at any phase, and beats may be
weak or strong. So a beat is counted when, and only when, the picture goes round the whole cycle.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from stavos.arrays import Array, Floats
from stavos.heart.rhythm.motion import STEPS, Motion

#: The path is decided at every second step, so that it can lag as well as hurry.
_STRIDE = 2
#: In log odds, against keeping the usual pace: advancing by 0, 1, 2 ... steps in a stride.
_PACE_COSTS = (3.0, 1.0, 0.0, 1.0, 2.5, 4.0, 5.5)
_REST_COST = 2.5
#: A beat's strength may lie between these shares of the mean's. Under half the first is rest.
_STRENGTHS = (0.5, 1.5)
#: No two beats of a heart are more alike than this, as a share of the mean beat's energy.
_LEAST_MISFIT = 0.03


def _transitions() -> Floats:
    """From each state in a row to each in a column: STEPS phases in motion, then at rest."""
    advance = (np.arange(STEPS) - np.arange(STEPS)[:, None]) % STEPS
    moving = np.append(_PACE_COSTS, np.full(STEPS, np.inf))[advance]
    staying = np.where(advance == 0, 0, np.inf)
    return np.block([[moving, staying + _REST_COST], [moving + _REST_COST, staying]])


_TRANSITIONS = _transitions().astype(np.float32)
_ARRIVALS = _TRANSITIONS.T.copy()


def typical_beat(motion: Motion) -> Floats:
    """STEPS x K: the stretch of a period that most others resemble, averaged with those."""
    starts = np.arange(STEPS / 2, max(len(motion.change) - STEPS / 2, STEPS / 2 + 1), _STRIDE)
    stretches, _ = motion.around(starts)
    flat = (stretches - stretches.mean(1, keepdims=True)).reshape(len(starts), -1)
    energies = np.square(flat).sum(1) + 1e-30
    tried = np.arange(0, len(starts), 1 + len(starts) // 100)
    products = flat[tried] @ flat.T
    alike = products / np.maximum(energies[tried, None], energies)
    alike[np.abs(starts[tried, None] - starts) < STEPS / 2] = 0
    count = max(1, len(starts) * _STRIDE // STEPS // 2)  # half the beats: the rest may be a pause
    best = np.argsort(-alike, 1)[:, :count]
    scores = np.take_along_axis(alike.clip(0) ** 2, best, 1).sum(1) * energies[tried] ** 0.25
    chosen = int(scores.argmax())
    alike[chosen, tried[chosen]] = 1
    members: Array = np.append(best[chosen], tried[chosen])
    return np.asarray(np.average(stretches[members], 0, alike[chosen, members].clip(0) ** 2))


@dataclass(frozen=True)
class Path:
    """A value for each stride."""

    #: In steps, and rising through the beats.
    phases: Array
    #: The variance of the change about the mean beat, along that beat's own directions.
    misfit: float

    def passing(self, motion: Motion, beat: Floats, phase: float) -> tuple[Floats, Floats]:
        """The places at which the heart passes one phase, and how much of a beat it makes there.

        That is the share of the mean beat's strongest stroke that the picture really went through.
        """
        first = np.floor((self.phases[0] - phase) / STEPS) + 1
        marks = np.arange(first, (self.phases[-1] - phase) / STEPS) * STEPS + phase
        after = np.searchsorted(self.phases, marks)
        share = (marks - self.phases[after - 1]) / np.diff(self.phases)[after - 1]
        strongest = int(np.square(beat).sum(1).argmax())
        along = np.maximum(beat @ beat[strongest], 0)[self.phases % STEPS]
        expected = along * np.append(_STRIDE, np.diff(self.phases))
        made = motion.change[::_STRIDE] @ beat[strongest] * _STRIDE * (expected > 0)
        made = np.where(motion.shown[::_STRIDE], made, expected)
        strokes = marks + (strongest - phase + STEPS / 2) % STEPS - STEPS / 2
        starts, ends = (
            np.searchsorted(self.phases, strokes + by) for by in (-STEPS / 2, STEPS / 2)
        )
        made, expected = (np.append(0, one.cumsum()) for one in (made, expected))
        # A stroke that an end of the clip cuts off is given the benefit of the doubt.
        unseen = np.maximum(
            np.median(expected[ends] - expected[starts]) if len(marks) else 0, 1e-30
        )
        unseen = np.maximum(unseen - (expected[ends] - expected[starts]), 0) * (
            (starts == 0) | (ends == len(self.phases))
        )
        sizes = (made[ends] - made[starts] + unseen) / (
            expected[ends] - expected[starts] + unseen + 1e-30
        )
        return _STRIDE * (after - 1 + share), sizes


def phase_path(motion: Motion, beat: Floats, misfit: float | None = None) -> Path:
    """`beat` is STEPS x K."""
    change, shown = motion.change[::_STRIDE], motion.shown[::_STRIDE]
    energies, products = np.square(beat).sum(1) + 1e-30, change @ beat.T
    strengths = np.clip(products / energies, *_STRENGTHS)
    gains = strengths * (2 * products - strengths * energies)
    energy = float(energies.mean())
    misfit = max(misfit or 0.1 * energy, _LEAST_MISFIT * energy)
    # Neighbouring strides share most of their frames, so each counts for a third.
    costs = np.concatenate([-gains / (6 * misfit), 0 * gains], 1) * shown[:, None]
    totals = costs.astype(np.float32)
    totals[0, STEPS:] += _REST_COST
    for before, total in pairwise(totals):
        total += np.minimum.reduce(_TRANSITIONS + before[:, None])
    states = [totals[-1].argmin()]
    for total in totals[-2::-1]:
        states.append((_ARRIVALS[states[-1]] + total).argmin())
    resting, phases = np.divmod(states[::-1], STEPS)
    rising = phases[0] + np.append(0, (np.diff(phases) % STEPS).cumsum())
    left = (change - beat[phases] * (1 - resting)[:, None])[shown] @ beat.T
    misfit = float(1.4 * np.median(np.square(left).mean(1)) / energy)
    return Path(rising, misfit)
