"""The beats in a heart's signals, timed finer than a frame, with the evidence that they are beats."""

from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from stavos.arrays import Array, Floats
from stavos.heart.rhythm.cycle import phase_path, typical_beat
from stavos.heart.rhythm.motion import STEPS, Motion

SLOWEST_BPM, FASTEST_BPM = 12.0, 360.0
#: A period is the shortest lag at which the signals repeat this well, as a share of their best.
_REPEATS = 0.85
#: Healthy larvae vary by a few percent from beat to beat, and never by this share.
UNEVEN = 0.1
#: Two strokes in a period are two beats if their correlation falls short of 1 by less than this.
_SAME_STROKE = 0.03
#: A second beat within a period is sought with this share of it: half, or somewhat less if early.
_SECOND_BEAT = 0.43
#: Log odds that no noise or chance motion reaches.
CONVINCING = 6.0
#: A dropped beat doubles an interval; the rest after a premature beat stays below this.
PAUSE_PERIODS = 1.7
#: A heart is still if its change has less than this share of a beat's power.
_STILL = 0.5
#: With less than this share of the mean beat's stroke, the heart only stirred.
_STIR = 0.13
#: A beat with this share of the mean's size is a full one.
FULL = 0.75
#: Beats this alike are clear of the noise.
CLEAR = 0.95
#: A beat is early if it comes within this share of the usual interval.
EARLY = 0.8
#: A stroke this near the end of a run of frames is cut off, and cannot be timed.
_EDGE_STEPS = STEPS / 8
#: Weights over a beat's steps. Its ends belong as much to its neighbours.
_TAPER = np.sin(np.pi * (np.arange(STEPS) + 0.5) / STEPS).astype(np.float32)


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

    @property
    def is_convincing(self) -> bool:
        return self.evidence > CONVINCING

    @property
    def unevenness(self) -> float:
        """Three intervals in four lie within this share of the median."""
        return float(np.percentile(np.abs(self.intervals_s / self.period_s - 1), 75))


NO_BEATS = Beats()
DEBUG = {}


def find_beats(times_s: Floats, signals: Floats, near_s: float | None = None) -> Beats:
    """`signals` is T, or T x K, and NaN in lost frames. `near_s` is the period or a harmonic's."""
    signals = signals.reshape(len(times_s), -1).astype(float)
    seen = np.isfinite(signals).all(1)
    times_s, signals = times_s[seen], signals[seen]
    if len(signals) < 6 or not np.ptp(signals, 0).any():
        return NO_BEATS
    signals = (signals - signals.mean(0)) / signals.std(0).max()
    motion = Motion(times_s, signals, near_s or strongest_period_s(times_s, signals))
    products = motion.autocorrelation().sum(1)
    period_s = repeat_period_s(products, motion.period_s)
    whole, half = np.interp(np.array([1, 0.5]) * period_s / motion.period_s * STEPS, np.arange(len(products) + 1), np.append(products, 0))
    if period_s < 2 * np.median(np.diff(times_s)):
        return NO_BEATS
    beats, _, _ = _settled(times_s, signals, period_s)
    if beats.rate_bpm and _SECOND_BEAT * period_s > 2.5 * np.median(np.diff(times_s)):
        both, motion, mean_beat = _settled(times_s, signals, _SECOND_BEAT * period_s, beats)
        if both.evidence > max(0.8 * beats.evidence, 0):
            unlikeness = _unlikeness(motion, both, mean_beat, 1 - beats.likeness)
            if unlikeness < 1.5:
                return both if unlikeness < 1 else replace(beats, in_doubt=True)
    # In a noisy recording, a strong hump cannot be told from a weak beat.
    humped = beats.likeness < CLEAR and half > whole / 5
    faint = beats.likeness < 0.75 and beats.evidence < 2 * CONVINCING
    return replace(beats, in_doubt=True) if humped or faint else beats


