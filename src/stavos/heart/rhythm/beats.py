"""Beats in a chamber's signal, timed finer than a frame.

The signal rises as the chamber fills. A beat is a fall, timed where it is half done. Falls are
found by their size and not by their level or spacing, so drift, pauses and premature beats need no
special case.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from stavos.arrays import Array, Floats
from stavos.heart.rhythm.gaps import blind_steps

SLOWEST_BPM = 12.0
#: A fall counts as a beat if it has this share of the usual one.
_BEAT_SWING = 0.38
#: A premature beat may have as little as this.
_FEEBLE_SWING = 0.13
#: A fall that the clip's edge cuts off counts if it is nearly whole.
_EDGE_SWING = 0.8
#: Two falls a cycle are two beats only if the smaller has this share of the larger.
_EQUAL_HUMPS = 0.85
#: Beats resemble each other at least this well. Where they are few or uneven, their likeness is the
#: only evidence that they are beats.
ALIKE, _VERY_ALIKE = 0.8, 0.93
_UPSAMPLING = 4


@dataclass(frozen=True)
class Beats:
    times_s: Floats
    #: For each interval between beats: whether the recording shows all of it.
    whole: Array
    #: The median correlation of a beat with the mean beat.
    likeness: float = 0.0

    @property
    def intervals_s(self) -> Floats:
        return np.asarray(np.diff(self.times_s)[self.whole])

    @property
    def period_s(self) -> float:
        """The median interval."""
        return float(np.median(self.intervals_s))

    @property
    def rate_bpm(self) -> float | None:
        """60 x intervals / their total time: pauses count, gaps in the recording do not."""
        return float(60 / self.intervals_s.mean()) if len(self.intervals_s) >= 2 else None

    @property
    def unevenness(self) -> float:
        """Three intervals in four lie within this share of the median."""
        return float(np.percentile(np.abs(self.intervals_s / self.period_s - 1), 75))

    @property
    def is_convincing(self) -> bool:
        """Whether these are beats, and not noise cut at its dips."""
        if self.rate_bpm is None:
            return False
        regular = self.unevenness <= 0.1 and len(self.times_s) >= 6
        return self.likeness >= (ALIKE if regular else _VERY_ALIKE)


NO_BEATS = Beats(np.empty(0), np.empty(0, bool))


def find_beats(times_s: Floats, signal: Floats) -> Beats:
    """Frames whose signal is NaN count as lost."""
    seen = np.isfinite(signal)
    times_s, signal = times_s[seen], signal[seen].astype(float)
    if len(signal) < 5 or np.ptp(signal) == 0:
        return NO_BEATS
    fine_s, fine = _refine(times_s, signal)
    length_s = fine_s[-1] - fine_s[0]
    trends = np.vander((fine_s - fine_s[0]) / length_s, 2 if length_s < 8 else 4)
    span = float(
        np.subtract(*np.percentile(fine - trends @ np.linalg.lstsq(trends, fine)[0], [99, 1]))
    )
    turns = _turning_points(fine, 0.3 * span)
    if len(turns) < 3:
        return NO_BEATS
    usual = float(np.percentile(np.abs(np.diff(fine[turns])), 70))
    turns = _turning_points(fine, _BEAT_SWING * usual)
    turns = _merge_humps(fine, turns)

    falls = [(a, b) for a, b in pairwise(turns) if fine[a] > fine[b]]
    if len(falls) < 2:
        return NO_BEATS
    usual = float(np.median([fine[a] - fine[b] for a, b in falls]))
    period_s = float(np.median(np.diff([fine_s[b] for _, b in falls])))
    falls = sorted(falls + _premature_falls(fine_s, fine, falls, usual, period_s))
    blind = np.flatnonzero(blind_steps(times_s, period_s))
    edges_s = np.concatenate([times_s[[0, -1]], times_s[blind], times_s[blind + 1]])
    found = []
    for top, bottom in falls:
        if fine[top] - fine[bottom] < _EDGE_SWING * usual and np.any(
            (edges_s >= fine_s[top]) & (edges_s <= fine_s[bottom])
        ):
            continue
        level = (fine[top] + fine[bottom]) / 2
        after = top + int(np.flatnonzero(fine[top : bottom + 1] > level)[-1]) + 1
        time_s = float(np.interp(level, fine[[after, after - 1]], fine_s[[after, after - 1]]))
        if fine[top] - fine[bottom] < usual / 2:  # it never filled, so it starts past half way
            time_s = float(fine_s[top])
        if not len(blind) or not np.any((times_s[blind] < time_s) & (time_s < times_s[blind + 1])):
            found.append(time_s)
    beats_s = np.array(found)
    if len(beats_s) < 2:
        return NO_BEATS
    whole = np.diff(np.searchsorted(times_s[blind], beats_s)) == 0
    return Beats(beats_s, whole, _likeness(fine_s, fine, beats_s, period_s))


def find_pulses(times_s: Floats, signal: Floats) -> Beats:
    """As `find_beats`, for a signal whose either edge may mark the beat: the steadier is timed."""
    falls, rises = find_beats(times_s, signal), find_beats(times_s, -signal)
    if falls.rate_bpm is None or rises.rate_bpm is None:
        return rises if rises.rate_bpm else falls
    return rises if rises.unevenness < 0.7 * falls.unevenness - 0.005 else falls


def _refine(times_s: Floats, signal: Floats) -> tuple[Floats, Floats]:
    """Band-limited upsampling, less the noise that is far faster than the beat."""
    count = len(signal)
    spectrum = np.fft.rfft(np.concatenate([signal, signal[::-1]]) - signal.mean())
    cycles = np.fft.rfftfreq(2 * count)  # a frame
    slowest = min(SLOWEST_BPM / 60 * float(np.median(np.diff(times_s))), 0.25)
    # The weight keeps slow drift from passing for the beat.
    power = np.convolve(np.abs(spectrum) ** 2 * cycles * (cycles >= slowest), np.ones(3), "same")
    cumulated = np.cumsum(np.where(power > 0.25 * power.max(), power, 0))
    pace = max(cycles[np.searchsorted(cumulated, 0.7 * cumulated[-1])], slowest)
    spectrum *= np.exp(-0.5 * (cycles / (2.5 * pace)) ** 2)
    places = np.arange((count - 1) * _UPSAMPLING + 1) / _UPSAMPLING
    fine = np.fft.irfft(spectrum, 2 * count * _UPSAMPLING)[: len(places)]
    return np.interp(places, np.arange(count), times_s), fine


def _turning_points(values: Floats, swing: float) -> list[int]:
    """Alternate peaks and troughs that differ by at least `swing`."""
    slope = np.sign(np.diff(values))
    candidates = [*(np.flatnonzero(slope[1:] != slope[:-1]) + 1).tolist(), len(values) - 1]
    turns: list[int] = []
    low = high = direction = 0
    for index in candidates:
        low = index if values[index] < values[low] else low
        high = index if values[index] > values[high] else high
        if direction <= 0 and values[index] - values[low] > swing:
            turns.append(low)
            direction, high = 1, index
        elif direction >= 0 and values[high] - values[index] > swing:
            turns.append(high)
            direction, low = -1, index
    return [*turns, high if direction > 0 else low] if turns else []


def _merge_humps(values: Floats, turns: list[int]) -> list[int]:
    """Where a smaller hump comes with every beat, leave it out."""
    swings = np.abs(np.diff(values[turns]))[1:-1]
    if len(swings) < 8:
        return turns
    # With two humps the swings repeat after four, and differ after two.
    after_two = np.percentile(np.abs(swings[2:] - swings[:-2]), 70)
    after_four = np.percentile(np.abs(swings[4:] - swings[:-4]), 70)
    fours = np.lib.stride_tricks.sliding_window_view(swings, 4)
    small, large = np.median(fours.min(1)), np.median(fours.max(1))
    # With few frames a fall, where they happen to lie makes equal beats differ more.
    sampling = min(1.0, 0.55 + 0.15 * float(np.median(np.diff(turns))) / _UPSAMPLING)
    if after_two < 2.5 * after_four or small > _EQUAL_HUMPS * sampling * large:
        return turns
    return _turning_points(values, (small + large) / 2)


def _premature_falls(
    times_s: Floats, values: Floats, falls: list[tuple[int, int]], usual: float, period_s: float
) -> list[tuple[int, int]]:
    """Beats that came before the chamber had filled, and would otherwise leave a false pause."""
    found, ordinary = [], []
    for (top, bottom), (next_top, _) in pairwise(falls):
        turns = [
            top + turn
            for turn in _turning_points(values[top : next_top + 1], _FEEBLE_SWING * usual)
        ]
        humps = [(a, b) for a, b in pairwise(turns[1:]) if values[a] > values[b]]
        ejected_s = times_s[
            top + int(np.argmax(values[top : bottom + 1] < values[top] - usual / 2))
        ]
        if times_s[next_top] - ejected_s < 1.2 * period_s:
            ordinary.append(bool(humps))
        elif len(humps) == 1:
            peak, trough = humps[0]
            if (
                times_s[peak] - ejected_s < 0.85 * period_s
                and values[trough] < values[top] - 0.7 * usual
            ):
                found += humps
    # If ordinary beats have such humps too, they are noise or a part of the beat.
    return found if ordinary and np.mean(ordinary) < 0.2 else []


def _likeness(times_s: Floats, values: Floats, beats_s: Floats, period_s: float) -> float:
    shapes = np.interp(beats_s[:, None] + period_s * np.linspace(-0.5, 0.5, 24), times_s, values)
    shapes -= shapes.mean(1, keepdims=True)
    others = shapes.sum(0) - shapes
    norms = np.linalg.norm(shapes, axis=1) * np.linalg.norm(others, axis=1)
    return float(np.median((shapes * others).sum(1) / (norms + 1e-30)))
