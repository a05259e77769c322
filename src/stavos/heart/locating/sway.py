"""A stage that sways, and what that leaves in a steadied picture."""

import numpy as np

from stavos.arrays import Floats
from stavos.heart.locating.periodicity import waves
from stavos.heart.rhythm.beats import Beats
from stavos.heart.rhythm.counting import strongest_period_s

#: A sway is one pure tone, which holds this share of the picture's quick motion.
_PURE = 0.6
#: A rhythm is apart from the heart's if less than this share of it keeps step with the beats.
_APART = 0.3
_SAME_PACE = 0.02


def in_step(times_s: Floats, courses: Floats, beats: Beats, orders: int) -> float:
    """The SD of the part of some courses (T x N) that keeps step with the beats or overtones."""
    if beats.rate_bpm is None:
        return 0.0
    basis = np.linalg.qr(waves(times_s, beats.times_s, orders))[0]
    return float(np.linalg.norm(basis.T @ (courses - courses.mean(0))) / np.sqrt(len(times_s)))


def _tone(times_s: Floats, hertz: float) -> Floats:
    turns = 2 * np.pi * hertz * times_s
    return np.asarray(np.linalg.qr(np.column_stack([np.cos(turns), np.sin(turns)]))[0])


def sway_hertz(times_s: Floats, places_px: Floats) -> float | None:
    """Of a place (T x 2) that the picture's motion swings to and fro evenly."""
    if not (steps := np.diff(places_px, axis=0)).any():
        return None

    def share(hertz: float) -> float:
        basis = np.linalg.qr(np.diff(_tone(times_s, hertz), axis=0))[0]
        return float(np.square(basis.T @ steps).sum() / np.square(steps).sum())

    near = 1 / strongest_period_s(times_s, places_px)
    hertz = float(max(near + np.linspace(-0.2, 0.2, 9) / np.ptp(times_s), key=share))
    return hertz if share(hertz) >= _PURE else None


def sway_with(times_s: Floats, places_px: Floats, beats: Beats) -> float:
    """In pixels, how far a place sways with these beats: in step, or at their pace with slips."""
    hertz = beats.rate_bpm and sway_hertz(times_s, places_px)
    if hertz and abs(hertz * beats.period_s - 1) < _SAME_PACE:
        return float(np.linalg.norm(places_px.std(0)))
    return in_step(times_s, places_px, beats, 1)


def sway_courses(times_s: Floats, places_px: Floats, beats: Beats) -> Floats:
    """T x N: the sway's tone and its overtones, but for those that the beats could have made.

    Steadying leaves these behind, as it blurs each frame by where it falls between pixels.
    """
    courses = np.empty((len(times_s), 0))
    if beats.evidence <= 0 or not (hertz := sway_hertz(times_s, places_px)):
        return courses
    # Half the rate is the heart's too, if every second beat is blocked.
    own = [waves(times_s, beats.times_s, 2), waves(times_s, beats.times_s[::2], 1)]
    basis = np.linalg.qr(np.column_stack(own))[0]
    tones = [_tone(times_s, order * hertz) for order in (1, 2, 3)]
    if np.square(basis.T @ tones[0]).sum() > 2 * _APART:
        return courses
    return np.column_stack([one for one in tones if np.square(basis.T @ one).sum() <= 2 * _APART])
