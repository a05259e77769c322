"""Average each frame with its twins in other beats.

Blood cells speckle every frame differently while the wall returns to the same place, so the mean
of a few frames of one phase shows the wall far better than one frame does. Twins are found by
their looks, not by their times, so this assumes no regular rhythm.
"""

import cv2
import numpy as np

from stavos.arrays import Array

_TWINS = 6
_BLOCK_FRAMES = 256
_LOOK_PX = 24
#: A twin differs by less than this share of the squared distance between opposite phases.
_NEAR = 0.2
#: The mean may differ from the frame's own phase by about this share of the whole beat.
_TOLERANCE = 0.06


def average_twins(frames: Array, region: slice = np.s_[:]) -> Array:
    """uint8 T x S x S x C. Only the rows and columns in `region` are compared."""
    blocks = np.array_split(frames, -(-len(frames) // _BLOCK_FRAMES))
    return np.concatenate([_average(block, region) for block in blocks])


def _average(frames: Array, region: slice) -> Array:
    count, size = len(frames), (_LOOK_PX, _LOOK_PX)
    if count <= _TWINS:
        return frames
    looks = np.stack(
        [cv2.resize(one[region, region], size, interpolation=cv2.INTER_AREA) for one in frames]
    )
    looks = looks.reshape(count, -1).astype(np.float64)
    looks /= looks.mean(1, keepdims=True) + 1
    looks -= looks.mean(0)
    products = looks @ looks.T
    apart = np.diag(products)[:, None] + np.diag(products) - 2 * products
    opposite = np.percentile(apart, 85) + 1e-12
    np.fill_diagonal(apart, -1)
    twins = np.argsort(apart, 1, kind="stable")[:, :_TWINS]
    near = np.take_along_axis(apart, twins, 1) < _NEAR * opposite

    # Plain means would pull the fullest frames towards emptier ones and understate the beat. These
    # weights keep each frame's own place along the main ways in which the pictures change.
    strengths, ways = np.linalg.eigh(products)
    places = ways[:, -3:] * np.sqrt(np.abs(strengths[-3:]) / opposite)
    offsets = (places[twins] - places[:, None]) / _TOLERANCE
    costs = (
        _TWINS * offsets @ offsets.swapaxes(1, 2) + np.eye(_TWINS) * np.where(near, 1, 1e9)[:, None]
    )
    weights = np.linalg.solve(costs, np.ones((count, _TWINS, 1)))[..., 0]
    mixing = np.zeros((count, count), np.float32)
    np.put_along_axis(mixing, twins, weights / weights.sum(1, keepdims=True), 1)
    mixed = mixing @ frames.reshape(count, -1).astype(np.float32)
    return np.asarray(np.clip(mixed + 0.5, 0, 255), np.uint8).reshape(frames.shape)
