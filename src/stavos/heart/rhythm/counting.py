"""How many beats there are: a beat may have two humps, and two beats may be unlike."""

from dataclasses import replace

import numpy as np

from stavos.arrays import Floats
from stavos.heart.rhythm.beats import (
    CLEAR,
    CONVINCING,
    FASTEST_BPM,
    NO_BEATS,
    SLOWEST_BPM,
    UNEVEN,
    Beats,
)
from stavos.heart.rhythm.fitting import fit_beats, from_each_phase, vertex, ways
from stavos.heart.rhythm.motion import STEPS, Motion

#: A period is the shortest lag at which the signals repeat this well, as a share of their best.
_REPEATS = 0.85
#: Two strokes in a period are two beats if their correlation falls short of 1 by less than this.
_SAME_STROKE = 0.03
#: A second beat within a period is sought with this share of it: half, or somewhat less if early.
_SECOND_BEAT = 0.43
#: Past this many times that shortfall the second stroke is a hump. Up to it, nobody can say.
_PLAIN_HUMP = 1.5
#: If a picture changes in fewer ways than the first, every stroke is much like every other. Those
#: that do not repeat evenly must then be the second many times more alike.
_ONE_WAY, _TWIN = 1.2, 4
#: A beat needs this many frames to be told from a hump.
_LEAST_FRAMES = 2.5
#: The less alike beats are, the nearer they are to the noise. At these likenesses it takes so many
#: times the usual evidence to count them.
_FAINT = (0.72, 0.9), (3, 0.5)
#: Beats less alike than this are too noisy to show that a second stroke is only a hump.
_NOISY = 0.82


def find_beats(times_s: Floats, signals: Floats, near_s: float | None = None) -> Beats:
    """`signals` is T, or T x K, and NaN in lost frames. `near_s` is the period or a harmonic's."""
    signals = signals.reshape(len(times_s), -1).astype(float)
    seen = np.isfinite(signals).all(1)
    times_s, signals = times_s[seen], signals[seen]
    if len(signals) < 6 or not np.ptp(signals, 0).any():
        return NO_BEATS
    signals = (signals - signals.mean(0)) / signals.std(0).max()
    motion = Motion(times_s, signals, near_s or strongest_period_s(times_s, signals))
    products = motion.autocorrelation().sum(1)
    period_s = repeat_period_s(products, motion.period_s)
    lags = np.array([1, 0.5]) * period_s / motion.period_s * STEPS
    whole, half = np.interp(lags, np.arange(len(products) + 1), np.r_[products, 0])
    if period_s < 2 * np.median(np.diff(times_s)):
        return NO_BEATS
    beats, _, _ = _settled(times_s, signals, period_s)
    # A second beat makes the picture change alike somewhere between a quarter and half way round.
    echo = products[int(lags[0] / 4) : int(lags[1]) + 2].max(initial=0) > 0
    countable = _SECOND_BEAT * period_s > _LEAST_FRAMES * np.median(np.diff(times_s))
    # In a noisy recording, a strong hump cannot be told from a weak beat.
    humped = bool(beats.likeness < CLEAR and half > whole / 5)
    if beats.rate_bpm and echo and countable:
        both, motion, mean_beat = _settled(times_s, signals, _SECOND_BEAT * period_s, beats)
        humped |= both.is_convincing and beats.likeness < _NOISY
        if both.evidence > max(0.8 * beats.evidence, 0):
            unlikeness = _unlikeness(motion, both, mean_beat, 1 - beats.likeness)
            if ways(mean_beat) < _ONE_WAY and half < whole / 2:
                unlikeness *= _TWIN
            if unlikeness < _PLAIN_HUMP:
                beats, humped = (both, False) if unlikeness < 1 else (beats, True)
    faint = beats.evidence < CONVINCING * np.interp(beats.likeness, *_FAINT)
    return replace(beats, in_doubt=True) if humped or faint else beats


def _settled(
    times_s: Floats, signals: Floats, period_s: float, pairs: Beats | None = None
) -> tuple[Beats, Motion, Floats]:
    """With `pairs`, no beats unless there are two to each of those, about as like each other."""

    def will_do(found: Beats) -> bool:
        return not pairs or (
            len(found.times_s) >= 1.6 * len(pairs.times_s)
            and found.likeness >= 0.7 * pairs.likeness
        )

    beats, mean_beat = fit_beats(motion := Motion(times_s, signals, period_s))
    if not will_do(beats):
        return NO_BEATS, motion, mean_beat
    if beats.rate_bpm:  # a beat lasts no longer than the shorter intervals
        brief_s = float(np.percentile(beats.intervals_s, 20))
        if abs(brief_s / period_s - 1) > UNEVEN:
            again, mean_again = fit_beats(brief := Motion(times_s, signals, brief_s))
            if again.evidence > beats.evidence and will_do(again):
                return again, brief, mean_again
    return beats, motion, mean_beat


def strongest_period_s(times_s: Floats, signals: Floats) -> float:
    step_s = float(np.median(np.diff(times_s)))
    cycles = np.fft.rfftfreq(4 * len(signals))
    power = np.square(np.abs(np.fft.rfft(signals - signals.mean(0), 4 * len(signals), 0))).sum(1)
    slowest = min(max(SLOWEST_BPM / 60 * step_s, 2 / len(signals)), 0.25)
    # The weight keeps slow drift from passing for the beat.
    allowed = (cycles >= slowest) & (cycles <= max(FASTEST_BPM / 60 * step_s, 2 * slowest))
    return step_s / float(max(cycles[(power * cycles * allowed).argmax()], slowest))


def repeat_period_s(products: Floats, near_s: float, or_else_s: float | None = None) -> float:
    """From a `Motion`'s autocorrelation: the time after which the whole picture comes back."""
    products = products[: 9 * STEPS // 2]
    peaks = 1 + np.flatnonzero((products[1:-1] > products[:-2]) & (products[1:-1] >= products[2:]))
    peaks = peaks[(peaks > STEPS / 4) & (products[peaks] > 0)]
    if not len(peaks):
        return or_else_s or near_s
    lag = peaks[np.argmax(products[peaks] >= _REPEATS * products[peaks].max())]
    return float(lag + vertex(*products[lag - 1 : lag + 2])) * near_s / STEPS


def _unlikeness(motion: Motion, beats: Beats, mean_beat: Floats, scatter: float) -> float:
    """Below 1 if odd and even beats take the picture round the same cycle.

    They may differ in size or come unevenly. A stroke that does both is a hump, unless the picture
    changes in so many ways that no hump could follow a beat through them all. `scatter` is
    how far the pairs of beats fall short of being like each other.
    """
    each = np.nan_to_num(from_each_phase(motion, beats))
    odd, even = (
        each[:, first::2].sum(1) / each[:, first::2].any(2).sum(1, keepdims=True).clip(1)
        for first in (0, 1)
    )
    sizes = np.linalg.norm([odd, even], axis=2) + 1e-30
    scale = sizes.prod(0) if beats.unevenness < UNEVEN * 1.5 else np.square(sizes).mean(0)
    alike = ((odd * even).sum(1) / scale).max()
    return float((1 - alike) / (_SAME_STROKE * min(ways(mean_beat), 2) ** 2 + 2 * scatter))
