"""A small steady picture of one heart in every frame, and the few signals that it comes down to."""

from dataclasses import dataclass

import cv2
import numpy as np

from stavos.arrays import Array, Floats
from stavos.heart.rhythm.beats import Beats
from stavos.heart.rhythm.motion import Motion
from stavos.imaging.components import main_components
from stavos.imaging.steadying import predicted_changes

PATCH_PX = 32
#: Along a patch's side. A chamber covers several.
CELLS = 8
#: More ways of changing than these add only noise.
_SIGNALS = 10
#: A frame has lost the heart if its detail correlates less than this with that of every phase of a
#: typical beat, and it is this many times further from them than frames mostly are.
_LIKE, _FAR = 0.65, 2.5
#: Courses in time that correlate this well cannot be told apart.
_SAME_COURSE = 0.9


def _seen(planes: Array, span: int, known: int | None) -> Array:
    """Whether each picture shows the heart, which the `span` pictures around `known` do."""
    detail = np.stack([one - cv2.blur(one, (9, 9)) for one in planes]).reshape(len(planes), -1)
    detail /= np.linalg.norm(detail, axis=1, keepdims=True) + 1e-12
    if known is None:  # of the frames among which something moves, the most typical
        some = np.arange(0, len(detail), -(-len(detail) // 64))
        around = (detail[(some + lag) % len(detail)] for lag in (-1 - span // 4, 1 + span // 4))
        change = np.min([np.abs(detail[some] - one).mean(1) for one in around], 0)
        lively = some[change >= np.percentile(change, 70)]
        known = lively[(detail[lively] @ detail[lively].T).sum(1).argmax()]
    beat = np.unique(
        np.linspace(known - span / 2, known + span / 2, 12).clip(0, len(detail) - 1).astype(int)
    )
    alike = detail @ detail[known]
    beat = np.union1d(beat[alike[beat] >= np.percentile(alike, 25)], [known])
    unlike = 1 - (detail @ detail[beat].T).max(1)
    return np.asarray(unlike <= max(1 - _LIKE, _FAR * float(np.percentile(unlike, 40))))


def apart_from(nuisance: Floats, courses: Floats) -> Floats:
    """T x N, orthonormal: as much of the courses in time as can be told from the nuisance."""
    first, second = (np.linalg.qr(one - one.mean(0))[0] for one in (nuisance, courses))
    _, overlaps, ways = np.linalg.svd(first.T @ second)
    return np.asarray(second @ ways[np.count_nonzero(overlaps > _SAME_COURSE) :].T)


class Patch:
    def __init__(
        self, crops: Array, gains: Floats, shown: Array, span: int, known: int | None
    ) -> None:
        """`crops` is T x S x S x 3, a beat lasts about `span` frames, `known` shows the heart."""
        self._span = span
        # Brightness, and redness, which shows blood and ignores tissue.
        mixing = np.array([[0.299, 0.587, 0.114], [0.5, -0.5, 0]], np.float32)
        planes = (crops.reshape(-1, 3) @ mixing.T).reshape(len(crops), PATCH_PX, PATCH_PX, 2)
        planes /= gains[:, None, None, None].astype(np.float32)
        for one in planes:
            one[:] = cv2.GaussianBlur(one, (3, 3), 0.7)
        self._planes = planes
        #: Whether each frame shows the heart.
        self.seen = shown.copy()
        known = None if known is None else int(np.count_nonzero(shown[:known]))
        self.seen[shown] = _seen(
            self._planes[shown, ..., 0], span, known and min(known, shown.sum() - 1)
        )

    def shifting(self, weights: Array, courses: Floats) -> float:
        """The share of the change along `courses` (T x N) that is a shift of the whole patch."""
        planes = self._planes[self.seen, ..., 0]
        courses = courses[self.seen] - courses[self.seen].mean(0)
        changes = np.tensordot(np.linalg.qr(courses)[0].T.astype(np.float32), planes, 1) * weights
        slopes = np.linalg.qr((np.gradient(planes.mean(0)) * weights).reshape(2, -1).T)[0]
        changes = changes.reshape(len(changes), -1)
        return float(np.square(changes @ slopes).sum() / (np.square(changes).sum() + 1e-30))

    def read(
        self, weights: Array, waves: int, nuisance: Floats, beat: Floats | None = None
    ) -> "Signals":
        """`weights` is S x S. `nuisance` is T x N: courses in time that are known to be no beat.

        `beat` has courses that the heart follows. Without them some of the beat is taken for the
        nuisance, which is then written into every pause. `waves` is as in `predicted_changes`.
        """
        planes = self._planes[self.seen]
        still = planes.mean(0)
        planes -= still
        pixels = planes.reshape(len(planes), -1)
        courses = nuisance[self.seen] - nuisance[self.seen].mean(0)
        if courses.size:
            beside = [] if beat is None else [apart_from(courses, beat[self.seen])]
            fit = np.linalg.pinv(np.column_stack([courses, *beside]), 1e-5)[: courses.shape[1]]
            pixels -= courses.astype(np.float32) @ (fit.astype(np.float32) @ pixels)
        rigid = predicted_changes(still, waves)
        deforming = pixels - (pixels @ rigid) @ rigid.T
        # Changes within a beat choose the signals, so that drift does not.
        lag = max(1, round(min(self._span, len(pixels)) / 4))
        some = np.arange(0, len(pixels) - lag, 1 + len(pixels) // 256)
        steps = deforming[some + lag] - deforming[some]
        spreads = np.square(steps).mean(0)
        # Bright edges would drown a faint wall, so pixels above the noise count alike.
        scales = np.repeat(weights.ravel(), 2) / np.sqrt(spreads + 2 * spreads.mean() + 1e-12)
        steps *= scales
        sizes = np.linalg.norm(steps, axis=1, keepdims=True)
        steps /= np.maximum(sizes / (np.percentile(sizes, 90) + 1e-12), 1) ** 2  # nor does a jolt
        strengths, ways = main_components(steps @ steps.T, _SIGNALS)
        patterns = steps.T @ (ways / np.sqrt(np.abs(strengths) + 1e-9))[:, ::-1].astype(np.float32)
        scores = deforming @ (scales[:, None] * patterns)
        moves = scores[some + lag] - scores[some]
        pictures = np.linalg.pinv(moves) @ (pixels[some + lag] - pixels[some])
        # Shaking and glare go, but not the part of the beat that resembles them.
        foreign = pixels @ rigid - scores @ (pictures @ rigid)
        pixels -= foreign @ rigid.T
        glare = np.square(foreign[some + lag] - foreign[some]).sum()
        values = np.full((len(self.seen), scores.shape[1]), np.nan)
        values[self.seen] = scores
        return Signals(
            values,
            pixels.reshape(planes.shape),
            pictures.reshape(-1, PATCH_PX, PATCH_PX, 2) * np.minimum(3 * weights, 1)[..., None],
            float(glare / (np.square(moves @ pictures).sum() + 1e-30)),
        )


@dataclass(frozen=True)
class Signals:
    #: T x K, and NaN where the heart is lost.
    values: Floats
    #: Of the frames that show it, less their mean: S x S x 2 each.
    pixels: Array
    #: K x S x S x 2: how the picture changes with each.
    pictures: Array
    #: The power of the light and shaking that were taken out, as a share of the signals'.
    glare: float

    def mean_beat(self, times_s: Floats, beats: Beats) -> Floats:
        """STEPS x K: the change through a beat. Without beats, every change from frame to frame."""
        seen = np.isfinite(self.values[:, 0])
        if beats.rate_bpm is None:
            return np.diff(self.values[seen], axis=0)
        motion = Motion(times_s[seen], self.values[seen], beats.period_s)
        return np.asarray(motion.around(motion.places(beats.times_s))[0].mean(0))

    def beating(self, times_s: Floats, beats: Beats) -> Array:
        """S x S: the power with which each pixel follows the beats."""
        return np.asarray(
            np.square(np.tensordot(self.mean_beat(times_s, beats), self.pictures, 1)).sum((0, 3)),
            np.float32,
        )

    def by_cell(self, times_s: Floats, beats: Beats) -> Floats:
        """Frames seen x cells x 2: the two main ways in which each cell follows the beats."""

        def split(images: Array) -> Array:
            blocks = images.reshape(len(images), CELLS, PATCH_PX // CELLS, CELLS, -1)
            return blocks.transpose(1, 3, 0, 2, 4).reshape(CELLS**2, len(images), -1)

        phases = split(np.tensordot(self.mean_beat(times_s, beats)[::3], self.pictures, 1))
        patterns = np.linalg.svd(phases, full_matrices=False)[2][:, :2]
        patterns *= phases.any((1, 2), keepdims=True)
        return np.asarray((split(self.pixels) @ patterns.swapaxes(1, 2)).swapaxes(0, 1), float)

    def within(self, weights: Array) -> Floats:
        """T x 4: the main ways in which the weighted pixels alone change, the largest first."""
        weighted = (self.pictures * weights[..., None]).reshape(len(self.pictures), -1)
        strengths, ways = np.linalg.eigh((weighted @ weighted.T).astype(float))
        patterns = (ways / np.sqrt(np.abs(strengths) + 1e-30)).T[::-1][:4] @ weighted
        patterns = (patterns * np.repeat(weights.ravel(), 2)).astype(np.float32)
        values = np.full((len(self.values), len(patterns)), np.nan)
        values[np.isfinite(self.values[:, 0])] = (
            self.pixels.reshape(len(self.pixels), -1) @ patterns.T
        )
        return values
