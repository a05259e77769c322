"""Scores of masks against the truth: DAVIS's J and F, and the usual overlap measures."""

import cv2
import numpy as np

from stavos.arrays import Array
from stavos.imaging.geometry import iou

#: DAVIS counts a contour as found within this share of the frame's diagonal.
_CONTOUR_TOLERANCE = 0.008


def _contour(mask: Array) -> Array:
    """Pixels that differ from their neighbour to the right, below, or both."""
    padded = np.pad(mask, ((0, 1), (0, 1)), "edge")
    return np.asarray(
        (mask != padded[:-1, 1:]) | (mask != padded[1:, :-1]) | (mask != padded[1:, 1:])
    )


def contour_f(found: Array, truth: Array) -> float:
    reach = int(np.ceil(_CONTOUR_TOLERANCE * np.hypot(*truth.shape)))
    disc = (np.hypot(*np.ogrid[-reach : reach + 1, -reach : reach + 1]) <= reach).astype(np.uint8)
    ours, theirs = _contour(found), _contour(truth)
    if not ours.any() or not theirs.any():
        return float(ours.any() == theirs.any())
    precision, recall = (
        cv2.dilate(other.view(np.uint8), disc)[one].mean()
        for one, other in ((ours, theirs), (theirs, ours))
    )
    return float(2 * precision * recall / (precision + recall)) if precision + recall else 0.0


def overlap_scores(found: Array, truth: Array) -> dict[str, float]:
    """Over all pixels of boolean masks. A ratio of nothing to nothing is 1."""
    both, ours, theirs = (np.count_nonzero(one) for one in (found & truth, found, truth))
    return {
        "accuracy": float(np.mean(found == truth)),
        "precision": both / ours if ours else float(not theirs),
        "recall": both / theirs if theirs else float(not ours),
        "dice": float(2 * both / (ours + theirs)) if ours + theirs else 1.0,
        "jaccard": iou(found, truth),
    }


def sequence_scores(found: Array, truth: Array) -> dict[str, float]:
    """T x H x W booleans. J and F are means over frames; the rest pool all pixels."""
    j = float(np.mean([iou(*pair) for pair in zip(found, truth, strict=True)]))
    f = float(np.mean([contour_f(*pair) for pair in zip(found, truth, strict=True)]))
    pooled = overlap_scores(found, truth)
    mean_iou = (pooled["jaccard"] + iou(~found, ~truth)) / 2
    return {
        "J": j,
        "F": f,
        "J&F": (j + f) / 2,
        "IoU": pooled["jaccard"],
        "mIoU": mean_iou,
        "Dice": pooled["dice"],
    }
