"""Take the lamp's flicker and the embryo's or the stage's motion out of the thumbnails."""

from collections.abc import Iterable

import cv2
import numpy as np

from stavos.arrays import Array, Floats
from stavos.imaging.geometry import Window, compose, cut, invert, pixel_grid, reduction, turn
from stavos.recordings.footage import Footage

_IDENTITY: Floats = np.eye(2, 3)
#: Motion is real if undoing it removes this share of a frame's difference from the reference. A
#: beat is no rigid motion, and undoing that removes little.
_EXPLAINED = 0.45
_FOUND_AGAIN = 0.7
#: A jolt changes the picture this many times more than the brisker steps of a beat do.
_JOLT = 3
#: A lamp flickers if its brightness has this SD as a share of itself, and if each quarter of the
#: picture follows it this closely. A heart that fills the frame darkens some parts as others pale.
_FLICKER, _EVERYWHERE = 0.004, 0.8
_PROBES = 12
#: The lamp is measured on at most so many pixels, over all frames.
_MOST_SAMPLES = 3_000_000
_MOST_STEPS, _SETTLED_PX = 12, 0.06
_BACKWARDS = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP


class SteadyView:
    """Thumbnails as the square root of light, in which shot noise is the same everywhere."""

    def __init__(self, footage: Footage) -> None:
        self._footage = footage
        thumbnails = footage.thumbnails
        some = thumbnails[:: -(-len(thumbnails) // 9)].astype(np.float32) - footage.black
        self._white = max(float(np.percentile(some[:, ::2, ::2], 99)), 1e-12)
        #: The lamp's brightness in each frame, relative to the reference frame.
        self.gains = np.ones(len(footage))
        #: T x (0 or 2): the courses in time that a flickering lamp leaves in pixels that saturate.
        self.flicker = np.ones((len(footage), 0))
        #: T x 2 x 3: from the reference frame's thumbnail to each frame's.
        self.motions = np.tile(_IDENTITY, (len(footage), 1, 1))
        self.moving = False
        #: The frames at which the picture leaps in a way that steadying did not undo.
        self.jolts = np.empty(0, int)
        typical = np.abs(some - np.median(some, 0)).mean((1, 2)).argmin()
        self.reference = self.frame(int(typical) * -(-len(thumbnails) // 9))
        self._target = cv2.GaussianBlur(self.reference, (5, 5), 1)
        self._solver = _solver(self._target)
        self._register()
        self._measure_lamp()

    def frame(self, index: int, steady: bool = True) -> Array:
        light = self._footage.thumbnails[index].astype(np.float32)
        light -= self._footage.black
        root = cv2.sqrt(light * np.float32(1 / (self._white * self.gains[index])) + 0.02)
        return _undo(root, self.motions[index]) if self.moving and steady else root

    def frames(self, indexes: Iterable[int]) -> Array:
        return np.stack([self.frame(index) for index in indexes])

    def frame_motions(self, motions: Floats | None = None) -> Floats:
        """The picture's motions, or those given, in the full frame's pixels."""
        to_frame = reduction(self._footage.thumbnail_factor)
        return compose(
            to_frame, compose(self.motions if motions is None else motions, invert(to_frame))
        )

    def shared_region(self) -> Array:
        """The part of the reference that nearly every frame shows."""
        shown = np.ones_like(self.reference)
        if self.moving:
            size = shown.shape[::-1]
            some = self.motions[:: -(-len(self.motions) // 64)]
            shown = np.min([cv2.warpAffine(shown, one, size, flags=_BACKWARDS) for one in some], 0)
        return np.asarray(shown > 0.99)

    def follow(self, window: Window, seen: Array) -> Floats:
        """The motions of a part of the picture, found again where it moved and the rest did not."""

        def picture(indexes: Array) -> Array:
            return _bands(self.frames(indexes[:: -(-len(indexes) // 32)]).mean(0))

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
        sparse = np.s_[1::3, 1::3]
        reference = self.reference[sparse]
        # Saturated and black pixels do not follow the lamp.
        usable = (reference < 0.99 * reference.max()) & (reference > 0.3)
        every = 1 + np.count_nonzero(usable) * len(self.gains) // _MOST_SAMPLES
        usable &= usable.cumsum().reshape(usable.shape) % every == 0
        if np.count_nonzero(usable) > 20:
            light = np.stack(
                [self.frame(index)[sparse][usable] for index in range(len(self.gains))]
            )
            ratios = (light**2 - 0.02) / (reference[usable] ** 2 - 0.02)
            gains, *parts = (_middle_mean(one) for one in (ratios, *np.array_split(ratios, 4, 1)))
            lamp = np.log(np.maximum(gains, 0.05))
            if lamp.std() > _FLICKER and all(
                _correlation(gains, one) > _EVERYWHERE for one in parts
            ):
                self.gains, self.flicker = np.exp(lamp), np.column_stack([lamp, lamp**2])
            steps = np.abs(np.diff(light / light.mean(1, keepdims=True), axis=0)).mean(1)
            self.jolts = 1 + np.flatnonzero(steps > _JOLT * np.percentile(np.append(steps, 0), 92))

    def _register(self) -> None:
        count = len(self.gains)
        whole = np.ones(self.reference.shape, bool)
        smooth = (cv2.GaussianBlur(self.frame(index), (5, 5), 1) for index in range(count))
        unlike = np.array([_unlikeness(one, self._target, whole) for one in smooth])
        probes = {*np.argsort(unlike)[-_PROBES // 2 :].tolist()}
        probes |= {*np.linspace(0, count - 1, _PROBES // 2).astype(int).tolist()}
        floor = np.partition(unlike, 1)[1] if count > 1 else 0.0
        explained = sum(
            unlike[index] > 1.5 * floor
            and self._fit(self.frame(index), _IDENTITY, 0)[0] < (1 - _EXPLAINED) * unlike[index]
            for index in probes
        )
        if explained < 2:
            return
        motion, usual = _IDENTITY, 0.0
        for index in range(count):
            miss, motion = self._fit(self.frame(index), motion, 2 * usual)
            usual = miss if index < 2 else 0.8 * usual + 0.2 * min(miss, 2 * usual)
            self.motions[index] = motion
        self.moving = True

    def _fit(self, frame: Array, last: Floats, good_enough: float) -> tuple[float, Floats]:
        """The rigid motion from the reference to a frame, and the difference that it leaves."""
        best = self._refine(frame, last)
        height, width = frame.shape
        middle = np.array([width - 1, height - 1]) / 2
        before = best[0]
        for degrees in (0, *(range(15, 360, 15) if 0 < 2 * good_enough < before else ())):
            if best[0] <= good_enough:
                break
            linear = turn(np.radians(degrees))
            turned = np.column_stack([linear, middle - linear @ middle])
            window = cv2.createHanningWindow((width, height), cv2.CV_32F)
            pair = (_bands(image) * window for image in (self.reference, _undo(frame, turned)))
            shift, peak = cv2.phaseCorrelate(next(pair), next(pair))
            if degrees == 0 or peak > 0.06:
                start = compose(turned, np.column_stack([np.eye(2), shift]))
                best = min(best, self._refine(frame, start), key=lambda fit: fit[0])
        return best

    def _refine(
        self, frame: Array, motion: Floats, steps: int = _MOST_STEPS
    ) -> tuple[float, Floats]:
        """Gauss-Newton steps, whose normal equations the reference alone fixes."""
        smooth, size = cv2.GaussianBlur(frame, (5, 5), 1), frame.shape[::-1]
        target, middle = self._target, np.subtract(size, 1) / 2
        for step in range(steps + 1):
            seen = cv2.warpAffine(smooth, motion, size, flags=_BACKWARDS, borderValue=-1e6)
            shown = seen > 0
            if step == steps:
                break
            error = cv2.subtract(seen, target, mask=shown.view(np.uint8))
            # Capped, so that the beating heart does not pull the fit.
            cap = 3 * cv2.norm(error, cv2.NORM_L1) / error.size + 1e-4
            dx, dy, angle, _ = (self._solver @ error.clip(-cap, cap).ravel()).tolist()
            linear = turn(-angle)
            motion = compose(motion, np.column_stack([linear, middle - linear @ middle - (dx, dy)]))
            if max(abs(dx), abs(dy), abs(angle) * middle[0]) < _SETTLED_PX:
                break
        if np.count_nonzero(shown) < 0.35 * shown.size:
            return np.inf, _IDENTITY
        return _unlikeness(seen, target, shown), motion


def _middle_mean(rows: Array) -> Floats:
    """Of the middle third of each row's values."""
    third = rows.shape[1] // 3
    return np.asarray(np.sort(rows, 1)[:, third:-third].mean(1), float)


def _correlation(first: Floats, second: Floats) -> float:
    return float(np.mean((first - first.mean()) * second) / (first.std() * second.std() + 1e-30))


def predicted_changes(still: Array, glare: bool = False) -> Array:
    """Pixels x R, orthonormal: how a small shift or turn, the focus and the lamp change a picture.

    With `glare`, also broad patches of light in its first channel.
    """
    still = still.reshape(*still.shape[:2], -1)
    x, y = (axis[..., None] / axis.max() - 0.5 for axis in pixel_grid(*still.shape[:2]))
    down, across = np.gradient(still, axis=(0, 1))
    aspect = len(still) / still.shape[1]
    shapes = [across, down, x * down - aspect * y * across, still]
    shapes += [*np.gradient(across, axis=(0, 1)), np.gradient(down, axis=0)]
    first = np.arange(still.shape[2]) == 0
    shapes += [x**a * y**b * first for a in range(4 * glare) for b in range(4 - a)]
    design = np.reshape(shapes, (len(shapes), -1)).astype(float)
    design /= np.linalg.norm(design, axis=1, keepdims=True) + 1e-30
    sizes, ways = np.linalg.eigh(design @ design.T)
    kept = sizes > 1e-6
    return np.asarray(design.T @ (ways[:, kept] / np.sqrt(sizes[kept])), np.float32)


def _solver(target: Array) -> Array:
    """4 x pixels: from a difference image to its shift, turn and change of brightness."""
    x, y = pixel_grid(*target.shape)
    along_y, along_x = np.gradient(target)
    turning = (x - x.mean()) * along_y - (y - y.mean()) * along_x
    design = np.stack([along_x, along_y, turning, target]).reshape(4, -1).astype(float)
    # A few harsh edges, such as those of a burnt-in clock, must not outvote the rest.
    edges = cv2.blur(np.hypot(along_x, along_y), (5, 5)).ravel()
    weighted = design / (1 + (edges / (1.5 * np.percentile(edges, 90) + 1e-6)) ** 4)
    normal = weighted @ design.T
    normal += np.diag(1e-3 * np.diag(normal) + 1e-6)
    return np.linalg.solve(normal, weighted).astype(np.float32)


def _undo(frame: Array, motion: Floats) -> Array:
    size = frame.shape[1], frame.shape[0]
    return cv2.warpAffine(frame, motion, size, flags=_BACKWARDS, borderMode=cv2.BORDER_REPLICATE)


def _bands(image: Array) -> Array:
    return np.asarray(cv2.GaussianBlur(image, (3, 3), 0) - cv2.blur(image, (9, 9)))


def _unlikeness(frame: Array, reference: Array, region: Array) -> float:
    """The mean absolute difference within a region, once brightness is matched."""
    mask = region.view(np.uint8)
    gain = cv2.mean(reference, mask)[0] / max(cv2.mean(frame, mask)[0], 1e-6)
    difference = cv2.addWeighted(frame, gain, reference, -1, 0)
    return cv2.norm(difference, cv2.NORM_L1, mask) / cv2.countNonZero(mask)
