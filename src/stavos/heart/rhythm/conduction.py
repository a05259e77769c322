"""Whether one part of a heart stands still while another beats: AV block, from the pixels alone."""

from dataclasses import replace
from itertools import product

import cv2
import numpy as np

from stavos.arrays import Array, Floats
from stavos.heart.rhythm.beats import NO_BEATS, PAUSE_PERIODS, UNEVEN, Beats
from stavos.heart.rhythm.counting import find_beats, repeat_period_s
from stavos.heart.rhythm.fitting import fit_beats, stops_abruptly
from stavos.heart.rhythm.gaps import blind_steps
from stavos.heart.rhythm.motion import STEPS, Motion
from stavos.heart.rhythm.patch import CELLS, PATCH_PX, Signals

#: A part of a heart has at least this share of its motion.
_PART = 0.08
#: A faint atrium needs only this share, if it shows a quicker cycle of its own.
_QUICK_PART = 0.015
#: Over one beat, a cell's variance as a share of its usual: it stood still, or it went on.
_STILL, _MOVING = 0.15, 0.5
#: A faint ventricle beside a bright atrium may be this many times less of the motion. It must then
#: stand as many times stiller, since any small place has quiet moments.
_FAINTER = 3
#: So must a part of fewer cells than a chamber has.
_CHAMBER_CELLS = 7
#: Beats this alike have next to no noise.
_PLAIN = 0.985


def chamber_beats(
    times_s: Floats, signals: Signals, cells: Floats, whole: Beats
) -> tuple[Beats, Beats]:
    """The ventricle's beats and the atrium's. Where all keeps one time: the whole's, and none.

    `cells` is from `Signals.by_cell`.
    """
    seen = np.isfinite(signals.values[:, 0])
    (period_s, faint_s), trust = _fastest_periods_s(times_s[seen], cells, whole.period_s)
    trials = list(product((1, _FAINTER), sorted({period_s, whole.period_s}), [_PART]))
    trials += [(_FAINTER, faint_s, _QUICK_PART)] * (faint_s < whole.period_s)
    for fainter, atrial_s, least in trials:
        parts = _parts(times_s[seen], cells * np.sqrt(trust)[:, None], atrial_s, fainter, least)
        if parts is None:
            continue
        ventricle = find_beats(times_s, slow := signals.within(_as_weights(parts[0])), atrial_s)
        if _skips_none(ventricle, atrial_s) and _skips_none(whole, atrial_s):
            continue
        fast = signals.within(_as_weights(parts[1]))
        atrium, _ = fit_beats(Motion(times_s[seen], fast[seen], atrial_s), least=0)
        if not atrium.is_convincing:
            continue
        as_clear = ventricle.is_convincing and ventricle.likeness > 0.9 * whole.likeness
        if _fills_in(whole, atrium) or (as_clear and _fills_in(ventricle, atrium)):
            # Only in a plain picture can so small a beat be told from one that was blocked.
            return replace(atrium, in_doubt=atrium.likeness < _PLAIN), NO_BEATS
        # The fainter a part, the stiller the ventricle must stand.
        size = min(1, np.count_nonzero(parts[0]) / _CHAMBER_CELLS)
        still = _STILL / fainter * np.sqrt(least / _PART) * size**3
        stir = _stir(times_s, slow, ventricle, atrium) if as_clear else np.inf
        # The whole's own count is a second opinion: for a block, or against it.
        seconded = atrial_s == whole.period_s and whole.counts_as(ventricle)
        if stir < (_STILL if seconded else still):
            overruled = stir > _STILL / 2 and whole.likeness < _PLAIN and whole.counts_as(atrium)
            return replace(ventricle, in_doubt=ventricle.in_doubt or overruled), atrium
        nearly = fainter == 1 and stir < _STILL and whole.counts_as(ventricle)
        if nearly or (least == _PART and _contradict(ventricle, atrium, whole)):
            whole = replace(whole, in_doubt=True)
    return whole, NO_BEATS


