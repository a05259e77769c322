"""The last test before a heart is called stopped: does any small place hold one steady tone?

Beats that are too faint to be told one by one still add up at their rate and at twice that.
"""

import cv2
import numpy as np

from stavos.arrays import Array, Floats
from stavos.heart.locating.periodicity import blurred, first_stretch
from stavos.heart.locating.sway import Sway
from stavos.heart.rhythm.beats import CONVINCING, FASTEST_BPM
from stavos.imaging.steadying import SteadyView

#: In cells: the smallest heart changes at scales between the first two, over a place of the third.
_FINE, _BROAD, _PLACE = 0.8, 4.0, 2.4
#: Anything slower is lost among glare and drift.
_SLOWEST_BPM = 36
#: A beat's second harmonic has about this share of the evidence of its first.
_OVERTONE = 0.6
#: A faint heart's evidence grows with each frame. In fewer than these, less of it must do.
_AMPLE_FRAMES = 90


def holds_tone(view: SteadyView, times_s: Floats, shown: Array, cells: Array) -> bool:
    """Among these `cells` of the frames at `shown`, by more than noise does anywhere by chance."""
    at_s, pictures = first_stretch(view, times_s, shown)
    fps, step = 1 / float(np.median(np.diff(at_s))), 0.5 / float(np.ptp(at_s))
    hertz = step * np.arange(_SLOWEST_BPM / 60 // step, min(0.49 * fps, FASTEST_BPM / 30) / step)
    if len(hertz) < 8 or not cells.any():
        return False
    pictures -= pictures.mean(0)
    for one in pictures:
        one[:] = cv2.GaussianBlur(one, (0, 0), _FINE) - cv2.GaussianBlur(one, (0, 0), _BROAD)
    turns = (2 * np.pi * np.outer(at_s, hertz)).astype(np.float32)
    power = sum(np.square(np.tensordot(pictures, wave(turns), (0, 0))) for wave in (np.cos, np.sin))
    scores = _standard_scores(np.asarray(power), cells)

    def apart_from(tones: Floats) -> Floats:
        """Tones x frequencies. Above half the frame rate a tone folds back."""
        return np.asarray(np.abs(np.abs((tones + fps / 2) % fps - fps / 2)[:, None] - hertz))

    if sway := Sway(times_s, view.motions[..., 2]).hertz:  # the stage's own, and its overtones
        scores *= (apart_from(sway * np.arange(1, 5)) > 2 * step).all(0)
    second = apart_from(2 * hertz).argmin(1)
    apart = np.abs(second - np.arange(len(hertz))) > 3
    both = (scores + scores[:, second] * apart * np.float32(_OVERTONE)) / np.hypot(1, _OVERTONE)
    both = both[:, hertz < FASTEST_BPM / 60]
    enough = CONVINCING * min(1, len(at_s) / _AMPLE_FRAMES) ** 2
    return bool(max(both.max(), 0) ** 2 / 2 - np.log(both.size / _PLACE**2) > enough)


def _standard_scores(power: Array, cells: Array) -> Array:
    """Cells x frequencies, from H x W x frequencies: noise gives normal values of unit spread."""
    # What a frequency has everywhere is the lamp's, and what a cell has at all of them is noise.
    power /= np.median(power[cells][::3], 0) + 1e-30
    power /= np.minimum(power, 3 * power.mean(2, keepdims=True)).mean(2, keepdims=True) + 1e-9
    roots = np.cbrt(blurred(power * cells[..., None], _PLACE))
    scores = (roots - roots[cells].mean(0)) / (roots[cells].std(0) + 1e-9)
    # An edge that jitters moves as one, so its chance peaks are higher.
    spreads = cv2.blur(np.minimum(np.square(scores), 4).mean(2), (3, 3))
    return np.asarray(scores[cells] / np.sqrt(np.maximum(spreads[cells], 1))[:, None])
