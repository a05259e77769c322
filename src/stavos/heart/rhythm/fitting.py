"""Beats of a given period, timed finer than a frame, with the evidence that they are beats."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from stavos.arrays import Array, Floats
from stavos.heart.rhythm.beats import (
    EARLY,
    NO_BEATS,
    PAUSE_PERIODS,
    UNEVEN,
    Beats,
)
from stavos.heart.rhythm.cycle import phase_path, typical_beat
from stavos.heart.rhythm.motion import STEPS, Motion

#: A heart is still if its change has less than this share of a beat's power.
_STILL = 0.5
#: With less than this share of the mean beat's stroke, the heart only stirred.
_STIR = 0.13
#: A beat with this share of the mean's size is a full one. Beside a pause it lacks half a stroke.
_FULL, _FULL_BESIDE_PAUSE = 0.75, 0.68
#: A stroke this near the end of a run of frames is cut off, and cannot be timed.
_EDGE_STEPS = STEPS / 8
#: Weights over a beat's steps. Its ends belong as much to its neighbours.
_TAPER = np.sin(np.pi * (np.arange(STEPS) + 0.5) / STEPS).astype(np.float32)
#: Beats that differ by this share of their own power may drift out of sight, so a silence counts
#: only between full ones, as one missing beat always does.
_VAGUE = 0.7
#: A beat is oddly small if it lies this many median deviations below the median.
_ODD = 7.5
#: Change within this many steps of the end of a run of frames is taken from one side only.
_ONE_SIDED_STEPS = STEPS / 6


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
        in_doubt or doubtful or _dips(marks, sizes),
        sizes,
    )
    if beats.rate_bpm is None:
        return beats, beat
    # What the other beats tell of each, less what it took to say where to find it.
    told = -ways(each) * np.log(1 - alike.clip(0, 0.995) ** 2) - 1
    asked = np.log(1 + 2 * np.abs(beats.intervals_s / beats.period_s - 1).clip(0, 0.3) / UNEVEN)
    return replace(beats, evidence=float(told.sum() * (1 - 1 / len(marks)) - asked.sum())), beat


def likenesses(each: Floats, shown: Array) -> Floats:
    """Of the beats from `Motion.around`: each one's correlation with the mean of the others."""
    each = _centred(each, shown)
    others = (each.sum(0) - each) / np.maximum(shown.sum(0) - shown, 1)[..., None]
    each, others = (
        (one * (shown * _TAPER)[..., None]).reshape(len(each), -1) for one in (each, others)
    )
    sizes = np.linalg.norm(each, axis=1) * np.linalg.norm(others, axis=1)
    return np.asarray((each * others).sum(1) / (sizes + 1e-30))


