"""Which trace to take the beats from, and whether the outline follows a real wall.

The outline's area is the better witness, since the atrium's blood may lie over the ventricle. It is
believed only if the pixels, which know nothing of the segmenter, bear it out.
"""

from dataclasses import dataclass, replace

import numpy as np

from stavos.arrays import Floats
from stavos.beats import ALIKE, NO_BEATS, Beats, find_beats, find_pulses
from stavos.clip import TRACKED, Clip, Shapes

#: The wall is resolved if the finder's views agree on it, and it is this many pixels across.
_SURE_GUIDE = 0.72
_NARROWEST_PX = 20.0
#: Beats this alike are clear of the noise, so that none is missed or added.
_CLEAR = 0.95
#: A wall that is really followed gives beats this alike.
_WALL_ALIKE = 0.9
#: Where either trace is not clear, area and blood must correlate this well.
_IN_STEP = 0.7
#: A wall whose area changes by less than this share is only nudged by the atrium.
_STILL_WALL = 0.02
#: An atrium empties at least this much faster than it fills; a ventricle fills the faster.
_ATRIAL_HASTE = 1.3


@dataclass(frozen=True)
class Witness:
    beats: Beats
    #: The times of the frames behind those beats.
    seen_s: Floats
    wall_resolved: bool = False
    atrium: Beats = NO_BEATS
    #: The atrium beats, and the ventricle's wall is in plain sight and does not move.
    standstill: bool = False


def best_witness(clip: Clip, shapes: Shapes) -> Witness:
    times_s = clip.times_s
    if not len(clip.ventricle_signal):
        return Witness(NO_BEATS, times_s)
    seen = np.isfinite(clip.ventricle_signal)
    tracked = seen & (shapes.confidence >= TRACKED)
    by_area = find_beats(times_s, np.where(tracked, shapes.area_px2, np.nan))
    by_pixels, whole, atrium = (
        find_pulses(times_s, signal) if len(signal) else NO_BEATS
        for signal in (clip.ventricle_signal, clip.heart_signal, clip.atrium_signal)
    )
    atrium = atrium if atrium.likeness >= ALIKE else NO_BEATS

    sure = clip.guide_confidence >= _SURE_GUIDE and tracked.any()
    in_sight = bool(sure and np.median(shapes.minor_axis_px[tracked]) >= _NARROWEST_PX)
    if in_sight and atrium.is_convincing and min(tracked.mean(), clip.guide_confidence) > 0.9:
        low, high = np.percentile(shapes.area_px2[tracked], [1, 99])
        if 1 - low / high < _STILL_WALL:
            return Witness(NO_BEATS, times_s[seen], True, atrium, standstill=True)
    if (
        sure
        and by_area.is_convincing
        and by_area.likeness >= _WALL_ALIKE
        and by_pixels.is_convincing
        and (atrium.is_convincing or not _moves_as_an_atrium(shapes.area_px2[tracked]))
        and (
            min(by_area.likeness, by_pixels.likeness) >= _CLEAR
            or abs(np.corrcoef(shapes.area_px2[tracked], clip.ventricle_signal[tracked])[0, 1])
            >= _IN_STEP
        )
    ):
        ratio = by_area.period_s / by_pixels.period_s
        lost_or_noisier = tracked.sum() < seen.sum() or by_area.likeness < min(
            _CLEAR, by_pixels.likeness
        )
        # The pixels time a beat of few frames better, since no averaging has touched them.
        brief = by_area.period_s < 6 * float(np.median(np.diff(times_s)))
        brief = brief and len(by_area.times_s) == len(by_pixels.times_s)
        if abs(ratio - 1) < 0.15 and (lost_or_noisier or brief):
            return Witness(_timed_as(by_pixels, by_area), times_s[seen], in_sight, atrium)
        if round(ratio) >= 1 and abs(ratio - round(ratio)) < 0.15:  # above 1: a faster atrium shows
            return Witness(by_area, times_s[tracked], in_sight, atrium)

    # A faint ventricle's beats are read from the clearer part of the heart, unless it plainly
    # keeps a pace of its own. Block of single beats cannot be seen that way.
    clearest = max(whole, atrium, key=lambda beats: beats.is_convincing * beats.likeness)
    if by_pixels.likeness < min(_CLEAR, clearest.likeness) and clearest.is_convincing:
        own_pace = by_pixels.is_convincing and by_pixels.period_s > 1.5 * clearest.period_s
        if not own_pace:
            return Witness(clearest, times_s[seen])
    return Witness(by_pixels, times_s[seen], False, atrium)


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
