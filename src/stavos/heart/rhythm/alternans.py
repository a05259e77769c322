"""Beats that are strong and weak in turn."""

import cv2
import numpy as np

from stavos.arrays import Floats
from stavos.heart.rhythm.beats import CLEAR, PAUSE_PERIODS, Beats
from stavos.heart.rhythm.fitting import from_each_phase, likenesses
from stavos.heart.rhythm.motion import Motion
from stavos.heart.rhythm.patch import Signals

#: The least difference between strong and weak beats, as a share of their size.
_LEAST = 0.05
#: Where frames happen to fall in a beat makes equal beats differ by up to this, over the square of
#: the frames in a beat.
_SAMPLING = 6.0
#: The difference must stand this many SDs clear of the beats' scatter. Clumps of blood cells make
#: the pictures of equal beats alternate too, but raggedly.
_CLEAR = 5.0


def alternates(sizes: Floats, frames_a_beat: float, least: float = _LEAST) -> bool:
    """`sizes` has a value for each beat in a row, or NaN."""
    logs = np.log(np.maximum(sizes, 1e-30))
    swings = (logs[1:-1] - (logs[2:] + logs[:-2]) / 2) * (-1) ** np.arange(max(0, len(logs) - 2))
    swings = swings[np.isfinite(swings)]
    if len(swings) < 4:
        return False
    swing, scatter = abs(swings.mean()), swings.std(ddof=1) * (1 + (7 / len(swings)) ** 2)
    return bool(swing > max(least, _SAMPLING / frames_a_beat**2, _CLEAR * scatter))


def pictures_alternate(times_s: Floats, signals: Signals, beats: Beats) -> bool:
    """In the pixels in which odd and even beats differ most: the atrium may beat evenly."""
    seen = np.isfinite(signals.values[:, 0])
    motion = Motion(times_s[seen], signals.values[seen], beats.period_s)
    each, _ = motion.around(motion.places(beats.times_s))
    difference = np.tensordot(each[::2].mean(0) - each[1::2].mean(0), signals.pictures, 1)
    weights = cv2.blur(np.square(difference).sum((0, 3)).astype(np.float32), (5, 5))
    motion = Motion(times_s[seen], signals.within(np.sqrt(weights.clip(0)))[seen], beats.period_s)
    sizes = np.linalg.norm(from_each_phase(motion, beats), axis=2)
    sizes[:, np.append(np.diff(beats.times_s) > PAUSE_PERIODS * beats.period_s, False)] = np.nan
    frames_a_beat = beats.period_s / float(np.median(np.diff(times_s[seen])))
    clear = np.median(likenesses(each[::2], np.ones(each[::2].shape[:2], bool))) > CLEAR
    return bool(clear) and any(alternates(row, frames_a_beat) for row in sizes)