def _skips_none(beats: Beats, period_s: float) -> bool:
    return bool(beats.rate_bpm and np.abs(np.diff(beats.times_s) / period_s - 1).max() < 0.5)


def _contradict(first: Beats, second: Beats, whole: Beats) -> bool:
    """Whether parts with better evidence count otherwise than the whole: one by far, or both."""
    better = [part for part in (first, second) if part.evidence > whole.evidence]
    if len(better) == 2 and first.counts_as(second) and not whole.counts_as(first):
        return True
    return any(abs(len(part.times_s) / len(whole.times_s) - 1) > 0.3 for part in better)


def _fills_in(whole: Beats, part: Beats) -> bool:
    """Whether a part shows a premature beat in each of the whole's pauses.

    Such a beat can come so early that the ventricle has not filled, and hardly moves.
    """
    pauses = np.flatnonzero(np.abs(np.diff(whole.times_s) / whole.period_s - 2) < 2 * UNEVEN)
    steps = np.diff(part.times_s) / whole.period_s
    early_s = part.times_s[1:-1][np.diff(steps) > 3 * UNEVEN]
    spans_s = (
        whole.times_s[pauses, None] - whole.period_s / 2,
        whole.times_s[pauses + 1, None] + whole.period_s / 2,
    )
    found = ((early_s > spans_s[0]) & (early_s < spans_s[1])).any(1)
    return bool(
        len(pauses)
        and part.likeness > 0.9 * whole.likeness
        and found.all()
        and steps.max() < PAUSE_PERIODS
    )


def unanswered_s(ventricle: Beats, atrium: Beats) -> Floats | None:
    """When the ventricle should have beaten, had it followed the atrium.

    None if the atrium seems to skip beats or to add some at random: it was not seen well enough.
    """
    period_s, found = atrium.period_s, list[float]()
    steady = np.mean(np.abs(atrium.intervals_s / period_s - 1) < 1.5 * UNEVEN) >= 0.8
    for index in np.flatnonzero(ventricle.whole):
        start_s, end_s = ventricle.times_s[index : index + 2]
        # Counted from just before one of the atrium's own beats, so that jitter moves none across.
        nearest_s = atrium.times_s[np.abs(atrium.times_s - start_s).argmin()]
        offset_s = np.clip(nearest_s - start_s, -period_s / 2, period_s / 2) - period_s / 2
        between = atrium.times_s[
            (atrium.times_s > start_s + offset_s) & (atrium.times_s <= end_s + offset_s)
        ]
        if len(between) > 1 and end_s - start_s > 1.5 * period_s and steady:
            # In a pause of the whole heart, the atrium's last beat and its first can fall between.
            paused = np.diff(atrium.times_s) > PAUSE_PERIODS * period_s
            silent_s = np.diff(atrium.times_s.clip(start_s, end_s))[paused].max(initial=0)
            even = np.abs(np.diff(between) / period_s - 1).max() < 2.5 * UNEVEN
            if even and silent_s < period_s and end_s - start_s < (len(between) + 0.7) * period_s:
                found += (between[1:] + start_s - between[0]).tolist()
        elif len(between) != 1 and atrium.times_s[0] < start_s and end_s < atrium.times_s[-1]:
            return None
    return np.array(found)


def is_blocked(times_s: Floats, signals: Floats, ventricle: Beats, atrium: Beats) -> bool:
    """Whether the atrium has beats through which the ventricle, by its `signals`, stood still."""
    return _stir(times_s, signals, ventricle, atrium) < _STILL


def _stir(times_s: Floats, signals: Floats, ventricle: Beats, atrium: Beats) -> float:
    """The ventricle's variance in the beats that it skips, as a share of its usual; or inf."""
    skipped_s, seen = unanswered_s(ventricle, atrium), np.isfinite(signals[:, 0])
    if skipped_s is None or not len(skipped_s) or atrium.period_s > 1.2 * ventricle.period_s:
        return np.inf
    middles_s, variances = _variances(times_s[seen], signals[seen, None], atrium.period_s)
    intervals = np.searchsorted(ventricle.times_s, middles_s)
    after = np.unique(np.searchsorted(ventricle.times_s, skipped_s)).tolist()
    abrupt = [stops_abruptly(ventricle.sizes, index) for index in after]
    if not len(variances) or np.mean(abrupt) < 0.5:
        return np.inf
    least = [variances[intervals == index].min(initial=np.inf) for index in after]
    return float(np.median(least) / (np.percentile(variances, 80) + 1e-30))


