"""Which trace to take the beats from, and whether the outline follows a real wall.

The outline's area is the better trace, since the atrium's blood may lie over the ventricle. It is
believed only if the pixels, which know nothing of the segmenter, bear it out.
"""

from dataclasses import dataclass, replace

import numpy as np

from stavos.arrays import Floats
from stavos.heart.observation import TRACKED, Observation, Shapes
from stavos.heart.rhythm.beats import ALIKE, NO_BEATS, Beats, find_beats, find_pulses

#: The wall is resolved if the finder's views agree on it, and it is this many pixels across.
_SURE_GUIDE = 0.72
_NARROWEST_PX = 20.0
#: Beats this alike are clear of the noise, so that none is missed or added.
_CLEAR = 0.95
#: A wall that is really followed gives beats this alike.
_WALL_ALIKE = 0.9
#: Where either trace is not clear, area and blood must correlate this well.
_IN_STEP = 0.7
#: Two traces show the same beat if they time it within this share of a period.
_SAME_BEAT = 0.15
#: A wall whose area changes by less than this share is only nudged by the atrium.
_STILL_WALL = 0.02
#: An atrium empties at least this much faster than it fills; a ventricle fills the faster.
_ATRIAL_HASTE = 1.3


@dataclass(frozen=True)
class ChosenTrace:
    beats: Beats
    #: The times of the frames behind those beats.
    seen_s: Floats
    wall_resolved: bool = False
    atrium: Beats = NO_BEATS
    #: The atrium beats, and the ventricle's wall is in plain sight and does not move.
    standstill: bool = False


def choose_trace(observation: Observation, shapes: Shapes) -> ChosenTrace:
    if not len(observation.ventricle_signal):
        return ChosenTrace(NO_BEATS, observation.times_s)
    evidence = _Evidence(observation, shapes)
    return evidence.standstill() or evidence.wall() or evidence.pixels()


class _Evidence:
    def __init__(self, observation: Observation, shapes: Shapes) -> None:
        self._observation, self._seen = observation, np.isfinite(observation.ventricle_signal)
        self._tracked = tracked = self._seen & (shapes.confidence >= TRACKED)
        self._areas = shapes.area_px2[tracked]
        self._by_area = find_beats(observation.times_s[tracked], self._areas)
        self._by_pixels = self._pulses(observation.ventricle_signal)
        atrium = self._pulses(observation.atrium_signal)
        self._atrium = atrium if atrium.likeness >= ALIKE else NO_BEATS
        self._sure = observation.guide_confidence >= _SURE_GUIDE and tracked.any()
        self._in_sight = bool(
            self._sure and np.median(shapes.minor_axis_px[tracked]) >= _NARROWEST_PX
        )

    def _pulses(self, signal: Floats) -> Beats:
        return find_pulses(self._observation.times_s, signal) if len(signal) else NO_BEATS

    def standstill(self) -> ChosenTrace | None:
        plain = (
            self._in_sight and min(self._tracked.mean(), self._observation.guide_confidence) > 0.9
        )
        if not (plain and self._atrium.is_convincing):
            return None
        low, high = np.percentile(self._areas, [1, 99])
        if 1 - low / high >= _STILL_WALL:
            return None
        return ChosenTrace(
            NO_BEATS, self._observation.times_s[self._seen], True, self._atrium, True
        )

    def wall(self) -> ChosenTrace | None:
        """The beats of a wall that the pixels bear out."""
        if not self._borne_out():
            return None
        area, pixels, times_s = self._by_area, self._by_pixels, self._observation.times_s
        ratio = area.period_s / pixels.period_s
        lost = self._tracked.sum() < self._seen.sum()
        # An atrium above may add beats to the pixels, but only noise adds any to the area.
        doubted = area.likeness < _CLEAR or len(area.times_s) > len(pixels.times_s)
        noisier = doubted and area.likeness < pixels.likeness
        if abs(ratio - 1) < 0.15:
            timed = _timed_as(pixels, area)
            if lost or noisier or _times_better(timed, area, float(np.median(np.diff(times_s)))):
                return ChosenTrace(timed, times_s[self._seen], self._in_sight, self._atrium)
        if round(ratio) >= 1 and abs(ratio - round(ratio)) < 0.15:  # above 1: a faster atrium shows
            return ChosenTrace(area, times_s[self._tracked], self._in_sight, self._atrium)
        return None

    def _borne_out(self) -> bool:
        area, pixels = self._by_area, self._by_pixels
        if not (self._sure and area.is_convincing and pixels.is_convincing):
            return False
        if area.likeness < _WALL_ALIKE:
            return False
        if not self._atrium.is_convincing and _moves_as_an_atrium(self._areas):
            return False
        in_step = np.corrcoef(self._areas, self._observation.ventricle_signal[self._tracked])[0, 1]
        return bool(min(area.likeness, pixels.likeness) >= _CLEAR or abs(in_step) >= _IN_STEP)

    def pixels(self) -> ChosenTrace:
        """A faint ventricle's beats are read from the clearer part of the heart.

        That is unless it plainly keeps a pace of its own. Block of single beats is not seen so.
        """
        own, seen_s = self._by_pixels, self._observation.times_s[self._seen]
        others = self._pulses(self._observation.heart_signal), self._atrium
        clearest = max(others, key=lambda beats: beats.is_convincing * beats.likeness)
        if own.likeness < min(_CLEAR, clearest.likeness) and clearest.is_convincing:
            own_pace = own.is_convincing and own.period_s > 1.5 * clearest.period_s
            if not own_pace:
                return ChosenTrace(clearest, seen_s)
        return ChosenTrace(own, seen_s, False, self._atrium)


def _times_better(pixels: Beats, area: Beats, step_s: float) -> bool:
    """Whether the pixels, which no averaging has touched, time the same beats more exactly."""
    if len(pixels.times_s) != len(area.times_s):
        return False
    if area.period_s < 6 * step_s:
        return True
    same = np.abs(pixels.times_s - area.times_s).max() < _SAME_BEAT * area.period_s
    # Noise only ever adds to the spread of the intervals.
    return bool(same and pixels.intervals_s.std() < area.intervals_s.std())


def _moves_as_an_atrium(areas: Floats) -> bool:
    """A lone beating chamber may be the atrium beside a ventricle too weak to show."""
    steps = np.diff(areas)
    rises, falls = steps[steps > 0], -steps[steps < 0]
    return bool(falls @ falls / falls.sum() > _ATRIAL_HASTE * (rises @ rises) / rises.sum())


def _timed_as(beats: Beats, other: Beats) -> Beats:
    """The same beats, shifted to the phase at which `other` times them."""
    period_s = beats.period_s
    lags = other.times_s[:, None] - beats.times_s
    nearest = np.take_along_axis(lags, np.abs(lags).argmin(1)[:, None], 1)
    lag_s = np.angle(np.exp(2j * np.pi * nearest / period_s).sum()) / (2 * np.pi) * period_s
    return replace(beats, times_s=beats.times_s + lag_s)
