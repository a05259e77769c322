"""A chamber's beats, and the words in which they are judged."""

from dataclasses import dataclass, field, replace

import numpy as np

from stavos.arrays import Array, Floats

SLOWEST_BPM, FASTEST_BPM = 12.0, 360.0
#: Healthy larvae vary by a few percent from beat to beat, and never by this share.
UNEVEN = 0.1
#: Log odds that no noise or chance motion reaches.
CONVINCING = 6.0
#: A dropped beat doubles an interval; the rest after a premature beat stays below this.
PAUSE_PERIODS = 1.7
#: Beats this alike are clear of the noise.
CLEAR = 0.95
#: A beat is early if it comes within this share of the usual interval.
EARLY = 0.8


def _none() -> Floats:
    return np.empty(0)


@dataclass(frozen=True)
class Beats:
    times_s: Floats = field(default_factory=_none)
    #: For each interval between beats: whether the recording shows all of it.
    whole: Array = field(default_factory=lambda: np.empty(0, bool))
    #: The correlation of a beat with the mean of the others: the median over the beats.
    likeness: float = 0.0
    #: In log odds: how much better the beats predict each other than chance motion's would.
    evidence: float = 0.0
    #: The start and end of each stretch with no beat in which the heart was not seen to be still.
    unclear_s: Floats = field(default_factory=_none)
    #: Whether one of those has no twitch or jolt to explain it, so that a beat may have failed.
    in_doubt: bool = False
    #: Each beat's size, as a share of the mean beat's.
    sizes: Floats = field(default_factory=_none)

    def __post_init__(self) -> None:
        object.__setattr__(self, "whole", self.whole.astype(bool))

    @property
    def intervals_s(self) -> Floats:
        return np.asarray(np.diff(self.times_s)[self.whole])

    @property
    def period_s(self) -> float:
        """The median interval."""
        return float(np.median(self.intervals_s))

    @property
    def rate_bpm(self) -> float | None:
        """60 x intervals / their total time: pauses count, gaps in the recording do not."""
        return float(60 / self.intervals_s.mean()) if len(self.intervals_s) >= 2 else None

    def courses(self, times_s: Floats) -> Floats:
        """T x 6: sines and cosines through each beat, at the usual pace, and 0 in a pause."""
        period_s = self.period_s
        marks = np.concatenate(
            [self.times_s[:1] - period_s, self.times_s, self.times_s[-1:] + period_s]
        )
        nearest = marks[np.searchsorted((marks[1:] + marks[:-1]) / 2, times_s)]
        turns = np.outer((times_s - nearest) / period_s, [1, 2, 3])
        during = np.abs(turns[:, :1]) < 0.5 + UNEVEN
        return np.asarray(
            np.hstack([np.cos(2 * np.pi * turns), np.sin(2 * np.pi * turns)]) * during
        )

    def counts_as(self, other: "Beats") -> bool:
        """Whether their rates differ by less than half a beat in the whole recording."""
        if not (self.rate_bpm and other.rate_bpm):
            return False
        return abs(other.rate_bpm / self.rate_bpm - 1) < 0.5 / len(self.times_s)

    def checked_by(self, other: "Beats") -> "Beats":
        """In doubt if another reading of the same heart, about as clear, counts otherwise."""
        rival = other.is_convincing and 1 - other.likeness < 2 * (1 - self.likeness)
        return replace(self, in_doubt=self.in_doubt or (rival and not self.counts_as(other)))

    @property
    def is_convincing(self) -> bool:
        return self.evidence > CONVINCING

    @property
    def unevenness(self) -> float:
        """Three intervals in four lie within this share of the median."""
        return float(np.percentile(np.abs(self.intervals_s / self.period_s - 1), 75))


NO_BEATS = Beats()
