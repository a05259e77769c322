"""How a picture is changing at each moment, on an even grid of steps through a beat.

Change, unlike the picture itself, is free of slow drift, and is zero while a heart stands still.
"""

import numpy as np

from stavos.arrays import Array, Floats
from stavos.heart.rhythm.gaps import blind_steps, late_steps

#: Steps in a period.
STEPS = 24
#: Change is the mean of this share of a period after a moment, less that before it: about a stroke.
_SPAN_PERIODS = 0.25


class Motion:
    """Time is counted in steps. Gaps are cut to a period, so that their length costs nothing."""

    def __init__(self, times_s: Floats, signals: Floats, period_s: float) -> None:
        """`signals` is T x K, of the frames that show the heart."""
        self.period_s, self._times_s = period_s, times_s
        blind, steps_s = blind_steps(times_s, period_s), np.diff(times_s)
        lengths = np.where(blind, np.minimum(steps_s, period_s), np.maximum(steps_s, 1e-6))
        self._places = np.append(0, lengths.cumsum()) * STEPS / period_s
        #: Each run of frames with no gap, as its first and last step.
        self.runs = self._places[
            np.column_stack(
                [np.append(0, np.flatnonzero(blind) + 1), np.append(np.flatnonzero(blind), -1)]
            )
        ]
        #: Where a frame or two were lost, which is too little for a gap.
        self.skips = self._places[1:][late_steps(times_s) & ~blind]
        grid = np.arange(int(self._places[-1]) + 1.0)
        #: For each step: whether frames show it.
        self.shown = self.run_of(grid) >= 0
        first, last = self.runs[self.run_of(grid)].T
        span = _SPAN_PERIODS * STEPS
        starts = np.append(np.maximum(grid - span, first), grid)
        ends = np.append(grid, np.minimum(grid + span, last))
        means = np.split(self._mean(signals, starts, ends), 2)
        #: A row for each step.
        reach = (np.minimum(grid + span, last) - np.maximum(grid - span, first)) / (2 * span)
        self.change = ((means[1] - means[0]) * (self.shown / reach.clip(0.5))[:, None]).astype(
            np.float32
        )

    def _mean(self, signals: Floats, starts: Floats, ends: Floats) -> Floats:
        """Of the signals drawn as straight lines from frame to frame."""
        lengths, slopes = np.diff(self._places)[:, None], np.diff(signals, axis=0)
        areas = np.cumsum(lengths * (signals[:-1] + slopes / 2), 0)
        areas = np.concatenate([0 * areas[:1], areas])

        def area_to(places: Floats) -> Floats:
            frame = np.searchsorted(self._places, places, "right").clip(1, len(slopes)) - 1
            past = (places - self._places[frame])[:, None]
            rise = slopes[frame] * past / lengths[frame]
            return np.asarray(areas[frame] + past * (signals[frame] + rise / 2))

        ends = np.maximum(ends, starts + 0.01)
        return np.asarray((area_to(ends) - area_to(starts)) / (ends - starts)[:, None])

    def run_of(self, places: Floats, margin: float = 0.0) -> Array:
        """-1 in a gap, beyond the ends, and within `margin` of either."""
        run = np.searchsorted(self.runs[:, 0], places - margin, "right") - 1
        return np.asarray(np.where(places + margin <= self.runs[run, 1], run, -1))

    def times_s(self, places: Floats) -> Floats:
        return np.asarray(np.interp(places, self._places, self._times_s))

    def places(self, times_s: Floats) -> Floats:
        return np.asarray(np.interp(times_s, self._times_s, self._places))

    def around(self, places: Floats, margin: float = 0.0) -> tuple[Floats, Array]:
        """N x STEPS x K: the change over a period around each place, and which steps were shown."""
        at = places[:, None] + np.arange(STEPS) - STEPS / 2
        shown, at = self.run_of(at, margin) >= 0, at.clip(0, len(self.change) - 1.001)
        before = at.astype(int)
        share = (at - before).astype(np.float32)[..., None]
        change = (1 - share) * self.change[before] + share * self.change[before + 1]
        return change * shown[..., None], shown

    def autocorrelation(self) -> Floats:
        """lags x K, each the sum of a signal's products with itself that many steps later."""
        size = 1 << (2 * len(self.change)).bit_length() - 1
        size *= 2 if size < 1.5 * len(self.change) else 1
        spectrum = np.fft.rfft(self.change - self.change.mean(0), size, 0)
        return np.asarray(np.fft.irfft(np.abs(spectrum) ** 2, size, 0)[: len(self.change) // 2])
