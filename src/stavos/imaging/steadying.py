"""Take the lamp's flicker and the embryo's or the stage's motion out of the thumbnails."""

from collections.abc import Iterable
from functools import cache

import cv2
import numpy as np

from stavos.arrays import Array, Floats
from stavos.imaging.geometry import Window, compose, cut, invert, pixel_grid, reduction
from stavos.imaging.registering import BACKWARDS, IDENTITY, Registration, bands, undo
from stavos.recordings.footage import Footage, Thumbnails

#: Added to the light under its root, as a share of white: a camera has noise in the dark too.
_DARK = 0.02
_FROM_HALF = reduction(2)
_FOUND_AGAIN = 0.7
#: A jolt changes the picture this many times more than the brisker steps of a beat do.
_JOLT = 3
#: A lamp flickers if its brightness has this SD as a share of itself, and if each quarter of the
#: picture follows it this closely. A heart that fills the frame darkens some parts as others pale.
_FLICKER, _EVERYWHERE = 0.004, 0.8
#: The lamp is measured on at most so many pixels of a frame, and so many over all frames.
_ENOUGH_PIXELS, _MOST_SAMPLES = 1200, 3_000_000


class SteadyView:
    """Thumbnails as the square root of light, in which shot noise is the same everywhere."""

    def __init__(self, footage: Footage, thumbnails: Thumbnails | None = None) -> None:
        thumbnails = thumbnails or Thumbnails(
            footage.thumbnail_factor, footage.thumbnails.__getitem__
        )
        self._thumbnail, self._black = thumbnails.at, footage.black
        #: From a thumbnail's pixels to the frame's.
        self.to_frame = reduction(thumbnails.factor)
        every = -(-len(footage) // 9)
        some = footage.thumbnails[::every, ::2, ::2].astype(np.float32) - footage.black
        self._white = max(float(np.percentile(some, 99)), 1e-12)
        #: The lamp's brightness in each frame, relative to the reference frame.
        self.gains = np.ones(len(footage))
        #: T x (0 or 2): the courses in time that a flickering lamp leaves in pixels that saturate.
        self.flicker = np.ones((len(footage), 0))
        #: T x 2 x 3: from the reference frame's thumbnail to each frame's.
        self.motions = np.tile(IDENTITY, (len(footage), 1, 1))
        self.moving = False
        #: The frames at which the picture leaps in a way that steadying did not undo.
        self.jolts = np.empty(0, int)
        typical = int(np.abs(some - np.median(some, 0)).mean((1, 2)).argmin()) * every
        self.reference = self.frame(typical)
        changes = np.array(
            [_unlikeness(one, footage.thumbnails[typical]) for one in footage.thumbnails]
        )
        if (motions := Registration(self.reference).motions(self.frame, changes)) is not None:
            self.motions, self.moving = motions, True
        self._measure_lamp()

    def frame(self, index: int) -> Array:
        root = self._root(self._thumbnail(index), index)
        return undo(root, self.motions[index]) if self.moving else root

    def halved(self, index: int, steady: bool = True) -> Array:
        """`halve(frame(index))`, for much less work."""
        light = self._thumbnail(index).astype(np.float32)
        return self._root(halve(light, self.motions[index] if steady else IDENTITY), index)

    def _root(self, pixels: Array, index: int) -> Array:
        scale = 1 / (self._white * self.gains[index])
        offset = _DARK - scale * self._black
        return cv2.sqrt(cv2.addWeighted(pixels, scale, pixels, 0, offset, dtype=cv2.CV_32F))

    def frames(self, indexes: Iterable[int]) -> Array:
        return np.stack([self.frame(index) for index in indexes])

    def frame_motions(self, motions: Floats | None = None) -> Floats:
        """The picture's motions, or those given, in the full frame's pixels."""
        to_frame = self.to_frame
        return compose(
            to_frame, compose(self.motions if motions is None else motions, invert(to_frame))
        )

    def shared_region(self) -> Array:
        """The part of the reference that nearly every frame shows."""
        shown = np.ones_like(self.reference)
        if self.moving:
            size = shown.shape[::-1]
            some = self.motions[:: -(-len(self.motions) // 64)]
            shown = np.min([cv2.warpAffine(shown, one, size, flags=BACKWARDS) for one in some], 0)
        return np.asarray(shown > 0.99)

    def follow(self, window: Window, seen: Array) -> Floats:
        """The motions of a part of the picture, found again where it moved and the rest did not."""

        def picture(indexes: Array) -> Array:
            return bands(self.frames(indexes[:: -(-len(indexes) // 32)]).mean(0))

        side = int(np.clip(0.7 * window.side_px, 4, min(self.reference.shape)))
        placement = Window(window.x_px, window.y_px, side).placement(side)
        template, lost = cut(picture(np.flatnonzero(seen)), placement, side), np.flatnonzero(~seen)
        motions = self.motions.copy()
        breaks = (np.diff(lost) > 1) | np.isin(lost[1:], self.jolts)
        for run in np.split(lost, np.flatnonzero(breaks) + 1):
            matches = cv2.matchTemplate(picture(run), template, cv2.TM_CCOEFF_NORMED)
            finer = cv2.resize(matches, None, fx=4, fy=4, interpolation=cv2.INTER_CUBIC)
            _, best, _, corner = cv2.minMaxLoc(finer)
            if best > _FOUND_AGAIN:
                shift = (np.array(corner) + 0.5) / 4 - 0.5 - placement[:, 2]
                motions[run] = compose(motions[run], np.column_stack([np.eye(2), shift]))
        return motions

    def _measure_lamp(self) -> None:
        reference = self.reference[1::3, 1::3]
        # Saturated and black pixels do not follow the lamp.
        usable = (reference < 0.99 * reference.max()) & (reference > 0.3)
        most = min(_ENOUGH_PIXELS, _MOST_SAMPLES // len(self.gains))
        every = 1 + np.count_nonzero(usable) // most
        usable &= usable.cumsum().reshape(usable.shape) % every == 0
        if np.count_nonzero(usable) > 20:
            placements, kept = compose(self.motions, reduction(3)), np.flatnonzero(usable)
            samples = (
                undo(self._thumbnail(index).astype(np.float32), placement, usable.shape).take(kept)
                for index, placement in enumerate(placements)
            )
            light = self._root(np.array(list(samples)), 0)
            ratios = (light**2 - _DARK) / (reference[usable] ** 2 - _DARK)
            gains, *parts = (_middle_mean(one) for one in (ratios, *np.array_split(ratios, 4, 1)))
            lamp = np.log(np.maximum(gains, 0.05))
            if lamp.std() > _FLICKER and all(
                _correlation(gains, one) > _EVERYWHERE for one in parts
            ):
                self.gains, self.flicker = np.exp(lamp), np.column_stack([lamp, lamp**2])
            steps = np.abs(np.diff(light / light.mean(1, keepdims=True), axis=0)).mean(1)
            self.jolts = 1 + np.flatnonzero(steps > _JOLT * np.percentile(np.r_[steps, 0], 92))


def _middle_mean(rows: Array) -> Floats:
    """Of the middle third of each row's values."""
    third = rows.shape[1] // 3
    return np.asarray(np.sort(rows, 1)[:, third:-third].mean(1), float)


def _correlation(first: Floats, second: Floats) -> float:
    return float(np.mean((first - first.mean()) * second) / (first.std() * second.std() + 1e-30))


def predicted_changes(still: Array, waves: int = 0) -> Array:
    """Pixels x R, orthonormal: how a small shift or turn, the focus and the lamp change a picture.

    And patches of light in its first channel, with up to so many half `waves` across it.
    """
    still = still.reshape(*still.shape[:2], -1)
    x, y = (axis[..., None] / axis.max() - 0.5 for axis in pixel_grid(*still.shape[:2]))
    down, across = np.gradient(still, axis=(0, 1))
    aspect = len(still) / still.shape[1]
    shapes = [across, down, x * down - aspect * y * across, still]
    shapes += [*np.gradient(across, axis=(0, 1)), np.gradient(down, axis=0)]
    design = np.reshape(shapes, (len(shapes), -1)).astype(float)
    design = np.concatenate([design, _patches(*still.shape, waves)]) if waves else design
    design /= np.linalg.norm(design, axis=1, keepdims=True) + 1e-30
    sizes, ways = np.linalg.eigh(design @ design.T)
    kept = sizes > 1e-6
    return np.asarray(design.T @ (ways[:, kept] / np.sqrt(sizes[kept])), np.float32)


@cache
def _patches(height: int, width: int, channels: int, waves: int) -> Floats:
    """N x pixels."""
    down, across = (
        np.cos(np.outer(range(waves + 1), np.linspace(0, np.pi, side))) for side in (height, width)
    )
    orders = [one for one in np.ndindex(waves + 1, waves + 1) if np.hypot(*one) <= waves]
    first = np.arange(channels) == 0
    return np.array([np.kron(np.kron(down[a], across[b]), first) for a, b in orders])


def halve(picture: Array, motion: Floats = IDENTITY) -> Array:
    """At half the size, with little aliasing, and with a motion undone."""
    smooth, half = cv2.GaussianBlur(picture, (3, 3), 0.6), [side // 2 for side in picture.shape]
    return undo(smooth, compose(motion, _FROM_HALF), tuple(half))


def _unlikeness(thumbnail: Array, reference: Array) -> float:
    """Roughly, and whatever their brightness."""
    first, second = (one[::3, ::3].astype(np.float32).ravel() for one in (thumbnail, reference))
    first *= second.sum() / (first.sum() + 1e-30)
    return cv2.norm(first, second, cv2.NORM_L1)
