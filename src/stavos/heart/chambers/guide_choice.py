"""The frame from which the finder's outline of a chamber is propagated."""

from dataclasses import replace

import cv2
import numpy as np

from stavos.arrays import Array, Floats
from stavos.heart.chambers.finder import Reading
from stavos.heart.chambers.mean_beat import PHASES
from stavos.heart.chambers.naming import Wall
from stavos.heart.observation import TRACKED, Crop, Observation, Tracking
from stavos.imaging.geometry import (
    compose,
    covered,
    cut,
    invert,
    largest_blob,
    to_grey,
    transform,
)
from stavos.imaging.sharpness import sta_scores
from stavos.outlines.reading import fill_polygon

#: A chamber is full if it has this share of its largest area.
_FULL = 0.92


def sta_scores_by_phase(frames: Array, masks: list[Array], progress: Floats) -> Floats:
    """Along the outline of each frame's phase. `progress` is how far each is through its beat."""
    phases = np.round(progress * len(masks)).astype(int) % len(masks)
    scores = np.empty(len(frames))
    for phase in np.unique(phases):
        own = np.flatnonzero(phases == phase)
        scores[own] = sta_scores((to_grey(frames[one]) for one in own), masks[phase] > 0.5)
    return scores


def choose_guide(
    frames: Array, full: Array, reading: Reading, progress: Floats, signal: Floats
) -> int:
    """The finder is surest of the full chamber, so the guide is the sharpest full frame.

    `signal` follows the chamber's pixels, and is NaN in frames that do not show it well.
    """
    astray = np.abs((progress * PHASES - reading.fullest_phase + PHASES / 2) % PHASES - PHASES / 2)
    astray += PHASES * ((progress < 0) | (progress > 1) | np.isnan(signal))
    candidates = _fullest_frames(astray, signal)
    return int(candidates[sta_scores(map(to_grey, frames[candidates]), full > 0.5).argmax()])


def wall_at(reading: Reading, placement: Floats, progress: float | None) -> Wall:
    """At this share of the beat, or when full."""
    phase = round(reading.fullest_phase if progress is None else progress * PHASES) % PHASES
    is_full = phase == round(reading.fullest_phase) % PHASES or reading.by_phase[phase].max() < 0.6
    return Wall(reading.full if is_full else reading.by_phase[phase], placement)


def _fullest_frames(astray: Floats, signal: Floats) -> Array:
    """`astray` is each frame's distance from end-diastole by the clock, in phases.

    A chamber fills within a frame or two, so the clock alone takes some frames that are half
    empty. Its pixels tell which.
    """
    near = np.flatnonzero(astray <= max(1.25, float(astray.min())))
    fullness = np.nan_to_num(signal - np.nanmean(signal))
    fullness *= np.sign(fullness[near] @ np.exp(-4 * astray[near] ** 2)) or 1
    beats = np.split(near, np.flatnonzero(np.diff(near) > 1) + 1)
    best = np.array([frames[fullness[frames].argmax()] for frames in beats])
    return np.asarray(best[fullness[best] >= np.percentile(fullness[best], 40)])


def as_coverage(probability: Array) -> Array:
    """One smooth blob, as coverage from 0 to 255."""
    size = len(probability)
    smooth = cv2.GaussianBlur(probability, (0, 0), size / 64)
    fine = largest_blob(cv2.resize(smooth, None, fx=4, fy=4) > min(0.5, 0.8 * float(smooth.max())))
    return cv2.resize(255 * fine.astype(np.uint8), (size, size), interpolation=cv2.INTER_AREA)


def coverage_of(mask: Array, placement: Floats, size_px: int) -> Array:
    """A whole frame's booleans in a crop, from 0 to 255, and 0 beyond the frame."""
    inside = covered(placement, size_px, mask.shape)
    return np.asarray(cut(255 * mask.view(np.uint8), placement, size_px) * inside)


def fuller_frame(crop: Crop, tracking: Tracking) -> int | None:
    """A frame to start again from, if the wall's own motion shows that the guide's was not full."""
    areas = np.array([cv2.sumElems(mask)[0] for mask in tracking.masks])
    tracked = np.flatnonzero(tracking.confidence >= TRACKED)
    fullest = int(tracked[areas[tracked].argsort(kind="stable")[int(0.95 * len(tracked))]])
    return fullest if crop.proposed and areas[crop.guide_frame] < _FULL * areas[fullest] else None


def restarted(observation: Observation, crop: Crop, frame: int) -> tuple[Observation, Crop]:
    """With the ventricle's guide on that frame."""
    size, shape = len(crop.guide_mask), (observation.height_px, observation.width_px)
    old, new = observation.placements(size)[[crop.guide_frame, frame]]
    moved = transform(compose(new, invert(old)), *observation.guide_polygon.reshape(-1, 2).T)
    polygon = np.column_stack(moved).round(2)
    mask = coverage_of(fill_polygon(polygon, shape), new, size)
    observation = replace(observation, guide_frame=frame, guide_polygon=polygon.ravel())
    return observation, replace(crop, guide_frame=frame, guide_mask=mask)
