"""Average each frame with its twins in other beats.

Blood cells speckle every frame differently while the wall returns to the same place, so the mean
of a few frames of one phase shows the wall far better than one frame does. Twins are found by
their looks, not by their times, so this assumes no regular rhythm.
"""

import cv2
import numpy as np

from stavos.arrays import Array

_BLOCK_FRAMES = 256
_LOOK_PX = 24
#: A twin differs by less than this share of the squared distance between opposite phases.
_NEAR = 0.2
#: The mean may differ from the frame's own phase by about this share of the whole beat.
_TOLERANCE = 0.06


class Twins:
    """Found once in a clip's frames, and applied to those frames or to their masks."""

    def __init__(self, frames: Array, region: slice = np.s_[:]) -> None:
        """`frames` is T x S x S (x C). Only the rows and columns in `region` are compared."""
        blocks = np.array_split(frames, -(-len(frames) // _BLOCK_FRAMES))
        self._likenesses = [_likeness(block, region) for block in blocks]

    def average(self, images: Array, twins: int = 6) -> Array:
        """uint8, an image for each frame. `twins` counts the frame itself."""
        blocks = np.array_split(images, len(self._likenesses))
        mixed = (
            _mixing(*likeness, min(twins, len(block)))
            @ block.reshape(len(block), -1).astype(np.float32)
            for block, likeness in zip(blocks, self._likenesses, strict=True)
        )
        return np.concatenate([(one + 0.5).clip(0, 255).astype(np.uint8) for one in mixed]).reshape(
            images.shape
        )


def _likeness(frames: Array, region: slice) -> tuple[Array, Array]:
    """Squared distances between frames, and each frame's place along the three main changes.

    Both are in units of the distance between opposite phases.
    """
    count, size = len(frames), (_LOOK_PX, _LOOK_PX)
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
    strengths, ways = np.linalg.eigh(products)
    return apart / opposite, ways[:, -3:] * np.sqrt(np.abs(strengths[-3:]) / opposite)


def _mixing(apart: Array, places: Array, count: int) -> Array:
    """T x T weights.

    Plain means would pull the fullest frames towards emptier ones and understate the beat. These
    weights keep each frame's own place.
    """
    twins = np.argsort(apart, 1, kind="stable")[:, :count]
    near = np.take_along_axis(apart, twins, 1) < _NEAR
    offsets = (places[twins] - places[:, None]) / _TOLERANCE
    costs = (
        count * offsets @ offsets.swapaxes(1, 2) + np.eye(count) * np.where(near, 1, 1e9)[:, None]
    )
    weights = np.linalg.solve(costs, np.ones((len(apart), count, 1)))[..., 0]
    mixing = np.zeros(apart.shape, np.float32)
    np.put_along_axis(mixing, twins, weights / weights.sum(1, keepdims=True), 1)
    return mixing