def _settled(
    times_s: Floats, signals: Floats, period_s: float, pairs: Beats | None = None
) -> tuple[Beats, Motion, Floats]:
    """With `pairs`, no beats unless there are two to each of those, about as like each other."""
    beats, mean_beat = fit_beats(motion := Motion(times_s, signals, period_s))
    if pairs and (
        len(beats.times_s) < 1.6 * len(pairs.times_s) or beats.likeness < 0.7 * pairs.likeness
    ):
        return NO_BEATS, motion, mean_beat
    if beats.rate_bpm:  # a beat lasts no longer than the shorter intervals
        brief_s = float(np.percentile(beats.intervals_s, 20))
        if abs(brief_s / period_s - 1) > UNEVEN:
            again, mean_again = fit_beats(brief := Motion(times_s, signals, brief_s))
            if again.evidence > beats.evidence:
                return again, brief, mean_again
    return beats, motion, mean_beat


def strongest_period_s(times_s: Floats, signals: Floats) -> float:
    step_s = float(np.median(np.diff(times_s)))
    cycles = np.fft.rfftfreq(4 * len(signals))
    power = np.square(np.abs(np.fft.rfft(signals - signals.mean(0), 4 * len(signals), 0))).sum(1)
    slowest = min(max(SLOWEST_BPM / 60 * step_s, 2 / len(signals)), 0.25)
    # The weight keeps slow drift from passing for the beat.
    allowed = (cycles >= slowest) & (cycles <= max(FASTEST_BPM / 60 * step_s, 2 * slowest))
    return step_s / float(max(cycles[(power * cycles * allowed).argmax()], slowest))


