"""The slow creep of a heart that steadying the whole picture leaves.

A heart that fills the frame hides its own creep, and one in a still egg creeps unlike the rest.
But the mean picture of a whole beat does not beat, so one beat can be laid on another.
"""

import cv2
import numpy as np

from stavos.arrays import Array, Floats
from stavos.heart.locating.search import Heart
from stavos.imaging.geometry import compose, covered, invert
from stavos.imaging.registering import IDENTITY, bands
from stavos.recordings.footage import Footage

_SIZE_PX = 48
#: One beat in so many seconds is compared, in at most so many frames.
_EVERY_S, _MOST_FRAMES = 1.5, 10
#: Beats whose pictures correlate less than this cannot be laid on each other.
_ALIKE = 0.6
#: A creep of under this share of the heart's window does no harm.
_HARMLESS = 0.01


def followed(footage: Footage, times_s: Floats, heart: Heart, cycles: Floats) -> Floats:
    """The heart's motions, with its creep through these cycles (N x 2) added."""
    cycles = cycles[np.unique(cycles[:, 0] // _EVERY_S, return_index=True)[1]]
    placement = heart.window.placement(_SIZE_PX)
    placements = compose(heart.motions, placement)
    pictures = [_picture(footage, placements, *np.searchsorted(times_s, one)) for one in cycles]
    middle, shifts = len(cycles) // 2, np.zeros((len(cycles), 2))
    for number in (*range(middle + 1, len(cycles)), *reversed(range(middle))):
        start = shifts[number - np.sign(number - middle)]
        shifts[number] = _shift(pictures[middle], pictures[number], start)
    if np.ptp(shifts, 0).max() < _HARMLESS * _SIZE_PX:
        return heart.motions
    moves = np.tile(IDENTITY, (len(times_s), 1, 1))
    for axis in (0, 1):
        moves[:, axis, 2] = np.interp(times_s, cycles.mean(1), shifts[:, axis])
    return compose(compose(placements, moves), invert(placement))


def _picture(footage: Footage, placements: Floats, first: int, last: int) -> tuple[Array, Array]:
    """The detail in one beat's mean, and where it lies within the frame."""
    indexes = range(first, max(last, first + 1), 1 + (last - first - 1) // _MOST_FRAMES or 1)
    mean = np.mean([footage.piece(one, placements[one], _SIZE_PX, True) for one in indexes], 0)
    inside = covered(placements[first], _SIZE_PX, footage.shape).view(np.uint8)
    return bands(mean.astype(np.float32)), cv2.erode(inside, np.ones((7, 7), np.uint8))


def _shift(reference: tuple[Array, Array], other: tuple[Array, Array], start: Floats) -> Floats:
    move = np.column_stack([np.eye(2), start]).astype(np.float32)
    settled = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 1e-4
    try:
        alike, found = cv2.findTransformECC(
            reference[0], other[0], move, cv2.MOTION_TRANSLATION, settled, other[1], 3
        )
    except cv2.error:  # they have nothing in common
        return start
    return np.asarray(found[:, 2]) if alike > _ALIKE else start
