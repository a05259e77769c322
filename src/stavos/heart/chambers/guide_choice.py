"""The frames from which the outline is propagated."""

import cv2
import numpy as np

from stavos.arrays import Array, Floats
from stavos.heart.chambers.finder import Chambers
from stavos.heart.chambers.mean_beat import PHASES, cycle_progress
from stavos.heart.chambers.naming import Wall
from stavos.imaging.geometry import (
    VIEWS,
    largest_blob,
    to_grey,
)
from stavos.imaging.sharpness import sta_score


def choose_guide(
    frames: Array,
    placement: Floats,
    wall: Wall,
    chambers: Chambers | None,
    cycles: Floats,
    times_s: Floats,
    chosen: int | None,
    signal: Floats,
) -> tuple[Floats, list[int], Array]:
    """Every frame's STA score, the guide frame and its alternates, and their coverage (uint8).

    Without `chambers` the wall is the user's. `signal` follows the ventricle's pixels.
    """
    size_px = frames.shape[1]
    full = wall.within(placement, size_px)
    if chambers is None:
        assert chosen is not None
        scores = np.array([sta_score(to_grey(frame), full > 0.5) for frame in frames])
        return scores, [chosen], np.round(255 * full).astype(np.uint8)

    by_phase = [
        Wall(mask, wall.placement).within(placement, size_px)
        for mask in chambers.ventricle_by_phase
    ]
    fullest = chambers.fullest_phase
    progress = cycle_progress(times_s, cycles)
    phases = np.round(progress * PHASES).astype(int) % PHASES
    pairs = zip(frames, phases, strict=True)
    scores = np.array([sta_score(to_grey(frame), by_phase[phase] > 0.5) for frame, phase in pairs])
    if chosen is None:
        # The finder is surest of the full ventricle, so the guide is the sharpest full frame.
        astray = np.abs((progress * PHASES - fullest + PHASES / 2) % PHASES - PHASES / 2)
        astray += PHASES * ((progress < 0) | (progress > 1) | np.isnan(signal))
        candidates = _fullest_frames(astray, signal)
        sharpest = int(candidates[scores[candidates].argmax()])
        others = candidates[candidates != sharpest]
        spread = others[
            np.linspace(0, len(others), min(VIEWS - 1, len(others)), endpoint=False, dtype=int)
        ]
        return scores, [sharpest, *spread.tolist()], _sharpen(full)
    if phases[chosen] != round(fullest) % PHASES and by_phase[phases[chosen]].max() > 0.6:
        full = by_phase[phases[chosen]]
    return scores, [chosen], _sharpen(full)


def _fullest_frames(astray: Floats, signal: Floats) -> Array:
    """`astray` is each frame's distance from end-diastole by the clock, in phases.

    A ventricle fills within a frame or two, so the clock alone takes some frames that are half
    empty. The ventricle's blood tells which.
    """
    near = np.flatnonzero(astray <= max(1.25, astray.min()))
    fullness = np.nan_to_num(signal - np.nanmean(signal))
    fullness *= np.sign(fullness[near].sum()) or 1
    beats = np.split(near, np.flatnonzero(np.diff(near) > 1) + 1)
    best = np.array([frames[fullness[frames].argmax()] for frames in beats])
    return np.asarray(best[fullness[best] >= np.percentile(fullness[best], 40)])


def _sharpen(probability: Array) -> Array:
    """One smooth blob, as coverage from 0 to 255."""
    size = len(probability)
    smooth = cv2.GaussianBlur(probability, (0, 0), size / 64)
    fine = largest_blob(cv2.resize(smooth, None, fx=4, fy=4) > min(0.5, 0.8 * float(smooth.max())))
    return cv2.resize(255 * fine.astype(np.uint8), (size, size), interpolation=cv2.INTER_AREA)
