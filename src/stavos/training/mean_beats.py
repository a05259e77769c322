"""Examples for the chamber finder: real mean beats, warped stills and phantoms, all augmented."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from stavos.arrays import Array
from stavos.heart.chambers.mean_beat import (
    FINDER_DIAMETERS,
    FINDER_PX,
    PHASES,
    TOWARDS_ATRIUM,
    finder_input,
    phase_weights,
)
from stavos.imaging.geometry import Window, pixel_grid, sample, shrink, transform, turn
from stavos.phantom.scene import Scene, noise
from stavos.phantom.timing import Cycle
from stavos.training.camera import other_camera, other_grey, tight_frames
from stavos.training.labelled import WINDOW_DIAMETERS, WINDOW_PX, Sequence, cycles_in

#: Both chambers empty as fast as they fill, which leaves their looks to tell them apart.
_EVEN = Cycle(0.5, 0, 0.5, 0.48, 0.47)
_STORED_PX = WINDOW_PX // 2
_PX_PER_RADIUS = _STORED_PX / (2 * WINDOW_DIAMETERS)
_MIDDLE = (_STORED_PX - 1) / 2


@dataclass(frozen=True)
class MeanBeat:
    """uint8: PHASES x S x S x (1 or 3) frames, PHASES x S x S ventricles, and an S x S atrium."""

    frames: Array
    ventricles: Array
    #: When full, and at each phase. None where nobody outlined it.
    atrium: Array | None
    atria: Array | None = None
    bright: bool = False
    #: A ventricle that hardly moves, mostly beside an atrium that does.
    weak: bool = False


@dataclass(frozen=True)
class Example:
    features: Array
    #: For each of the finder's four masks: the truth, and whether it is known.
    masks: Array
    known: Array
    bright: bool


def real_beats(one: Sequence) -> list[MeanBeat]:
    """Mean beats of several lengths, from several starting phases. None if it has no whole beat."""
    middle = np.s_[WINDOW_PX // 4 : -WINDOW_PX // 4]
    cycles = cycles_in(one.frames[:, middle, middle], int(one.masks.sum((1, 2)).argmax()))
    cycles = cycles[(cycles[:, 0] >= one.labelled[0]) & (cycles[:, 1] <= one.labelled[-1])]
    frames, masks = (
        np.stack([shrink(image, 2) for image in part[one.labelled]]).astype(np.float32)
        for part in (one.frames, one.masks)
    )
    atrium = None if one.atrium is None else shrink(one.atrium, 2)
    rng, beats = np.random.default_rng(0), []
    for _ in range(24 if len(cycles) else 0):
        chosen = cycles[rng.integers(max(1, len(cycles) - 1)) :][: rng.integers(2, 9)]
        weights = phase_weights(one.labelled.astype(float), chosen + rng.uniform(-0.5, 0.5))
        means = (
            np.tensordot(weights, part, 1).round().astype(np.uint8) for part in (frames, masks)
        )
        beats.append(MeanBeat(next(means), next(means), atrium, bright=one.bright))
    return beats


def _radii() -> tuple[Array, Array]:
    x, y = pixel_grid(_STORED_PX, _STORED_PX)
    return (x - _MIDDLE) / _PX_PER_RADIUS, (y - _MIDDLE) / _PX_PER_RADIUS


def _states(rng: np.random.Generator, varied: bool = False, blocked: bool = False) -> Array:
    beats, span = np.arange(-2.0, 4), 1 + blocked
    phases = span * (np.arange(PHASES) + rng.random()) / PHASES
    cycle = _EVEN if rng.random() < 0.1 else Cycle.random(rng, varied)
    return cycle.contractions(phases, 1.0, beats, beats[::span])


def phantom_beat(scene: Scene, rng: np.random.Generator) -> MeanBeat:
    (x, y), (ventricle, *others), weak = _radii(), scene.chambers, rng.random() < 0.15
    if ventricle.churn and ventricle.cavity[0] < 1:
        # A wall that hardly shows is guessed from the blood, which nearly fills it.
        full, empty = ventricle.cavity
        wider = (0.7 + 0.3 * full) / full
        ventricle = replace(ventricle, cavity=(full * wider, empty * wider))
        scene = replace(scene, chambers=(ventricle, *others))
    scene, bright = scene.averaged(rng.uniform(0.15, 0.6)), scene.dark_ground is not None
    states = _states(rng, rng.random() < 0.6, blocked=rng.random() < 0.1)
    if weak and others:
        states[:, ::2] *= rng.choice([0, 0.1, 0.2, 0.35])
    frames = np.stack([scene.draw(state, x, y, rng) for state in states])
    frames /= np.percentile(frames[::4], 99.95) if bright else max(1, np.percentile(frames[0], 99))

    def stored(images: Array | list[Array]) -> Array:
        return np.asarray(np.clip(255 * np.stack(list(images)) + 0.5, 0, 255), np.uint8)

    def masks(chamber: int, contractions: list[float]) -> Array:
        if chamber >= len(scene.chambers):
            return np.zeros((len(contractions), *x.shape), np.uint8)
        return stored(
            [scene.coverage(chamber, one, x, y, 1 / _PX_PER_RADIUS) for one in contractions]
        )

    atria = masks(1, [0, *states[:, 1]])
    frames = stored(frames[..., :1] if bright else frames)
    return MeanBeat(frames, masks(0, [*states[:, 0]]), atria[0], atria[1:], bright, weak)


def weakened(rng: np.random.Generator, beat: MeanBeat) -> MeanBeat:
    """All but the atrium held near end-diastole; or one still, warped."""
    if beat.atrium is None or rng.random() < 0.5:
        return _warped_still(rng, beat)
    full, kept = beat.ventricles.sum((1, 2)).argmax(), np.float32(rng.uniform(0, 0.3))
    atrium = cv2.GaussianBlur(beat.atrium / np.float32(255), (0, 0), 1.5)
    share = np.maximum(atrium * (1 - beat.ventricles[full] / np.float32(400)), kept)[..., None]
    frames = share * beat.frames + (1 - share) * beat.frames[full]
    ventricles = kept * beat.ventricles + (1 - kept) * beat.ventricles[full]
    return replace(
        beat,
        frames=frames.round().astype(np.uint8),
        ventricles=ventricles.astype(np.uint8),
        weak=True,
    )


def _warped_still(rng: np.random.Generator, beat: MeanBeat) -> MeanBeat:
    """A ventricle whose wall moves while its blood stays."""
    full, (x, y) = int(beat.ventricles.sum((1, 2)).argmax()), _radii()
    fade = np.exp(-np.square(np.maximum(np.hypot(x, y) - 1.1, 0) / rng.uniform(0.4, 1.5)))
    frames, ventricles = [], []
    for squeeze in (_states(rng)[:, 0] * rng.uniform(0.02, 0.45)).tolist():
        scale = _PX_PER_RADIUS * (1 + squeeze * fade)
        places = x * scale + _MIDDLE, y * scale + _MIDDLE
        frames.append(sample(beat.frames[full], *places))
        ventricles.append(sample(beat.ventricles[full], *places))
    return MeanBeat(np.stack(frames), np.stack(ventricles), None, None, beat.bright, True)


def _places(rng: np.random.Generator, beat: MeanBeat, offset: float = 0) -> tuple[Array, Array]:
    """A random view: mostly a well centred one, as in the finder's last pass."""
    rough = rng.random() < (0.6 if beat.weak else 0.4)
    side = (
        2 * FINDER_DIAMETERS * np.exp(rng.uniform(-0.5, 0.8) if rough else rng.normal(0.03, 0.16))
    )
    stretch = np.exp(rng.normal(0, 0.1))
    linear = turn(rng.uniform(0, 7)) * [stretch * rng.choice([-1, 1]), 1 / stretch]
    linear = linear @ turn(rng.uniform(0, 7)) * side / FINDER_PX * _PX_PER_RADIUS
    centre = rng.normal(0, (0.09 * side if rough else 0.25) + offset, 2) * _PX_PER_RADIUS
    if beat.atrium is not None and beat.atrium.any():
        # A search for motion centres on the atrium if the ventricle hardly moves.
        share = (1 if beat.weak else rng.random()) if rough else TOWARDS_ATRIUM
        moments = cv2.moments(beat.atrium)
        centre += share * (np.array([moments["m10"], moments["m01"]]) / moments["m00"] - _MIDDLE)
    origin = centre + _MIDDLE - linear @ np.full(2, (FINDER_PX - 1) / 2)
    x, y = transform(np.column_stack([linear, origin]), *pixel_grid(FINDER_PX, FINDER_PX))
    bend = rng.uniform(0, 0.2) * _PX_PER_RADIUS
    return x + bend * noise(rng, 16, FINDER_PX), y + bend * noise(rng, 16, FINDER_PX)