def _as_weights(cells: Array) -> Array:
    image = cells.reshape(CELLS, CELLS).astype(np.float32)
    return cv2.resize(image, (PATCH_PX, PATCH_PX), interpolation=cv2.INTER_NEAREST)


def _fastest_periods_s(
    times_s: Floats, cells: Floats, whole_s: float
) -> tuple[list[float], Floats]:
    """The shortest in which a part cycles, and a faint one; and how well each cell repeats."""
    products = Motion(times_s, cells.reshape(len(cells), -1), whole_s / 2).autocorrelation()
    products = products.reshape(len(products), *cells.shape[1:]).sum(2).T
    periods_s = np.array(
        [repeat_period_s(one[: 3 * STEPS], 1 / 2 * whole_s, whole_s) for one in products]
    )
    order = periods_s.argsort()
    repeats = products[:, STEPS // 2 : 9 * STEPS // 2].max(1, initial=0) / (products[:, 0] + 1e-30)
    trust = np.clip(2 * repeats / (repeats.max() + 1e-30) - 1, 0, 1)
    shares = (trust * products[:, 0])[order].cumsum() / (trust @ products[:, 0] + 1e-30)
    fastest_s = (periods_s[order][np.argmax(shares > least)] for least in (_PART, _QUICK_PART))
    return [float(one) if one < 0.75 * whole_s else whole_s for one in fastest_s], trust


def _variances(times_s: Floats, cells: Floats, period_s: float) -> tuple[Floats, Floats]:
    """The middle of each stretch of a period that has no gap, and each cell's variance in it."""
    count = min(max(3, round(period_s / float(np.median(np.diff(times_s))))), len(times_s))
    gaps = np.append(0, blind_steps(times_s, period_s).cumsum())
    whole = gaps[count - 1 :] == gaps[: len(gaps) - count + 1]

    def running(values: Floats) -> Floats:
        sums = np.cumsum(np.concatenate([0 * values[:1], values]), 0)
        return np.asarray((sums[count:] - sums[:-count])[whole] / count)

    return running(times_s), running(np.square(cells).sum(2)) - np.square(running(cells)).sum(2)


def _parts(
    times_s: Floats, cells: Floats, period_s: float, fainter: int, least: float
) -> tuple[Array, Array] | None:
    """Weights on the cells that stood still through a whole period, and on those that went on.

    Those must have the share `least` of the motion.
    """
    _, variances = _variances(times_s, cells, period_s)
    if not len(variances):
        return None
    usual = np.percentile(variances, 80, 0) + 1e-30
    variances[:, usual < 1e-20] = (_STILL + _MOVING) / 2 * 1e-30
    still, moving = (
        np.clip(side * (variances / usual - level) / (2 * _STILL), 0, 1)
        for side, level in ((-1, 3 * _STILL), (1, _MOVING))
    )
    shares = np.minimum(still**2 @ usual * fainter, moving @ usual * _PART / least) / usual.sum()
    # Among the moments at which enough went on, the one at which most stood still.
    best = np.where(shares > _PART, still**2 @ usual * np.sqrt(shares), 0).argmax()
    if shares[best] <= _PART:
        return None
    # A chamber is all of a piece. Scattered cells are still only by chance.
    mostly = (still[best] > 0.5).astype(np.uint8).reshape(CELLS, CELLS)
    pieces = cv2.connectedComponents(mostly, connectivity=4)[1].ravel()
    chamber = pieces == np.bincount(pieces, usual * (pieces > 0)).argmax()
    return chamber * still[best] ** (1 + fainter), moving[best]