def from_each_phase(motion: Motion, beats: Beats) -> Floats:
    """starts x N x (STEPS x K): each beat's change, from each of several phases on.

    A beat starts where the heart is full, and which phase that is the pixels do not say.
    """
    marks, starts = motion.places(beats.times_s), np.arange(-STEPS // 2, STEPS // 2, 3)
    each, shown = motion.around((starts[:, None] + marks).ravel())
    each[shown.mean(1) < 0.9] = np.nan
    return np.asarray((each * _TAPER[:, None]).reshape(len(starts), len(marks), -1))


def stops_abruptly(sizes: Floats, after: int) -> bool:
    """Whether full beats flank the silence before beat number `after`.

    Beats that fade away may only have drifted out of the place where they were sought.
    """
    return all(
        one.max() > _FULL_BESIDE_PAUSE
        for one in (sizes[:after][-2:], sizes[after:][:2])
        if len(one)
    )


def ways(change: Floats) -> float:
    """In how many independent ways the signals change: 1 if they only swing to and fro."""
    flat = change.reshape(-1, change.shape[-1]).astype(float)
    products = flat.T @ flat
    return float(np.trace(products) ** 2 / (np.square(products).sum() + 1e-300))


def vertex(before: Floats, at: Floats, after: Floats) -> Floats:
    """Where the parabola through three even points peaks, from the middle one."""
    return np.asarray(np.clip((before - after) / (2 * (before - 2 * at + after) - 1e-30), -1, 1))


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
    scatter = np.median(np.abs(sizes - np.median(sizes)))
    odd = on_time & (sizes < min(_FULL, np.median(sizes) - _ODD * scatter))
    failed = odd & (sizes < least) & (sizes <= np.minimum(np.roll(sizes, 1), np.roll(sizes, -1)))
    failed |= (on_time & (sizes < least / 2)) | (shown.all(1) & (sizes < _STIR))
    # A failed beat's neighbours lack a stroke too.
    return failed, bool((odd & (np.convolve(failed, [1, 1, 1])[1:-1] == 0)).any())


def _dips(marks: Floats, sizes: Floats) -> bool:
    """Whether two beats in a row of an even rhythm lack a stroke, as one blocked beat may."""
    if len(marks) < 8 or np.ptp(np.diff(marks)) > 2 * UNEVEN * STEPS:
        return False
    lacks = np.median(sizes) - sizes
    first = 1 + int((lacks[1:-2] + lacks[2:-1]).argmax())
    lack, rest = lacks[first : first + 2].sum(), np.delete(lacks, [first, first + 1])
    return bool(lack > max(1.6 * (1 - _FULL), _ODD * float(rest.std())))


def _unclear_silences(
    motion: Motion, marks: Floats, each: Floats, beat: Floats, sizes: Floats
) -> tuple[Floats, bool]:
    """See `Beats.unclear_s`, in steps, and `Beats.in_doubt`."""
    # A chamber that misses a beat goes on filling. That is change, but not the beat's own.
    strengths, directions = np.linalg.svd(beat, full_matrices=False)[1:]
    own = directions.T * strengths / strengths[0]
    period = np.percentile(np.diff(marks), 50, method="lower")
    bounds, unclear, in_doubt = np.sort(np.append(marks, motion.runs)), [], False
    for start, end in pairwise(bounds):
        silent = end - start > PAUSE_PERIODS * period and motion.shown[int(start + end) // 2]
        if not (silent and int(start) + STEPS // 2 < int(end) - STEPS // 3):
            continue
        between = {start, end} <= set(marks)
        single = between and end - start < (2 + 3 * UNEVEN) * period
        along = own if single else np.eye(beat.shape[1])
        noise = np.median(np.square((each - beat) @ along).sum(2).mean(1))
        signal = np.square(beat @ along).sum(1).mean()
        change = motion.change[int(start) + STEPS // 4 : int(end) - STEPS // 12] @ along
        during = np.convolve(np.square(change).sum(1), np.ones(STEPS // 2) / (STEPS // 2), "valid")
        abrupt = stops_abruptly(sizes, np.searchsorted(marks, (start + end) / 2))
        if single and not abrupt and (start < period or end > motion.runs[-1, 1] - period):
            unclear.append((start, end))  # the beats only fade in, or out
            continue
        quiet, allowed = np.percentile(during, 30), noise + _STILL * signal
        # One stroke can hide in a lost frame.
        hidden = single and (np.abs(motion.skips - (start + end) / 2) < STEPS / 2).any()
        in_doubt |= bool((single or noise > _VAGUE * signal) and not (between and abrupt))
        if hidden or quiet > (allowed if abrupt else _STILL * (noise + 0.1 * signal)):
            unclear.append((start, end))
            unexplained = during.max() < 3 * (noise + signal)
            in_doubt |= bool(unexplained and (single or (abrupt and between) or quiet < allowed))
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
    """The middle of the slower main stroke: a ventricle fills faster than it empties."""
    course = np.linalg.svd(beat - beat.mean(0), full_matrices=False)[0][:, 0]
    course *= np.sign(course.max() + course.min()) or 1
    turns = np.exp(2j * np.pi * np.arange(STEPS) / STEPS)
    return float(np.angle(np.minimum(course, 0) ** 2 @ turns) / (2 * np.pi) * STEPS)


def _aligned(motion: Motion, marks: Floats, beat: Floats) -> Floats:
    """Each mark moved to where its beat best matches the mean, by at most an eighth of a period."""
    shifts, rows = np.arange(-STEPS // 8, STEPS // 8 + 1), np.arange(len(marks))
    each, shown = motion.around((marks[:, None] + shifts).ravel(), _ONE_SIDED_STEPS)
    weights = shown * _TAPER**4
    energies = (np.square(each).sum(2) * weights).sum(1) * (weights @ np.square(beat).sum(1))
    fits = ((each * beat).sum(2) * weights).sum(1) / np.sqrt(energies + 1e-30)
    fits = fits.reshape(len(marks), len(shifts))
    best = 1 + fits[:, 1:-1].argmax(1)
    return np.asarray(marks + shifts[best] + vertex(*(fits[rows, best + by] for by in (-1, 0, 1))))