def _atrium_behind(rng: np.random.Generator, frames: Array, masks: Array) -> tuple[Array, Array]:
    """The frames with the atrium's blood moved towards the ventricle, and the atrium's mask."""
    ventricle, _, atrium, _ = masks
    apart = cv2.GaussianBlur(atrium, (0, 0), 1) * (1 - ventricle)
    if min(apart.sum(), ventricle.sum()) < 10 or apart.sum() < 0.7 * atrium.sum():
        return frames, atrium
    here, there = (Window.around(mask, 1) for mask in (apart, ventricle))
    start, end = np.array([[here.x_px, here.y_px], [there.x_px, there.y_px]])
    linear = turn(rng.normal(0, 0.5)) * np.exp(rng.normal(0.08, 0.12))
    target = start + rng.uniform(0.3, 1.1) * (end - start) + rng.normal(0, 2, 2)
    places = transform(
        np.column_stack([linear, start - linear @ target]), *pixel_grid(*atrium.shape)
    )
    density = -np.log(np.maximum(frames, 0.02))
    blood = (density - density[np.tensordot(density[..., 1], apart).argmin()]) * apart[..., None]
    blur, share = rng.uniform(0.5, 1.5), np.float32(rng.uniform(0.5, 1.1))
    moved = np.stack([cv2.GaussianBlur(sample(one, *places), (0, 0), blur) for one in blood])
    return np.exp(blood - density - share * moved), sample(atrium, *places)


