"""Beats that are strong and weak in turn."""

import cv2
import numpy as np

from stavos.arrays import Floats
from stavos.heart.rhythm.beats import CLEAR, EARLY, UNEVEN, Beats
from stavos.heart.rhythm.fitting import likenesses
from stavos.heart.rhythm.motion import Motion
from stavos.heart.rhythm.patch import Signals

#: The least difference between strong and weak beats, as a share of the mean beat.
_LEAST = 0.08
#: Where frames happen to fall in a beat makes equal beats differ by up to this, over the square of
#: the frames in a beat.
_SAMPLING = 8.0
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


def swing(beats: Floats, frames_a_beat: float, errors: float = _ERRORS) -> float:
    """How far odd and even beats differ, as a share of their mean; 0 if it may be chance.

    `beats` has a value or a row of values for each beat in turn, or NaN.
    """
    rows = beats.reshape(len(beats), -1)
    swings = rows[1:-1] - (rows[2:] + rows[:-2]) / 2
    swings[1::2] *= -1
    swings = swings[np.isfinite(swings).all(1)]
    if (count := len(swings)) < 4:
        return 0.0
    size = np.linalg.norm(swings.mean(0))
    error = np.sqrt(swings.var(0, ddof=1).sum() / count) * (1 + (3 / count) ** 2)
    share = float(size / (np.linalg.norm(np.nanmean(rows, 0)) + 1e-30))
    clear = size > errors * (3 - beats.ndim) * error
    # Less evidence against chance calls for more against the frame rate.
    in_turn = np.interp(abs(frames_a_beat % 1 - 0.5), *_FROM_HALF)
    least = max(_LEAST, in_turn * _SAMPLING * _ERRORS / errors / frames_a_beat**2)
    return share if clear and share > least else 0.0


def pictures_alternate(times_s: Floats, signals: Signals, beats: Beats) -> bool | None:
    """In the pixels in which odd and even beats differ most: the atrium may beat evenly.

    None if that is in doubt, or if they differ so much that every second beat may be blocked.
    """
    if beats.unevenness > UNEVEN:
        return False
    seen = np.isfinite(signals.values[:, 0])
    motion = Motion(times_s[seen], signals.values[seen], beats.period_s)
    whole, _ = motion.around(marks := motion.places(beats.times_s))
    difference = np.tensordot(whole[::2].mean(0) - whole[1::2].mean(0), signals.pictures, 1)
    weights = cv2.blur(np.square(difference).sum((0, 3)).astype(np.float32), (5, 5))
    motion = Motion(times_s[seen], signals.within(np.sqrt(weights.clip(0)))[seen], beats.period_s)
    each, shown = motion.around(marks)
    late = np.diff(beats.times_s) > (2 - EARLY) * beats.period_s
    each[~shown.all(1) | np.append(late, False) | np.append(False, late)] = np.nan
    frames_a_beat = beats.period_s / float(np.median(np.diff(times_s[seen])))
    sure = swing(rows := each.reshape(len(each), -1), frames_a_beat)
    share = sure or swing(rows, frames_a_beat, _SUSPECT)
    if share < _WEAK:
        return None if share and not sure else bool(sure)
    clear = np.median(likenesses(whole[::2], np.ones(whole[::2].shape[:2], bool))) > CLEAR
    return None if clear or share > _MISSING else False
