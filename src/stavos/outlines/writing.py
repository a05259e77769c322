"""Outlines as polygons with few enough points to correct by hand, and as LabelMe files."""

import base64
import json
from collections.abc import Mapping

import cv2
import numpy as np

from stavos.arrays import Array, Floats
from stavos.imaging.geometry import compose, reduction, scale_of

_POINTS = 32


def polygon_of(coverage: Array, placement: Floats | None = None, count: int = _POINTS) -> Floats:
    """N x 2 in the frame, through the centres of the mask's outermost pixels; empty if it is.

    `coverage` is booleans, or uint8 from 0 to 255.
    """
    placement = np.eye(2, 3) if placement is None else placement
    fine: Array = coverage.astype(np.uint8) * np.uint8(255 if coverage.dtype == bool else 1)
    if (zoom := min(4, round(scale_of(placement)))) > 1:
        fine = cv2.resize(fine, None, fx=zoom, fy=zoom)
        placement = compose(placement, reduction(1 / zoom))
    contours, _ = cv2.findContours(
        (fine > 127).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE
    )
    if not contours:
        return np.empty((0, 2))
    contour = max(contours, key=cv2.contourArea)[:, 0]
    reach = len(contour) // (3 * count)
    around = np.arange(-1, count + 1)[:, None] * len(contour) // count
    points = contour.take(around + np.arange(-reach, reach + 1), 0, mode="wrap").mean(1)
    points, along = points[1:-1], points[2:] - points[:-2]
    inwards = along[:, ::-1] * [1, -1] / (np.hypot(*along.T)[:, None] + 1e-9)
    points = points + inwards * (0.5 / scale_of(placement) - 0.5)
    return np.asarray(np.round(points @ placement[:, :2].T + placement[:, 2], 2))


def labelme_document(
    polygons: Mapping[str, Floats],
    shape: tuple[int, int],
    picture_name: str = "",
    png: bytes = b"",
    frames: Mapping[str, int] | None = None,
) -> bytes:
    """By chamber. With `frames`, each chamber's shape states the frame that it was drawn on."""
    shapes = [
        {
            "label": chamber,
            "points": np.asarray(points).tolist(),
            "group_id": None,
            "shape_type": "polygon" if len(points) > 1 else "point",
            "flags": {},
            **({"frame": frames[chamber]} if frames else {}),
        }
        for chamber, points in polygons.items()
    ]
    document: dict[str, object] = {
        "version": "5.0.1",
        "flags": {},
        "shapes": shapes,
        "imagePath": picture_name,
        "imageData": base64.b64encode(png).decode() or None,
        "imageHeight": shape[0],
        "imageWidth": shape[1],
    }
    return json.dumps(document, indent=1).encode()
