"""The STA score of the STAVOS paper (section 3.2): how sharp the image is along an outline."""

import cv2
import numpy as np

from stavos.arrays import Array

_KERNEL = np.ones((3, 3), np.uint8)


def sta_score(grey: Array, mask: Array) -> float:
    """The mean Sobel magnitude between the dilated and the eroded mask; 0 for an empty mask."""
    band = cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_GRADIENT, _KERNEL)
    along_x, along_y = cv2.Sobel(grey, cv2.CV_32F, 1, 0), cv2.Sobel(grey, cv2.CV_32F, 0, 1)
    return float(cv2.mean(cv2.magnitude(along_x, along_y), band)[0])
