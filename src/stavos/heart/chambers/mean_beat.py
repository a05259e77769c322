"""The mean beat, and the form in which the chamber finder sees it."""

import cv2
import numpy as np

from stavos.arrays import Array, Floats
from stavos.heart.rhythm.beats import Beats

PHASES = 8
FINDER_PX = 64
#: The finder's window in ventricle diameters: enough to show the atrium and the bulbus.
FINDER_DIAMETERS = 3.1
#: Its centre lies this share of the way from the ventricle's to the atrium's.
TOWARDS_ATRIUM = 0.3
FINDER_CHANNELS = 2 * PHASES + 4
#: The finder's outputs: the logits of each chamber when full and at the first phase, and in the
#: last the log odds that the heart gives off light, or is a negative.
VENTRICLE, ATRIUM, BRIGHT = slice(0, 2), slice(2, 4), 4
#: More beats than this sharpen the mean no further, and blur it if the embryo drifts.
_MOST_BEATS = 8
#: Keeps the logarithm of dark pixels from magnifying their noise; in grey levels of 255.
_PEDESTAL = 16


def usual_cycles(beats: Beats) -> Floats:
    """N x 2: start and end of the cycles of ordinary length."""
    cycles = np.column_stack([beats.times_s[:-1], beats.times_s[1:]])[beats.whole]
    lengths = beats.intervals_s
    middle = np.sort(lengths)[(len(lengths) - 1) // 2]
    return np.asarray(cycles[np.abs(lengths / middle - 1) < 0.2])


def cycle_progress(times_s: Floats, cycles: Floats) -> Floats:
    """How far each frame is through its cycle: from 0 to 1, or beyond if it lies in none."""
    starts_s, ends_s = cycles.T
    cycle = np.clip(np.searchsorted(starts_s, times_s, "right") - 1, 0, None)
    return np.asarray((times_s - starts_s[cycle]) / (ends_s - starts_s)[cycle])


def phase_weights(times_s: Floats, cycles: Floats) -> Floats:
    """PHASES x T: the share of each frame in each phase of the mean beat."""
    first = max(0, (len(cycles) - _MOST_BEATS) // 2)
    weights = np.zeros((PHASES, len(times_s)), np.float32)
    for start_s, end_s in cycles[first : first + _MOST_BEATS]:
        moments_s = np.linspace(start_s, end_s, PHASES, endpoint=False)
        places = np.interp(moments_s, times_s, np.arange(len(times_s)))
        before = np.minimum(places.astype(int), len(times_s) - 2)
        weights[np.arange(PHASES), before] += before + 1 - places
        weights[np.arange(PHASES), before + 1] += places - before
    return np.asarray(weights / weights.sum(1, keepdims=True))


def densities(frames: Array) -> tuple[Array, Array]:
    """Darkness and redness, both logarithmic, of RGB frames from 0 to 255."""
    light = frames.astype(np.float32) + _PEDESTAL
    darkness = -np.log(light @ np.array([0.299, 0.587, 0.114], np.float32))
    return darkness, np.log(light[..., 0] / light[..., 1])


def finder_input(cycle: Array) -> Array:
    """PHASES x S x S x 3 to FINDER_CHANNELS x S x S, free of exposure and the beat's strength."""
    darkness, redness = densities(cycle)
    still, still_red = darkness.mean(0), redness.mean(0)
    pulse = np.stack([darkness - still, redness - still_red])
    pulse -= np.median(pulse[..., ::4, ::4], (2, 3), keepdims=True)
    pulse /= 0.5 * np.percentile(np.abs(pulse[0, :, ::2, ::2]), 97) + 5e-4
    detail = still - cv2.GaussianBlur(still, (0, 0), 3)
    light = np.exp(-0.7 * still)  # nearer to the picture itself, in which a glowing wall ends
    scene = [
        (light.mean() - light) / (light.std() + 0.02 * light.mean()),
        np.sqrt(np.square(pulse[0]).mean(0)),
        detail / (cv2.GaussianBlur(np.abs(detail), (0, 0), 5) + 0.005),
        5 * (still_red - np.median(still_red[::4, ::4])),
    ]
    features = np.concatenate([*pulse, scene], dtype=np.float32)
    # The inverse hyperbolic sine, which NumPy's own function takes five times as long over.
    return np.asarray(np.copysign(np.log(np.abs(features) + np.sqrt(features**2 + 1)), features))


def from_phase(features: Array, phase: int) -> Array:
    """The same input, with `phase` as its first."""
    order = np.roll(np.arange(PHASES), -phase)
    return np.asarray(features[np.r_[order, order + PHASES, 2 * PHASES : FINDER_CHANNELS]])
