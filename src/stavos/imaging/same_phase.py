"""Same-phase averaging over beats, and key frames that stand for the others of their phase.

Blood cells speckle every frame differently while the wall returns to the same place, so the mean
of a few frames of one phase shows the wall far better than one frame does. Such frames are found by
their appearance, not by their times, so this assumes no regular rhythm.
"""

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from stavos.arrays import Array
from stavos.imaging.components import main_components

_BLOCK_FRAMES = 256
_COMPARED_PX = 24
#: Frames of one phase differ by less than this share of the squared distance between opposites.
_NEAR = 0.2
#: Noise is taken to make at most this share of that distance.
_MOSTLY_NOISE = 0.7
#: A beat passes through a frame's phase while it is nearer than this share of the furthest.
_SAME_PASSAGE = 0.35
#: A frame that is further than this from every key frame becomes one.
_REPRESENTED = 0.12
#: How many frames make a mean, and by about what share of the whole beat it may miss the frame's
#: own phase. Key frames lie further apart, and a strict fit would magnify their errors.
_PICTURES, _GUIDE, _MASKS = (6, 0.06), (16, 0.04), (12, 0.12)


def appearances(frames: Array, weights: Array | None = None) -> Array:
    """A row for each frame: its small picture, free of the lamp, less the mean of all.

    `weights` is S x S and uint8: how much each pixel counts.
    """
    column, size = frames.reshape(-1, *frames.shape[2:]), (_COMPARED_PX, _COMPARED_PX * len(frames))
    pictures = cv2.resize(column, size, interpolation=cv2.INTER_AREA)
    pictures = pictures.reshape(len(frames), -1).astype(np.float32)
    if weights is not None:
        small = cv2.resize(weights, size[:1] * 2, interpolation=cv2.INTER_AREA)
        pictures *= np.repeat(small, pictures.shape[1] // small.size) / np.float32(255)
    pictures /= pictures.mean(1, keepdims=True) + 1
    return np.asarray(pictures - pictures.mean(0))


def in_other_beats(pictures: Array, frame: int) -> list[int]:
    """In each other beat, the frame whose `appearances` are most like this one's."""
    apart = np.square(pictures - pictures[frame]).sum(1)
    near = np.flatnonzero(apart <= _SAME_PASSAGE * np.percentile(apart, 90))
    runs = np.split(near, np.flatnonzero(np.diff(near) > 1) + 1)
    return [int(run[apart[run].argmin()]) for run in runs if frame not in run]


class Mixing(NamedTuple):
    """For each new image, a row of float32 weights on the images with these numbers."""

    weights: Array
    sources: Array


def mix(mixings: Iterable[Mixing], images: Array) -> Array:
    """From uint8 images to uint8 images."""
    rows = images.reshape(len(images), -1)
    parts = (weights @ rows[sources].astype(np.float32) for weights, sources in mixings)
    mixed = np.concatenate(
        [cv2.convertScaleAbs(np.maximum(one, 0, out=one)) for one in parts if len(one)]
    )
    return mixed.reshape(-1, *images.shape[1:])


class SamePhase:
    """Found once in a clip's frames. It gives the mixings for those frames or for their masks."""

    def __init__(self, frames: Array, weights: Array | None = None) -> None:
        """`frames` is T x S x S (x C). They are compared by their `appearances`."""
        numbers = np.array_split(np.arange(len(frames)), -(-len(frames) // _BLOCK_FRAMES))
        self._blocks = [
            _Block(appearances(frames[some[0] : some[-1] + 1], weights), some) for some in numbers
        ]

    def average(self, wanted: Array | None = None) -> list[Mixing]:
        """The mean for each frame, or for those at the rising `wanted`."""
        means = []
        for block in self._blocks:
            every = block.numbers
            rows = every if wanted is None else np.intersect1d(every, wanted)
            means.append(_of_used(block.mixing(rows, every, *_PICTURES), every))
        return means

    def guide(self, frame: int) -> Mixing:
        """The mean of more frames than `average` takes: an error in the guide is in every mask."""
        block = next(one for one in self._blocks if frame <= one.numbers[-1])
        return _of_used(block.mixing(np.array([frame]), block.numbers, *_GUIDE), block.numbers)

    def key_frames(self, count: int) -> Array:
        """About `count` of each block, covering every appearance, with similar ones adjacent."""
        return np.concatenate([block.key_frames(count) for block in self._blocks])

    def spread(self, known: Array, scores: Array) -> tuple[list[Mixing], Array]:
        """A mask and a score for every frame, from those of the frames at `known`."""
        masks, all_scores = [], []
        for block in self._blocks:
            own = np.flatnonzero(np.isin(known, block.numbers))
            weights = block.mixing(block.numbers, known[own], *_MASKS)
            masks.append(Mixing(weights, own))
            # Weights may be negative, which would carry a score out of its range.
            all_scores.append(np.abs(weights) @ scores[own] / np.abs(weights).sum(1))
        return masks, np.concatenate(all_scores)


def _of_used(weights: Array, sources: Array) -> Mixing:
    used = weights.any(0)
    return Mixing(weights[:, used], sources[used])


class _Block:
    """Frames in a row, among which those of the same phase are sought."""

    def __init__(self, pictures: Array, numbers: Array) -> None:
        self.numbers = numbers
        products = (pictures @ pictures.T).astype(float)
        apart = np.diag(products)[:, None] + np.diag(products) - 2 * products
        # Noise keeps even the most alike apart. Left in, it would stop the averaging that it needs.
        nearest = np.sort(apart, 1)[:, min(1, len(apart) - 1)]
        opposite = np.percentile(apart, 85) + 1e-12
        noise = min(np.median(nearest), _MOSTLY_NOISE * opposite)
        apart, opposite = apart - noise, opposite - noise
        np.fill_diagonal(apart, -1)
        strengths, ways = main_components(products, 3)
        # Squared distances between frames, and each frame's place along the three main changes.
        # Both are in units of the distance between opposite phases.
        self._apart = apart / opposite
        self._places = ways * np.sqrt(np.abs(strengths) / opposite)

    def key_frames(self, wanted: int) -> Array:
        count = len(self.numbers)
        # The way round the beat. Even steps along it favour the phases that last, ED and ES.
        order = np.argsort(np.angle(self._places[:, -1] + 1j * self._places[:, -2:][:, 0]))
        chosen = np.zeros(count, bool)
        chosen[order[np.linspace(0, count - 1, 2 * wanted // 3).round().astype(int)]] = True
        astray = np.square(self._places[:, None] - self._places).sum(2)
        for _ in range(wanted // 3):  # then the rare ones
            chosen[np.where(chosen, -1, astray[:, chosen].min(1)).argmax()] = True
        nearest = self._apart[chosen].min(0)
        while nearest.max() > _REPRESENTED:
            chosen[nearest.argmax()] = True
            nearest = np.minimum(nearest, self._apart[nearest.argmax()])
        in_order: Array = order[chosen[order]]
        return np.asarray(self.numbers[in_order])

    def mixing(self, frames: Array, sources: Array, count: int, tolerance: float) -> Array:
        """A row of weights on the sources for each frame, with at most `count` that are not 0.

        Plain means would pull the fullest frames towards emptier ones and understate the beat.
        These weights keep each frame's own place.
        """
        rows, columns = frames - self.numbers[0], sources - self.numbers[0]
        apart, count = self._apart[np.ix_(rows, columns)], min(count, len(columns))
        nearest = np.argsort(apart, 1, kind="stable")[:, :count]
        near = np.take_along_axis(apart, nearest, 1) < _NEAR
        offsets = (self._places[columns[nearest]] - self._places[rows, None]) / tolerance
        costs = count * offsets @ offsets.swapaxes(1, 2)
        costs += np.eye(count) * np.where(near, 1, 1e9)[:, None]
        weights = np.linalg.solve(costs, np.ones((len(rows), count, 1)))[..., 0]
        mixing = np.zeros(apart.shape, np.float32)
        np.put_along_axis(mixing, nearest, weights / weights.sum(1, keepdims=True), 1)
        return mixing
