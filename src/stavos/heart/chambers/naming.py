"""Which part of a beating heart is the ventricle, and which the atrium."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import cv2
import numpy as np

from stavos.arrays import Array, Floats
from stavos.heart.chambers.finder import MEAN_BEAT_PX, MEAN_BEAT_ZOOM, Chambers, Finder, Reading
from stavos.heart.chambers.mean_beat import FINDER_PX, phase_weights
from stavos.heart.locating.search import Heart
from stavos.heart.rhythm.beats import Beats
from stavos.heart.rhythm.conduction import is_blocked, unanswered_s
from stavos.heart.rhythm.fitting import fit_beats
from stavos.heart.rhythm.motion import Motion
from stavos.heart.rhythm.patch import PATCH_PX
from stavos.imaging.geometry import compose, cut, invert, iou, within_frame
from stavos.imaging.steadying import SteadyView
from stavos.recordings.footage import Footage

#: An atrium is seen apart if its beats are this alike.
_CLEAR_ATRIUM = 0.85
#: An outline lies on what beats if it holds this share of the motion.
_BEATING_SHARE = 0.2
#: A user's outline and the finder's are of one chamber if their IoU is above this.
_SAME_CHAMBER = 0.25


@dataclass(frozen=True)
class Wall:
    """A mask from 0 to 1 and its placement in the reference frame."""

    mask: Array
    placement: Floats

    def within(self, placement: Floats, size_px: int) -> Array:
        padded = np.pad(self.mask.astype(np.float32), 1)
        inner = compose(invert(self.placement), placement) + np.array([[0, 0, 1], [0, 0, 1]])
        return cut(padded, inner, size_px)


def name_chambers(
    footage: Footage,
    view: SteadyView,
    times_s: Floats,
    heart: Heart,
    cycles: Floats,
    finder: Finder,
) -> Chambers | None:
    weights = phase_weights(times_s, cycles)
    used = np.flatnonzero(weights.any(0))
    wide = replace(heart.window, side_px=MEAN_BEAT_ZOOM * heart.window.side_px).placement(
        MEAN_BEAT_PX
    )
    placements = compose(heart.motions, wide)
    left, top, side = within_frame(placements[used[0]], MEAN_BEAT_PX, footage.shape)
    placements = compose(placements, np.array([[1.0, 0, left], [0, 1, top]]))
    crops = footage.crops(placements, side, used.tolist(), detail=0.7)
    means = np.zeros((len(weights), *crops.shape[1:]), np.float32)
    steady = weights[:, used] / view.gains[used]
    for phase, frame in zip(*steady.nonzero(), strict=True):
        mean = means[phase]
        cv2.addWeighted(mean, 1, crops[frame], steady[phase, frame], 0, mean, cv2.CV_32F)
    margins = [(start, MEAN_BEAT_PX - side - start) for start in (top, left)]
    return finder(np.pad(means, [(0, 0), *margins, (0, 0)], "edge"), wide)


def as_drawn(chambers: Chambers, drawn: Mapping[str, Wall]) -> Chambers | None:
    """With the names that the user's outlines give them; None if those lie elsewhere."""

    def fit(reading: Reading | None, chamber: str) -> float:
        if reading is None or chamber not in drawn:
            return 0.0
        return iou(reading.full > 0.5, drawn[chamber].within(chambers.placement, FINDER_PX) > 0.5)

    swapped = replace(chambers, ventricle=chambers.atrium, atrium=chambers.ventricle)
    fits = [
        fit(one.ventricle, "ventricle") + fit(one.atrium, "atrium") for one in (chambers, swapped)
    ]
    if max(fits) > _SAME_CHAMBER:
        return swapped if fits[1] > fits[0] else chambers
    return None if "ventricle" in drawn else chambers


def lies_on_beat(times_s: Floats, heart: Heart, wall: Wall) -> bool:
    beating = heart.signals.beating(times_s, heart.ventricle)
    inside = cv2.dilate(
        wall.within(heart.window.placement(PATCH_PX), PATCH_PX), np.ones((3, 3), np.uint8)
    )
    return bool((beating * inside).sum() > _BEATING_SHARE * beating.sum())


def atrium_beside(
    times_s: Floats, heart: Heart, wall: Wall, atrial: Wall | None
) -> tuple[Beats, Floats]:
    """The atrium's beats and signal, where it is seen apart from the ventricle."""
    placement, nothing = heart.window.placement(PATCH_PX), (heart.atrium, np.empty(0))
    if atrial is None:
        return nothing
    ventricle = cv2.blur(wall.within(placement, PATCH_PX), (3, 3))
    atrium = atrial.within(placement, PATCH_PX)
    # Where the two overlap, a pixel speaks for neither.
    if (own := (atrium * (1 - ventricle)) ** 2).max() < 0.15:
        return nothing
    signals = heart.signals.within(own)
    seen = np.isfinite(signals[:, 0])
    if heart.atrium.rate_bpm:
        return heart.atrium, signals[:, 0]
    beats, _ = fit_beats(Motion(times_s[seen], signals[seen], heart.ventricle.period_s))
    if not beats.is_convincing or beats.likeness < _CLEAR_ATRIUM:
        return nothing
    skipped_s = unanswered_s(heart.ventricle, beats)
    if skipped_s is None or len(skipped_s):
        own = heart.signals.within(ventricle**2 * (1 - atrium))
        if not is_blocked(times_s, own, heart.ventricle, beats):
            return nothing
    return beats, signals[:, 0]