def repeat_period_s(products: Floats, near_s: float, or_else_s: float | None = None) -> float:
    """From a `Motion`'s autocorrelation: the time after which the whole picture comes back."""
    products = products[: 9 * STEPS // 2]
    peaks = 1 + np.flatnonzero((products[1:-1] > products[:-2]) & (products[1:-1] >= products[2:]))
    peaks = peaks[(peaks > STEPS / 4) & (products[peaks] > 0)]
    if not len(peaks):
        return or_else_s or near_s
    lag = peaks[np.argmax(products[peaks] >= _REPEATS * products[peaks].max())]
    return float(lag + _vertex(*products[lag - 1 : lag + 2])) * near_s / STEPS


def _vertex(before: Floats, at: Floats, after: Floats) -> Floats:
    """Where the parabola through three even points peaks, from the middle one."""
    return np.asarray(np.clip((before - after) / (2 * (before - 2 * at + after) - 1e-30), -1, 1))


def fit_beats(motion: Motion, least: float = _STILL) -> tuple[Beats, Floats]:
    """The beats of about the motion's period, and their mean: STEPS x K.

    A beat that comes on time with under the share `least` of its neighbours' size has failed.
    """
    beat = typical_beat(motion)
    path = phase_path(motion, beat)
    marks, sizes = path.passing(motion, beat, _ejection(beat))
    if np.count_nonzero(sizes > _STILL) < 2:
        return NO_BEATS, beat
    beat = _mean(*motion.around(marks[sizes > _STILL]))
    marks, sizes = phase_path(motion, beat, path.misfit).passing(motion, beat, STEPS / 2)
    passed = marks[sizes > _STIR]
    marks = _aligned(motion, passed, beat)
    runs = motion.run_of(marks, _EDGE_STEPS)
    passed, marks, runs = passed[runs >= 0], marks[runs >= 0], runs[runs >= 0]
    if len(marks) < 2:
        return NO_BEATS, beat
    failed, doubtful = _failed_beats(passed, *motion.around(marks), least)
    marks, runs = marks[~failed], runs[~failed]
    if len(marks) < 2:
        return NO_BEATS, beat
    each, shown = motion.around(marks)
    beat, alike = _mean(each, shown), likenesses(each, shown)
    sizes = (each * beat).sum((1, 2)) / (shown @ np.square(beat).sum(1) + 1e-30)
    unclear, in_doubt = _unclear_silences(motion, marks, each, beat, sizes)
    whole = (np.diff(runs) == 0) & ~np.isin(marks[:-1], unclear[:, 0])
    beats = Beats(
        motion.times_s(marks),
        whole,
        float(np.median(alike)),
        0.0,
        motion.times_s(unclear + np.array([1, -1])).ravel(),
        in_doubt or doubtful,
        sizes,
    )
    if beats.rate_bpm is None:
        return beats, beat
    # What the other beats tell of each, less what it took to say where to find it.
    told = -_ways(each) * np.log(1 - alike.clip(0, 0.995) ** 2) - 1
    asked = np.log(1 + 2 * np.abs(beats.intervals_s / beats.period_s - 1).clip(0, 0.3) / UNEVEN)
    return replace(beats, evidence=float(told.sum() * (1 - 1 / len(marks)) - asked.sum())), beat


def likenesses(each: Floats, shown: Array) -> Floats:
    """Of the beats that `Motion.around` gives: each one's correlation with the mean of the others."""
    each = _centred(each, shown)
    others = (each.sum(0) - each) / np.maximum(shown.sum(0) - shown, 1)[..., None]
    each, others = (
        (one * (shown * _TAPER)[..., None]).reshape(len(each), -1) for one in (each, others)
    )
    sizes = np.linalg.norm(each, axis=1) * np.linalg.norm(others, axis=1)
    return np.asarray((each * others).sum(1) / (sizes + 1e-30))


def _failed_beats(marks: Floats, each: Floats, shown: Array, least: float) -> tuple[Array, bool]:
    """Which beats came on time and were only a stir; and whether some other lies in between."""
    weighted = (each * _TAPER[:, None] ** 2).reshape(len(each), -1)
    around = np.stack(
        [weighted[max(0, i - 2) : i + 3].sum(0) - one for i, one in enumerate(weighted)]
    )
    around /= np.convolve(np.ones(len(each)), [1, 1, 0, 1, 1])[2:-2, None]
    sizes = (weighted * around).sum(1) / (np.square(around).sum(1) + 1e-30)
    if len(marks) < 4:
        return np.zeros(len(marks), bool), False
    steps = np.diff(marks) / np.median(np.diff(marks))
    # A premature beat is small too, as the heart has not filled. It or the next comes early.
    on_time = np.r_[
        False,
        (np.minimum(steps[1:], steps[:-1]) > EARLY)
        & (np.maximum(steps[1:], steps[:-1]) < 2 - EARLY),
        False,
    ] & shown.all(1)
    on_time[1:-1] &= np.convolve(np.diff(steps) > 2 * (1 - EARLY) - UNEVEN, [1, 1])[1:] == 0
    DEBUG["steps"] = steps.round(2)
    scatter = 1.5 * np.median(np.abs(sizes - np.median(sizes)))
    DEBUG["sizes"] = sizes.round(2)
    odd = on_time & (sizes < min(FULL, np.median(sizes) - 5 * scatter))
    failed = odd & (sizes < least) & (sizes <= np.minimum(np.roll(sizes, 1), np.roll(sizes, -1)))
    failed |= (on_time & (sizes < least / 2)) | (shown.all(1) & (sizes < _STIR))
    # A failed beat's neighbours lack a stroke too.
    return failed, bool((odd & (np.convolve(failed, [1, 1, 1])[1:-1] == 0)).any())


def stops_abruptly(sizes: Floats, after: int) -> bool:
    """Whether full beats flank the silence before beat number `after`.

    Beats that fade away may only have drifted out of the place where they were sought.
    """
    return all(one.max() > FULL for one in (sizes[:after][-2:], sizes[after:][:2]) if len(one))


def _unclear_silences(
    motion: Motion, marks: Floats, each: Floats, beat: Floats, sizes: Floats
) -> tuple[Floats, bool]:
    """See `Beats.unclear_s`, in steps, and `Beats.in_doubt`."""
    noise, signal = np.median(np.square(each - beat).sum(2).mean(1)), np.square(beat).sum(1).mean()
    powers = np.convolve(
        np.square(motion.change).sum(1), np.ones(STEPS // 2) / (STEPS // 2), "same"
    )
    period = np.percentile(np.diff(marks), 50, method="lower")
    bounds, unclear, in_doubt = np.sort(np.append(marks, motion.runs)), [], False
    for start, end in pairwise(bounds):
        during = powers[int(start) + STEPS // 2 : int(end) - STEPS // 3]
        silent = end - start > PAUSE_PERIODS * period and motion.shown[int(start + end) // 2]
        if not (silent and len(during)):
            continue
        abrupt = stops_abruptly(sizes, np.searchsorted(marks, (start + end) / 2))
        if np.percentile(during, 30) > (
            noise + _STILL * signal if abrupt else _STILL * (noise + 0.1 * signal)
        ):
            unclear.append((start, end))
            in_doubt |= bool(abrupt and during.max() < 3 * (noise + signal) and {start, end} <= set(marks))
    return np.reshape(unclear, (-1, 2)), in_doubt


def _centred(each: Floats, shown: Array) -> Floats:
    """A beat ends where it began, so the mean change over a whole one is drift."""
    whole = shown.all(1)
    drift = each.mean(1, keepdims=True)
    drift[~whole] = drift[whole].mean(0) if whole.any() else 0
    return np.asarray((each - drift) * shown[..., None])


def _mean(each: Floats, shown: Array) -> Floats:
    return np.asarray(_centred(each, shown).sum(0) / np.maximum(shown.sum(0), 1)[:, None])


def _ejection(beat: Floats) -> float:
    """The middle of the slower of the two main strokes: a ventricle fills faster than it empties."""
    course = np.linalg.svd(beat - beat.mean(0), full_matrices=False)[0][:, 0]
    course *= np.sign(course.max() + course.min()) or 1
    turns = np.exp(2j * np.pi * np.arange(STEPS) / STEPS)
    return float(np.angle(np.minimum(course, 0) ** 2 @ turns) / (2 * np.pi) * STEPS)


def _aligned(motion: Motion, marks: Floats, beat: Floats) -> Floats:
    """Each mark moved to where its beat best matches the mean, by at most an eighth of a period."""
    shifts, rows = np.arange(-STEPS // 8, STEPS // 8 + 1), np.arange(len(marks))
    each, shown = motion.around((marks[:, None] + shifts).ravel(), STEPS / 6)
    weights = shown * _TAPER**4
    energies = (np.square(each).sum(2) * weights).sum(1) * (weights @ np.square(beat).sum(1))
    fits = ((each * beat).sum(2) * weights).sum(1) / np.sqrt(energies + 1e-30)
    fits = fits.reshape(len(marks), len(shifts))
    best = 1 + fits[:, 1:-1].argmax(1)
    return np.asarray(marks + shifts[best] + _vertex(*(fits[rows, best + by] for by in (-1, 0, 1))))


def _ways(change: Floats) -> float:
    """In how many independent ways the signals change: 1 for a picture that only swings to and fro."""
    flat = change.reshape(-1, change.shape[-1]).astype(float)
    products = flat.T @ flat
    return float(np.trace(products) ** 2 / (np.square(products).sum() + 1e-300))


def from_each_phase(motion: Motion, beats: Beats) -> Floats:
    """starts x N x (STEPS x K): each beat's change, from each of several phases on.

    A beat starts where the heart is full, and which phase that is the pixels do not say.
    """
    marks, starts = motion.places(beats.times_s), np.arange(-STEPS // 2, STEPS // 2, 3)
    each, shown = motion.around((starts[:, None] + marks).ravel())
    each[shown.mean(1) < 0.9] = np.nan
    return np.asarray((each * _TAPER[:, None]).reshape(len(starts), len(marks), -1))


def _unlikeness(motion: Motion, beats: Beats, mean_beat: Floats, scatter: float) -> float:
    """Below 1 if odd and even beats take the picture round the same cycle.

    They may differ in size or come unevenly. A stroke that does both is a hump, unless the picture
    changes in so many ways that no hump could follow a beat through them all. `scatter` is
    how far the pairs of beats fall short of being like each other.
    """
    each = np.nan_to_num(from_each_phase(motion, beats))
    odd, even = (
        each[:, first::2].sum(1) / each[:, first::2].any(2).sum(1, keepdims=True).clip(1)
        for first in (0, 1)
    )
    sizes = np.linalg.norm([odd, even], axis=2) + 1e-30
    scale = sizes.prod(0) if beats.unevenness < UNEVEN * 1.5 else np.square(sizes).mean(0)
    alike = ((odd * even).sum(1) / scale).max()
    DEBUG.update(alike=alike, spacing=_ways(mean_beat))
    return float((1 - alike) / (_SAME_STROKE * min(_ways(mean_beat), 2) ** 2 + 2 * scatter))
