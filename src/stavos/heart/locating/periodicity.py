"""Where the picture comes back to itself, and after how long.

Glare, drift and a turning embryo change a picture more than a small heart does. But only a beat
makes a place more like itself after a whole period than after half of one.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from stavos.arrays import Array, Floats
from stavos.heart.rhythm.beats import FASTEST_BPM, SLOWEST_BPM
from stavos.imaging.geometry import shrink
from stavos.imaging.steadying import SteadyView, halve, predicted_changes

#: Faster cameras' frames are averaged down to this, which still shows the fastest heart.
_ENOUGH_FPS = 20.0
#: A stretch holds three beats of the slowest heart.
_STRETCH_S = 16.0
#: A repeat counts if it stands this many standard errors above the place's own noise.
_SIGNIFICANT = 5.0
#: In cells: a wall is narrower than this, and glare is broader.
_BROAD = 1.5
#: A heart that fills the frame shows better in a thumbnail this many times smaller still. That one
#: counts if it has this many times the power.
_COARSE, _FILLING = 4, 2.0
#: A map's cell, in thumbnail pixels.
CELL = 2
#: About how many independent values a cell's mean holds at each scale: glare is broad.
_PIXELS_A_CELL = 5, 0.5


@dataclass(frozen=True)
class Maps:
    """A value for each cell. Powers are variances of the square root of light."""

    #: The power that repeats, and its period.
    repeating: Array
    period_s: Array
    #: All the power, and the part of it that is noise.
    changing: Array
    noise: Array
    #: Whether it was steadying that made the change, as of a label or of dust on the sensor.
    fixed: Array
    #: The stretch in which most repeats: its times, and at each scale what changes in its pictures.
    times_s: Floats
    pictures: tuple[Array, ...]

    def in_step(self, beats_s: Floats) -> Array:
        """The power that keeps step with these beats, beyond what chance gives."""
        within = (self.times_s >= beats_s[0]) & (self.times_s <= beats_s[-1])
        if within.sum() < 6:
            return 0 * self.repeating
        basis = np.linalg.qr(waves(self.times_s[within], beats_s, 2))[0].astype(np.float32)
        parts = (np.square(np.tensordot(basis.T, one[within], 1)).sum(0) for one in self.pictures)
        power = _summed([_around(part) for part in parts]) - basis.shape[1] * self.noise
        return np.asarray(np.maximum(power, 0) / np.float32(within.sum()))


def waves(times_s: Floats, beats_s: Floats, orders: int) -> Floats:
    """T x (2 x orders): sines and cosines in step with the beats, which go on past their ends."""
    period_s, count = np.median(np.diff(beats_s)), np.arange(len(beats_s))
    beyond = (times_s - times_s.clip(beats_s[0], beats_s[-1])) / period_s
    turns = 2 * np.pi * np.outer(np.interp(times_s, beats_s, count) + beyond, np.arange(orders) + 1)
    return np.concatenate([np.cos(turns), np.sin(turns)], 1)


def _summed(scales: list[Array]) -> Array:
    fine, *coarse = scales
    return np.asarray(
        fine + sum(cv2.resize(one, fine.shape[1::-1]).reshape(fine.shape) for one in coarse)
    )


def pooled(image: Array) -> Array:
    """A thumbnail as the means around each cell."""
    return _around(shrink(image, CELL))


def _around(cells: Array) -> Array:
    return blurred(cells, 0, 3)


def blurred(cells: Array, sigma: float, side: int = 0) -> Array:
    """With any number of channels, though OpenCV takes at most 128."""
    parts = np.split(np.atleast_3d(cells), range(128, cells[0, 0].size, 128), 2)
    smooth = [cv2.GaussianBlur(one, (side, side), sigma) for one in parts]
    return np.dstack(smooth).reshape(cells.shape)


def periodicity(view: SteadyView, times_s: Floats, shown: Array, nuisance: Floats) -> Maps:
    """Of the frames at `shown`. A cell has the values of the stretch in which it repeats most."""
    best: Maps | None = None
    for stretch in _stretches(times_s, shown):
        maps = _of_stretch(view, times_s, stretch, nuisance)
        if best is not None:
            better = maps.repeating > best.repeating
            liveliest = maps if maps.repeating.sum() > 0.9 * best.repeating.sum() else best
            maps = Maps(
                np.maximum(maps.repeating, best.repeating),
                np.where(better, maps.period_s, best.period_s),
                np.maximum(maps.changing, best.changing),
                np.maximum(maps.noise, best.noise),
                maps.fixed & best.fixed,
                liveliest.times_s,
                liveliest.pictures,
            )
        best = maps
    assert best
    return best


def _stretches(times_s: Floats, shown: Array) -> Iterator[list[Array]]:
    """Each as its groups of frames to average."""
    step_s = float(np.median(np.diff(times_s[shown])))
    size = max(1, min(int(1 / step_s / _ENOUGH_FPS), len(shown) // 16))
    groups = np.array_split(shown, len(shown) // size)
    count = max(1, round(len(groups) / max(_STRETCH_S / step_s / size, 64)))
    for numbers in np.array_split(np.arange(len(groups)), count):
        yield groups[numbers[0] : numbers[-1] + 1]


def _walls(cells: Array) -> Array:
    """In place."""
    cells -= cv2.GaussianBlur(cells, (7, 7), _BROAD)
    return cells


def _whole_changes(still: Array) -> Array:
    """Cells x R, orthonormal: `predicted_changes` of a thumbnail, as its walls show them."""
    changes = predicted_changes(still).T.reshape(-1, *still.shape)
    walls = np.stack([_walls(halve(np.ascontiguousarray(one))).ravel() for one in changes], 1)
    return np.asarray(np.linalg.qr(walls)[0])


def _group_means(values: Floats, groups: list[Array]) -> Floats:
    sizes = np.array([len(group) for group in groups])
    sums = np.add.reduceat(values[np.concatenate(groups)], sizes.cumsum() - sizes)
    return np.asarray((sums.T / sizes).T)


def _pictures(view: SteadyView, groups: list[Array]) -> Array:
    frames = np.empty((len(groups), *view.halved(0).shape), np.float32)
    for frame, group in zip(frames, groups, strict=True):
        frame[:] = (
            np.mean(list(map(view.halved, group)), 0) if len(group) > 1 else view.halved(*group)
        )
    return frames


def first_stretch(view: SteadyView, times_s: Floats, shown: Array) -> tuple[Floats, Array]:
    """Its times, and its pictures in cells."""
    groups = next(_stretches(times_s, shown))
    return _group_means(times_s, groups), _pictures(view, groups)


def _of_stretch(view: SteadyView, times_s: Floats, groups: list[Array], nuisance: Floats) -> Maps:
    firsts = np.array([group[0] for group in groups])
    at_s, count = _group_means(times_s, groups), len(groups)
    frames, still = _pictures(view, groups), view.frames(firsts[:: -(-count // 12)]).mean(0)
    scales, stills = [frames], [still]
    if min(still.shape) >= 8 * _COARSE:
        scales.append(np.stack([shrink(frame, _COARSE) for frame in frames]))
        stills.append(shrink(still, _COARSE))
    # Each jolt starts a new picture.
    parts = np.searchsorted(view.jolts[:8], firsts, "right")
    courses = [at_s - at_s.mean(), *(parts == part for part in np.unique(parts))]
    courses += list(_group_means(nuisance, groups).T)
    basis = np.linalg.qr(np.column_stack(courses))[0].astype(np.float32)
    for pictures in scales:
        for picture in pictures:
            _walls(picture)
    fixed = np.zeros(frames[0].shape, bool)
    if view.moving:
        some = np.random.default_rng(0).permutation(count)[:24]
        unsteadied = [_walls(view.halved(index, steady=False)) for index in firsts[some]]
        fixed = _around(np.var(unsteadied, 0)) < 0.5 * _around(frames[some].var(0))
    for pictures, still in zip(scales, stills, strict=True):
        # What a shift, a turn, the lamp or the focus does to the whole picture is taken out too.
        flat, whole = pictures.reshape(count, -1), _whole_changes(still)
        flat -= basis @ (basis.T @ flat)
        flat -= (flat @ whole) @ whole.T

    step_s = max(float(np.median(np.diff(at_s))), 1e-6)
    cycles = np.arange(1, count // 2 + 1) / (count * step_s)
    periods_s, weights = _repeat_weights(cycles, step_s, count * step_s)
    between = np.maximum(-weights, 0) / (np.maximum(-weights, 0).sum(0) + 1e-30)
    errors = between * np.linalg.norm(weights, axis=0)
    powers = [_spectra(pictures, at_s, cycles) for pictures in scales]
    fine, *coarse = (
        (repeat := power @ weights)
        * (repeat > power @ (_SIGNIFICANT / np.sqrt(pixels) * errors).astype(np.float32))
        for power, pixels in zip(powers, _PIXELS_A_CELL, strict=False)
    )
    if not coarse or coarse[0].max(2).mean() < _FILLING * fine.max(2).mean():
        coarse, powers, scales = [], powers[:1], scales[:1]
    repeats = _summed([fine, *coarse])
    changing = _summed([power.sum(2) for power in powers])
    noise = _summed([power[..., len(cycles) // 2 :].mean(2) for power in powers]) * len(cycles)
    return Maps(
        repeats.max(2), periods_s[repeats.argmax(2)], changing, noise, fixed, at_s, tuple(scales)
    )


def _spectra(pictures: Array, times_s: Floats, cycles: Floats) -> Array:
    """Each cell's power at each number of cycles a second, which sums to its variance."""
    count, flat = len(pictures), pictures.reshape(len(pictures), -1)
    edges = np.minimum(np.arange(count) + 0.5, count - np.arange(count) - 0.5)
    taper = np.sin(np.pi / 2 * np.minimum(8 * edges / count, 1)) ** 2
    turns = (
        np.exp(2j * np.pi * np.outer(times_s, cycles))
        * taper[:, None]
        / np.sqrt(taper @ taper * count / 2)
    )
    power = sum(np.square(flat.T @ part.astype(np.float32)) for part in (turns.real, turns.imag))
    return _around(np.reshape(power, (*pictures.shape[1:], -1)))


def _repeat_weights(cycles: Floats, step_s: float, length_s: float) -> tuple[Floats, Array]:
    """Periods, and for each the weights on a spectrum that give the power that repeats after it.

    That is the autocorrelation after a period less that after half of it, made deaf to drift and
    to sharp edges in time, and zero for white noise.
    """
    shortest_s = max(60 / FASTEST_BPM, 2.2 * step_s)
    longest_s = max(min(60 / SLOWEST_BPM, length_s / 2), shortest_s)
    periods_s = np.geomspace(shortest_s, longest_s, 2 + int(14 * np.log(longest_s / shortest_s)))
    turns = np.outer(cycles, periods_s)
    weights = (
        (np.cos(2 * np.pi * turns) - np.cos(np.pi * turns)) / 2 * np.minimum(2 * turns, 1) ** 2
    )
    near = np.exp(-np.square(turns / 3)) + 1e-30
    return periods_s, np.asarray(
        near * (weights - (near * weights).sum(0) / near.sum(0)), np.float32
    )
