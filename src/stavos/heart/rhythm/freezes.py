"""Whether it was the camera or the heart that stopped, when the whole picture stands still.

A camera's noise goes on through a pause, and not through a freeze. But a codec removes noise, and
goes on refining a frozen picture. Then the beats tell: behind a frozen camera the heart keeps time,
and after a pause it goes on from where it stood.
"""

from dataclasses import dataclass, replace
from itertools import islice, pairwise, takewhile

import cv2
import numpy as np

from stavos.arrays import Array, Floats
from stavos.heart.rhythm.beats import PAUSE_PERIODS, Beats

#: A noisy camera changes this share of its quietest pixels in each frame. In a drawing, fewer than
#: the second share ever change.
_NOISY, _DRAWN = 0.12, 0.5
#: The picture stands still if it changes this share as many pixels as it usually does.
_STILL = 0.25
#: A codec repeats a frozen picture exactly in at least this share of its frames.
_EXACT = 0.35
#: Two frames show one picture if no pixel differs by this share of what a beat does in a frame.
_SAME = 0.5
#: In periods: how closely a heart keeps time across a freeze, and how long it rests between beats.
_IN_STEP, _REST = 0.17, 0.3


@dataclass(frozen=True)
class Standstill:
    #: The frames that repeat the one before, or nearly.
    frames: slice
    #: Whether the pixels alone say that the camera froze, and whether they leave no doubt.
    frozen: bool
    sure: bool
    #: What holds if the beats cannot tell either: frozen, not frozen, or None for not known.
    otherwise: bool | None
    #: How many frames before it show the same picture, which a codec was still refining.
    lead: int = 0

    def judged(self, times_s: Floats, beats: Beats) -> "Standstill":
        """With the evidence of the beats before and after it. Not `sure` if nobody can say."""
        start_s, end_s = times_s[[self.frames.start - 1, self.frames.stop - 1]]
        if self.sure or beats.rate_bpm is None or end_s - start_s < beats.period_s / 2:
            return replace(self, sure=True)
        before_s, after_s = (
            beats.times_s[side] for side in (beats.times_s < start_s, beats.times_s > end_s)
        )
        between = (np.append(after_s, times_s[-1])[0] - np.append(0, before_s)[-1]) / beats.period_s
        if between < PAUSE_PERIODS and not self.frozen:
            return replace(self, sure=True)
        still_s = end_s - times_s[self.frames.start - 1 - self.lead]
        frozen, moving = self.otherwise, between - still_s / beats.period_s
        if moving > PAUSE_PERIODS + 1:  # the heart was silent while the picture changed, too
            frozen = False
        elif len(before_s) and len(after_s):
            if abs(between - round(between)) > _IN_STEP + beats.unevenness:
                frozen = False
            elif (self.frozen or frozen is None) and _IN_STEP < moving % 1 < 1 - _REST:
                frozen = True
            elif abs(moving - round(moving)) < _IN_STEP:  # it also went on from where it stood
                frozen = frozen and None
        return self if frozen is None else replace(self, frozen=frozen, sure=True)


def standstills(thumbnails: Array) -> list[Standstill]:
    changed = (
        np.stack([cv2.compare(*pair, cv2.CMP_NE)[::2, ::2] for pair in pairwise(thumbnails)]) > 0
    )
    shares = np.append(np.nan, changed.mean((1, 2)))
    if not (shares > 0).any():
        return []

    def is_same(first: int, second: int) -> bool:
        return bool(max(apart(first, one) for one in range(first, second + 1)) <= _SAME * brisk)

    def apart(first: int, second: int) -> float:
        return cv2.norm(thumbnails[first], thumbnails[second], cv2.NORM_INF)

    brisk = np.percentile([apart(index - 1, index) for index in range(1, len(shares))], 70)
    usual = np.percentile(shares[shares > 0], 70)
    still = shares < _STILL * usual
    by_pixel = changed[~still[1:]].mean(0)
    reached = np.mean(by_pixel > 0)  # some are saturated
    noisy = bool(np.percentile(by_pixel[by_pixel > 0], 25) * reached > _NOISY)
    # A codec renews every pixel in a key frame and refines it in the next, which is no motion.
    amid = (
        np.convolve(still, np.ones(7))[3:-3] >= 5
    )  # and not each frame twice, as a converter has it
    for last, following in pairwise(np.flatnonzero(still).tolist()):
        if 1 < following - last <= 3 and amid[last + 1] and is_same(last, following):
            still[last:following] = True
    # By their light, as nothing need change in the black around a fluorescent heart.
    light = thumbnails[0, ::2, ::2] - float(thumbnails[0].min())
    drawn = light[by_pixel > 0].sum() <= _DRAWN * light.sum()
    found = []
    edges = np.flatnonzero(np.diff(still, prepend=False, append=False))
    for start, stop in edges.reshape(-1, 2).tolist():
        exact = bool(np.mean(shares[start:stop] == 0) >= _EXACT)
        faint = stop - start > 3 and np.median(shares[start:stop]) < _STILL * usual / 2
        frozen = noisy and bool(exact or faint)
        otherwise = bool(exact and not drawn) or (
            None if frozen or (faint and not drawn) else False
        )
        alike = (apart(one, start - 1) <= _SAME * brisk for one in range(start - 2, -1, -1))
        lead = len(list(takewhile(bool, islice(alike, stop - start))))
        # Beside a real freeze there is noise again, and not more of the same picture.
        alone = max(still[max(start - 4, 0) : start].sum(), still[stop : stop + 4].sum()) < 3
        sure = bool(frozen and exact and alone)
        found.append(Standstill(slice(start, stop), frozen, sure, otherwise, lead))
    return found


def frozen_frames(found: list[Standstill], count: int) -> Array:
    frozen = np.zeros(count, bool)
    for one in found:
        frozen[one.frames] = one.frozen
    return frozen
