"""The STA score of the STAVOS paper (section 3.2): how sharp the image is along an outline."""

import cv2
import numpy as np

from stavos.arrays import Array

_KERNEL = np.ones((3, 3), np.uint8)


def sta_score(grey: Array, mask: Array) -> float:
    """The mean Sobel magnitude between the dilated and the eroded mask; 0 for an empty mask."""
    band = cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_GRADIENT, _KERNEL)
    along_x, along_y = cv2.Sobel(grey, cv2.CV_32F, 1, 0), cv2.Sobel(grey, cv2.CV_32F, 0, 1)
    # Not OpenCV's magnitude and mean, whose last digit varies from run to run.
    squares = (along_x**2 + along_y**2)[band > 0]
    return float(np.sqrt(squares, dtype=float).mean()) if len(squares) else 0.0
