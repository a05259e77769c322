"""A stage that sways, and what that leaves in a steadied picture."""

from functools import cached_property
from itertools import compress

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


class Sway:
    """Of a place (T x 2) that the picture's motion takes along."""

    def __init__(self, times_s: Floats, places_px: Floats) -> None:
        self._times_s, self._places_px = times_s, places_px

    @cached_property
    def hertz(self) -> float | None:
        """If it swings to and fro evenly."""
        times_s = self._times_s
        if not (steps := np.diff(self._places_px, axis=0)).any():
            return None

        def share(hertz: float) -> float:
            basis = np.linalg.qr(np.diff(_tone(times_s, hertz), axis=0))[0]
            return float(np.square(basis.T @ steps).sum() / np.square(steps).sum())

        near = 1 / strongest_period_s(times_s, self._places_px)
        hertz = float(max(near + np.linspace(-0.2, 0.2, 9) / np.ptp(times_s), key=share))
        return hertz if share(hertz) >= _PURE else None

    def with_px(self, beats: Beats) -> float:
        """How far it sways with these beats: in step, or at their pace with slips."""
        if beats.rate_bpm and self.hertz and abs(self.hertz * beats.period_s - 1) < _SAME_PACE:
            return float(np.linalg.norm(self._places_px.std(0)))
        return in_step(self._times_s, self._places_px, beats, 1)

    def doubles(self, beats: Beats) -> bool:
        """Whether it has twice their rate, so that they may be what it leaves of a heart's."""
        return bool(self.hertz and abs(self.hertz * beats.period_s / 2 - 1) < 2 * _SAME_PACE)

    def courses(self, beats: Beats) -> Floats:
        """T x N: its tone and its overtones, but for those that the beats could have made.

        Steadying leaves these behind, as it blurs each frame by where it falls between pixels.
        """
        times_s, none = self._times_s, np.empty((len(self._times_s), 0))
        if beats.evidence <= 0 or not self.hertz:
            return none
        # Half the rate is the heart's too, if every second beat is blocked.
        own = [waves(times_s, beats.times_s, 2), waves(times_s, beats.times_s[::2], 1)]
        basis = np.linalg.qr(np.column_stack(own))[0]
        tones = [_tone(times_s, order * self.hertz) for order in (1, 2, 3)]
        apart = [np.square(basis.T @ one).sum() <= 2 * _APART for one in tones]
        return np.column_stack(list(compress(tones, apart))) if apart[0] else none
