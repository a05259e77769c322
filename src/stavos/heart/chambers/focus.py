"""Which beats the microscope saw out of focus."""

import cv2
import numpy as np

from stavos.arrays import Array, Floats
from stavos.heart.locating.search import Heart
from stavos.imaging.geometry import compose
from stavos.recordings.footage import Footage

_SIZE_PX = 112
#: A beat is out of focus if its fine detail, for its coarse detail, is below this share of the
#: best.
_IN_FOCUS = 0.8


def blurred_frames(footage: Footage, times_s: Floats, heart: Heart) -> Array:
    """Booleans.

    Each beat is judged at the same phase, which is as sharp in one beat as in the next.
    """
    marks = np.unique(np.searchsorted(times_s, heart.ventricle.times_s).clip(0, len(times_s) - 1))
    placements = compose(heart.motions, heart.window.placement(_SIZE_PX))
    crops = footage.crops(placements, _SIZE_PX, marks.tolist(), grey=True)
    sharpness = np.pad([_sharpness(one) for one in crops], 1, "edge")
    sharpness = np.median(np.lib.stride_tricks.sliding_window_view(sharpness, 3), 1)
    blurred = sharpness < _IN_FOCUS * np.percentile(sharpness, 90)
    return np.asarray(np.interp(np.arange(len(times_s)), marks, blurred) > 0)


def _sharpness(crop: Array) -> float:
    fine, middle, coarse = (
        cv2.GaussianBlur(crop.astype(np.float32), (0, 0), sigma) for sigma in (0.6, 1.4, 4)
    )
    return cv2.norm(fine, middle) / (cv2.norm(middle, coarse) + 1e-6)
