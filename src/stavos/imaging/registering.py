"""The rigid motion that takes a reference picture to each frame."""

import math
from collections.abc import Callable

import cv2
import numpy as np

from stavos.arrays import Array, Floats
from stavos.imaging.geometry import compose, invert, pixel_grid

IDENTITY: Floats = np.eye(2, 3)
BACKWARDS = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
#: Motion is real if undoing it removes this share of a frame's difference from the reference. A
#: beat is no rigid motion, and undoing that removes little.
_EXPLAINED = 0.45
_PROBES = 12
#: Slighter motion is real if the parts of the picture agree on it. So many lie along each side.
_PARTS = 5
_MOST_STEPS, _SETTLED_PX = 12, 0.06
#: Smoothed pictures this large are compared at every second pixel, which loses nothing.
_LARGE_PX = 48


class Registration:
    def __init__(self, reference: Array) -> None:
        self._reference, target = reference, _smooth(reference)
        self._step = step = 1 + (min(reference.shape) >= _LARGE_PX)
        self._grid = np.array([step, step, 1.0])
        self._target = np.ascontiguousarray(target[::step, ::step])
        self._solver = _solver(target, step)
        self._middle = [(side - 1) / 2 for side in reference.shape[::-1]]

    def motions(self, frame: Callable[[int], Array], changes: Floats) -> Floats | None:
        """T x 2 x 3, or None if the picture holds still.

        `changes` says roughly how far each frame is from the reference.
        """
        order, count = np.argsort(changes).tolist(), len(changes)
        probes = {*order[-_PROBES // 2 :], *np.linspace(0, count - 1, _PROBES // 2, dtype=int)}
        pictures = [frame(index) for index in probes]
        floor = self._refine(frame(order[1]), IDENTITY, 0)[0]
        fits = [self._fit(picture, IDENTITY, 3 * floor, turning=False) for picture in pictures]
        self._distrust([self._left(one, fit[1]) for one, fit in zip(pictures, fits, strict=True)])
        unlike = np.array([self._refine(picture, IDENTITY, 0)[0] for picture in pictures])
        misses = np.array([miss for miss, _ in fits])
        real = (unlike > 1.5 * floor) & (misses < (1 - _EXPLAINED) * unlike)
        if real.sum() < 2:
            # Real motion is plainest where it is largest. A beat passes for it only where slight.
            refined = [
                self._refine(one, fit[1])[1] for one, fit in zip(pictures, fits, strict=True)
            ]
            for probe in np.argsort(list(map(self._travel_px, refined)))[-_PROBES // 3 :]:
                real[probe] |= self._agreed(pictures[probe], refined[probe])
        if real.sum() < 2:
            return None
        motions, motion, usual = np.empty((count, 2, 3)), IDENTITY, 0.0
        for index in range(count):
            miss, motion = self._fit(frame(index), motion, 2 * usual)
            usual = miss if index < 2 else 0.8 * usual + 0.2 * min(miss, 2 * usual)
            motions[index] = motion
        return motions

    def _seen(self, smooth: Array, motion: Floats) -> Array:
        """Far below 0 where the frame ends."""
        size = self._target.shape[::-1]
        return cv2.warpAffine(smooth, motion * self._grid, size, flags=BACKWARDS, borderValue=-1e6)

    def _left(self, frame: Array, motion: Floats) -> Array:
        """The fine difference from the reference that a motion leaves."""
        seen = undo(_smooth(frame), motion * self._grid, self._target.shape)
        return bands(seen - self._target)

    def _distrust(self, differences: list[Array]) -> None:
        """Give less weight where no rigid motion explains the change, as on a heart or a clock."""
        power = cv2.blur(np.mean(np.square(differences), 0), (5, 5))
        trust = 1 / (1 + power / (3 * np.median(power) + 1e-12))
        self._solver = _solver(_smooth(self._reference), self._step, trust)

    def _agreed(self, frame: Array, motion: Floats) -> bool:
        """Whether nearly every part of the picture that has edges moved so."""
        ahead, back = (self._left(self._reference, one) for one in (invert(motion), motion))
        foretold = (ahead - back) / 2
        made, due = (
            cv2.resize(foretold * one, (_PARTS, _PARTS), interpolation=cv2.INTER_AREA).ravel()
            for one in (self._left(frame, IDENTITY), foretold)
        )
        shares = (made / (due + 1e-30))[due >= np.percentile(due, 30)]
        return bool(np.percentile(shares, 20) > 0.5 and self._travel_px(motion) > _SETTLED_PX)

    def _travel_px(self, motion: Floats) -> float:
        return math.dist(motion @ [*self._middle, 1], self._middle)

    def _fit(
        self, frame: Array, last: Floats, good_enough: float, *, turning: bool = True
    ) -> tuple[float, Floats]:
        """The rigid motion from the reference to a frame, and the difference that it leaves."""
        best = self._refine(frame, last)
        for degrees in (
            0,
            *(range(15, 360, 15) if turning and 0 < 2 * good_enough < best[0] else ()),
        ):
            if best[0] <= good_enough:
                break
            turned = self._turned(np.radians(degrees))
            window = cv2.createHanningWindow(self._target.shape[::-1], cv2.CV_32F)
            seen = undo(_smooth(frame), turned * self._grid, self._target.shape)
            shift, peak = cv2.phaseCorrelate(bands(self._target) * window, bands(seen) * window)
            if degrees == 0 or peak > 0.06:
                start = compose(
                    turned, np.column_stack([np.eye(2), np.multiply(self._step, shift)])
                )
                best = min(best, self._refine(frame, start), key=lambda fit: fit[0])
        return best

    def _turned(self, angle: float) -> Floats:
        """About the picture's middle."""
        return np.asarray(cv2.getRotationMatrix2D(self._middle, -math.degrees(angle), 1), float)

    def _refine(
        self, frame: Array, motion: Floats, steps: int = _MOST_STEPS
    ) -> tuple[float, Floats]:
        """Gauss-Newton steps, whose normal equations the reference alone fixes."""
        smooth, target = _smooth(frame), self._target
        for step in range(steps + 1):
            seen = self._seen(smooth, motion)
            shown = (seen > 0).view(np.uint8)
            if step == steps:
                break
            error = cv2.subtract(seen, target, mask=shown)
            # Capped, so that the beating heart does not pull the fit.
            cap = 3 * cv2.norm(error, cv2.NORM_L1) / error.size + 1e-4
            dx, dy, angle, _ = (self._solver @ error.clip(-cap, cap).ravel()).tolist()
            change = self._turned(-angle)
            change[:, 2] -= dx, dy
            motion = compose(motion, change)
            if max(abs(dx), abs(dy), abs(angle) * self._middle[0]) < _SETTLED_PX:
                break
        if (count := cv2.countNonZero(shown)) < 0.35 * shown.size:
            return np.inf, IDENTITY
        # The mean absolute difference, once brightness is matched.
        total, wanted = (cv2.norm(one, cv2.NORM_L1, shown) for one in (seen, target))
        return cv2.norm(seen * (wanted / total), target, cv2.NORM_L1, shown) / count, motion


def _smooth(picture: Array) -> Array:
    return cv2.GaussianBlur(picture, (5, 5), 1)


def _solver(target: Array, step: int, trust: Array | float = 1.0) -> Array:
    """4 x pixels: from a difference at every `step`th pixel to its shift, turn and brightening."""
    x, y = pixel_grid(*target.shape)
    along_y, along_x = np.gradient(target)
    turning = (x - x.mean()) * along_y - (y - y.mean()) * along_x
    design = np.stack([along_x, along_y, turning, target])[:, ::step, ::step]
    design = design.reshape(4, -1).astype(float)
    # A few harsh edges, such as those of a burnt-in clock, must not outvote the rest.
    edges = cv2.blur(np.hypot(along_x, along_y), (5, 5))[::step, ::step].ravel()
    weighted = (
        design * np.ravel(trust) / (1 + (edges / (1.5 * np.percentile(edges, 80) + 1e-6)) ** 4)
    )
    normal = weighted @ design.T
    normal += np.diag(1e-3 * np.diag(normal) + 1e-6)
    return np.asarray(np.linalg.inv(normal) @ weighted, np.float32)


def undo(frame: Array, motion: Floats, shape: tuple[int, ...] | None = None) -> Array:
    size = (shape or frame.shape)[::-1]
    return cv2.warpAffine(frame, motion, size, flags=BACKWARDS, borderMode=cv2.BORDER_REPLICATE)


def bands(image: Array) -> Array:
    return np.asarray(cv2.GaussianBlur(image, (3, 3), 0) - cv2.blur(image, (9, 9)))
