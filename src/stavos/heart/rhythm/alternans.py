"""Beats that are strong and weak in turn."""

import cv2
import numpy as np

from stavos.arrays import Floats
from stavos.heart.rhythm.beats import CLEAR, EARLY, UNEVEN, Beats
from stavos.heart.rhythm.fitting import likenesses
from stavos.heart.rhythm.motion import Motion
from stavos.heart.rhythm.patch import CELLS, Signals

#: The least difference between strong and weak beats, as a share of the mean beat.
_LEAST = 0.08
#: Where frames happen to fall in a beat makes equal beats differ by up to this, over the square of
#: the frames in a beat.
_SAMPLING = 10.0
#: They fall so in turn if a beat lasts a whole number of frames and a half. This far from such a
#: length, this share of that is left.
_FROM_HALF = (0.2, 0.4), (1, 0.5)
#: The difference must stand this many standard errors clear of the beats' scatter. One number
#: does so by chance more easily than a whole picture does, and needs twice as many.
_ERRORS = 5.5
#: Above this many, chance is unlikely too.
_SUSPECT = 4.4
#: A weak beat differs from a strong one by less than the first. A missing one differs by 2, and
#: clumps of blood cells, which make ragged differences, stay below the second.
_WEAK, _MISSING = 0.85, 1.8
#: In the best part of a heart, chance hardly reaches this many errors.
_HINT = 2.6
#: There, healthy beats differ by under the first share, and blood cells by over the second.
_IN_A_PART = 0.25, 0.7
#: A cell counts in full if its mean beat has this many times the power of that mean's error.
_PLAIN_CELL = 30


def _swings(beats: Floats) -> tuple[Floats, Floats] | None:
    """For each value of a beat: how far odd and even beats differ, and its standard error."""
    swings = beats[1:-1] - (beats[2:] + beats[:-2]) / 2
    swings[1::2] *= -1
    swings = swings[np.isfinite(swings).all(tuple(range(1, beats.ndim)))]
    if (count := len(swings)) < 4:
        return None
    return swings.mean(0), swings.std(0, ddof=1) / count**0.5 * (1 + (3 / count) ** 2)


def _least(frames_a_beat: float, errors: float) -> float:
    """Less evidence against chance calls for more against the frame rate."""
    in_turn = float(np.interp(abs(frames_a_beat % 1 - 0.5), *_FROM_HALF))
    return max(_LEAST, in_turn * _SAMPLING * _ERRORS / errors / frames_a_beat**2)


def swing(beats: Floats, frames_a_beat: float, errors: float = _ERRORS) -> float:
    """How far odd and even beats differ, as a share of their mean; 0 if it may be chance.

    `beats` has a value or a row of values for each beat in turn, or NaN.
    """
    if not (found := _swings(beats)):
        return 0.0
    size, error = (np.linalg.norm(one) for one in found)
    share = float(size / (np.linalg.norm(np.nanmean(beats, 0)) + 1e-30))
    clear = size > errors * (3 - beats.ndim) * error
    return share if clear and share > _least(frames_a_beat, errors) else 0.0


def _part_alternates(each: Floats, frames_a_beat: float) -> bool | None:
    """From beats x steps x the signals of cells. Each cell is judged by its own noise, so that a
    faint ventricle is not drowned by glare or by the atrium.
    """
    if not (found := _swings(each)):
        return False
    apart, noise, beat = (
        np.square(one).mean(0).reshape(CELLS, CELLS, -1) for one in (*found, np.nanmean(each, 0))
    )
    apart, beat = apart / (noise + 1e-30), beat / (noise + 1e-30)
    trust = np.minimum(beat / _PLAIN_CELL, 1)
    apart, beat, trust = (
        cv2.boxFilter(one.sum(2), -1, (3, 3), normalize=False, borderType=cv2.BORDER_CONSTANT)
        for one in (apart * trust, beat * trust, trust)
    )
    best = (apart / (trust + 2)).argmax()
    errors, share = np.sqrt(
        apart.flat[best] / np.array([trust.flat[best] + 2, beat.flat[best] + 1e-30])
    )
    least, most = max(_IN_A_PART[0], _least(frames_a_beat, _HINT)), _IN_A_PART[1]
    if share < least or errors < (_HINT if share < most else _ERRORS):
        return False
    return True if errors > _SUSPECT and share < most else None


def pictures_alternate(
    times_s: Floats, signals: Signals, cells: Floats, beats: Beats
) -> bool | None:
    """In the pixels in which odd and even beats differ most: the atrium may beat evenly.

    None if that is in doubt, or if they differ so much that every second beat may be blocked.
    `cells` is from `Signals.by_cell`.
    """
    if beats.unevenness > UNEVEN:
        return False
    seen = np.isfinite(signals.values[:, 0])
    motion = Motion(times_s[seen], signals.values[seen], beats.period_s)
    whole, _ = motion.around(marks := motion.places(beats.times_s))
    difference = np.tensordot(whole[::2].mean(0) - whole[1::2].mean(0), signals.pictures, 1)
    weights = cv2.blur(np.square(difference).sum((0, 3)).astype(np.float32), (5, 5))
    late = np.diff(beats.times_s) > (2 - EARLY) * beats.period_s

    def in_each_beat(values: Floats) -> Floats:
        each, shown = Motion(times_s[seen], values, beats.period_s).around(marks)
        each[~shown.all(1) | np.append(late, False) | np.append(False, late)] = np.nan
        return each

    rows = in_each_beat(signals.within(np.sqrt(weights.clip(0)))[seen]).reshape(len(marks), -1)
    frames_a_beat = beats.period_s / float(np.median(np.diff(times_s[seen])))
    sure = swing(rows, frames_a_beat)
    share = sure or swing(rows, frames_a_beat, _SUSPECT)
    if 0 < sure < _WEAK:
        return True
    if share < _WEAK:
        found = _part_alternates(in_each_beat(cells.reshape(len(cells), -1)), frames_a_beat)
        return None if share and not found else found
    clear = np.median(likenesses(whole[::2], np.ones(whole[::2].shape[:2], bool))) > CLEAR
    return None if clear or share > _MISSING else False