def augmented(rng: np.random.Generator, beat: MeanBeat, other: MeanBeat) -> Example:
    places, order = _places(rng, beat), np.roll(np.arange(PHASES), rng.integers(PHASES))
    frames = np.stack([sample(beat.frames[phase], *places) for phase in order]) / np.float32(255)
    frames = frames.reshape(*frames.shape[:3], -1)
    still = frames.mean(0)
    pulse = frames - still
    if rng.random() < 0.5:  # chambers that pulse more or less, or earlier or later
        lag = np.clip(0.35 * noise(rng, 22, FINDER_PX), -1, 1)[..., None]
        pulse += lag * 0.5 * (np.roll(pulse, 1, 0) - np.roll(pulse, -1, 0))
        pulse *= np.exp((0.15 if beat.bright else 0.4) * noise(rng, 16, FINDER_PX))[..., None]
    frames = still + pulse
    wanted = (
        beat.ventricles[beat.ventricles.reshape(PHASES, -1).sum(1, np.uint32).argmax()],
        beat.ventricles[order[0]],
        beat.atrium,
        None if beat.atria is None else beat.atria[order[0]],
    )
    known = np.array([mask is not None for mask in wanted])
    masks = np.stack(
        [0 * places[0] if one is None else sample(one, *places) / np.float32(255) for one in wanted]
    )
    if known[2] and not (known[3] or beat.weak or beat.bright) and rng.random() < 0.3:
        frames, masks[2] = _atrium_behind(rng, frames, masks)
    if not other.bright and rng.random() < (0.2 if beat.bright else 0.5):
        # Another embryo's tissue above this heart.
        above = (sample(other.frames[order[0]], *_places(rng, other, 1.2)) + np.float32(20)) / 128
        frames *= above[..., : frames.shape[3]] ** np.float32(rng.uniform(0.2, 0.9))
    if rng.random() < 0.4:  # edges far from the heart that it tugs at
        tug = np.sin(2 * np.pi * (np.arange(PHASES) / PHASES + rng.random())).astype(np.float32)
        edges = cv2.Sobel(frames[0], cv2.CV_32F, 1, 0).reshape(frames.shape[1:])
        edges *= noise(rng, 24, FINDER_PX)[..., None]
        frames += tug[:, None, None, None] * edges * np.float32(rng.uniform(0, 0.04))
    if frames.shape[3] == 3:
        grey = other_grey(rng, frames)
        tinted = not beat.bright and rng.random() < 0.55
        frames = grey + (frames - grey) * np.float32(rng.uniform(0.4, 1.5)) if tinted else grey
    seen = other_camera(rng, frames, grain=0.35)
    if rng.random() < 0.2:
        ((x, y),) = tight_frames(rng, masks[0], 0)
        seen = np.stack([sample(one, x, y) for one in seen]).reshape(seen.shape)
        masks *= (np.stack([x, y]) == pixel_grid(*x.shape)).all(0)
    negative = rng.random() < (0.03 if beat.bright else 0.1)
    seen = 255 - seen if negative else seen
    if beat.bright and not negative and rng.random() < 0.2:  # a colour camera, or a look-up table
        seen = seen * (rng.permutation([1, *rng.random(2) ** 3])).astype(np.float32)
    seen = np.broadcast_to(seen, (*seen.shape[:3], 3))
    return Example(finder_input(seen), masks, known, beat.bright != negative)
