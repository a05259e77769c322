"""The STA score of the STAVOS paper (section 3.2): how sharp the image is along an outline."""

from collections.abc import Iterable

import cv2
import numpy as np

from stavos.arrays import Array, Floats

_KERNEL = np.ones((3, 3), np.uint8)


def sta_score(grey: Array, mask: Array) -> float:
    """The mean Sobel magnitude between the dilated and the eroded mask; 0 for an empty mask."""
    return float(sta_scores([grey], mask)[0])


def sta_scores(greys: Iterable[Array], mask: Array) -> Floats:
    """Of several pictures along one outline."""
    band = np.flatnonzero(cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_GRADIENT, _KERNEL))
    slopes = [
        [cv2.Sobel(grey, cv2.CV_32F, *axis).take(band) for axis in ((1, 0), (0, 1))]
        for grey in greys
    ]
    # Not OpenCV's magnitude and mean, whose last digit varies from run to run.
    return np.asarray(np.sqrt(np.square(slopes).sum(1), dtype=float).sum(1) / max(len(band), 1))
