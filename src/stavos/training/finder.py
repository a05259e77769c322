"""Train the chamber finder on mean beats: real ones, warped stills and phantoms."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from stavos.arrays import Array
from stavos.heart.chambers.mean_beat import (
    FINDER_CHANNELS,
    FINDER_DIAMETERS,
    FINDER_PX,
    PHASES,
    finder_input,
    phase_weights,
    usual_cycles,
)
from stavos.heart.rhythm.counting import find_beats
from stavos.imaging.geometry import Window, pixel_grid, sample, shrink, transform, turn
from stavos.networks.unet import UNet
from stavos.phantom.scene import noise
from stavos.phantom.timing import Cycle
from stavos.training.camera import other_camera, other_grey
from stavos.training.clips import training_scene
from stavos.training.labelled import WINDOW_DIAMETERS, WINDOW_PX, Sequence
from stavos.training.loop import Schedule, fit

_BATCH, _NEGATIVES = 24, 2
_PHANTOMS = 2400
#: Of the examples: a ventricle that hardly moves, mostly beside an atrium that does.
_WEAK_SHARE = 0.22
#: Both chambers empty as fast as they fill, which leaves size and place to tell them apart.
_EVEN = Cycle(0.5, 0, 0.5, 0.48, 0.47)
_STORED_PX = WINDOW_PX // 2
_PX_PER_RADIUS = _STORED_PX / (2 * WINDOW_DIAMETERS)


@dataclass(frozen=True)
class MeanBeat:
    """uint8: PHASES x S x S x 3 frames, PHASES x S x S ventricles, and an S x S atrium."""

    frames: Array
    ventricles: Array
    atrium: Array


def new_finder() -> UNet:
    """Its outputs are the full ventricle, the ventricle at the first phase, and the full atrium.

    The mean of a fourth is the log odds that the picture is a negative, with bright blood.
    """
    return UNet(FINDER_CHANNELS, 4)


def train_finder(
    network: UNet,
    hearts: list[tuple[Sequence, Array]],
    schedule: Schedule,
    checkpoint: Path,
    real_share: float,
) -> None:
    """`hearts` pairs each sequence with its atrium's mask (uint8, in the sequence's window)."""
    real = [beat for one, atrium in hearts for beat in _real_beats(one, atrium)]

    def example(rng: np.random.Generator, negative: bool) -> tuple[Array, Array]:
        beat, other = (real[index] for index in rng.integers(len(real), size=2))
        weak = not negative and rng.random() < _WEAK_SHARE
        if rng.random() > real_share:
            beat = _phantom_beat(int(rng.integers(_PHANTOMS // (1 + 2 * weak))), weak)
        elif weak:
            beat = _weakened(rng, beat) if rng.random() < 0.5 else _warped_still(rng, beat)
        return _augment(rng, beat, other, weak, negative)

    def batch_loss(rng: np.random.Generator, device: torch.device) -> Tensor:
        pairs = [example(rng, index < _NEGATIVES) for index in range(_BATCH)]
        inputs, masks = (
            torch.from_numpy(np.stack(part)).to(device) for part in zip(*pairs, strict=True)
        )
        outputs: Tensor = network(inputs.contiguous(memory_format=torch.channels_last))
        negatives = (torch.arange(_BATCH, device=device) < _NEGATIVES).float()
        polarity = functional.binary_cross_entropy_with_logits(
            outputs[:, 3].mean((1, 2)), negatives
        )
        logits, masks = outputs[_NEGATIVES:, :3], masks[_NEGATIVES:]
        drawn = logits.sigmoid()
        dice = (2 * (drawn * masks).sum((2, 3)) + 4) / ((drawn + masks).sum((2, 3)) + 4)
        entropy = functional.binary_cross_entropy_with_logits(logits, masks)
        return 4 * entropy + (1 - dice).mean() + 0.2 * polarity

    fit(network, batch_loss, schedule, checkpoint, str([one.name for one, _ in hearts]))


def _real_beats(one: Sequence, atrium: Array) -> list[MeanBeat]:
    """Mean beats of several lengths, from several starting phases."""
    times = np.arange(len(one.frames), dtype=float) / 15
    areas = np.full(len(times), np.nan)
    areas[one.labelled] = one.masks[one.labelled].sum((1, 2))
    cycles = usual_cycles(find_beats(times, areas))
    frames, masks = (
        np.stack([shrink(image, 2) for image in part[one.labelled]]).astype(np.float32)
        for part in (one.frames, one.masks)
    )
    rng, beats = np.random.default_rng(0), []
    for _ in range(24):
        chosen = cycles[rng.integers(len(cycles) - 1) :][: rng.integers(2, 9)]
        weights = phase_weights(times[one.labelled], chosen + rng.uniform(-0.5, 0.5) / 15)
        means = (
            np.tensordot(weights, part, 1).round().astype(np.uint8) for part in (frames, masks)
        )
        beats.append(MeanBeat(next(means), next(means), shrink(atrium, 2)))
    return beats


def _radii() -> tuple[Array, Array]:
    x, y = pixel_grid(_STORED_PX, _STORED_PX)
    middle = (_STORED_PX - 1) / 2
    return (x - middle) / _PX_PER_RADIUS, (y - middle) / _PX_PER_RADIUS


def _states(rng: np.random.Generator, blocked: bool = False) -> Array:
    beats, span = np.arange(-2.0, 4), 1 + blocked
    phases = span * (np.arange(PHASES) + rng.random()) / PHASES
    cycle = _EVEN if rng.random() < 0.15 else Cycle.random(rng)
    return cycle.contractions(phases, 1.0, beats, beats[::span])


@cache
def _phantom_beat(seed: int, weak: bool) -> MeanBeat:
    scene, rng, (x, y) = training_scene(seed), np.random.default_rng(seed), _radii()
    ventricle, *others = scene.chambers
    if ventricle.churn:  # a wall that hardly shows is guessed from the blood, which nearly fills it
        full, empty = ventricle.cavity
        wider = (0.7 + 0.3 * full) / full
        ventricle = replace(ventricle, cavity=(full * wider, empty * wider))
        scene = replace(scene, chambers=(ventricle, *others))
    states, step = _states(rng, blocked=rng.random() < 0.12), 1 / _PX_PER_RADIUS
    if weak:
        states[:, ::2] *= rng.choice([0, 0.1, 0.2, 0.35]) if len(scene.chambers) > 1 else 1
    frames = np.stack([scene.draw(state, x, y, rng) for state in states])
    frames /= max(1, np.percentile(frames[0], 99))
    ventricles = np.stack([scene.coverage(0, state[0], x, y, step) for state in states])
    atrium = scene.coverage(1, 0, x, y, step) if len(scene.chambers) > 1 else 0 * x
    parts = (np.clip(255 * part + 0.5, 0, 255) for part in (frames, ventricles, atrium))
    return MeanBeat(*(part.astype(np.uint8) for part in parts))


def _weakened(rng: np.random.Generator, beat: MeanBeat) -> MeanBeat:
    """All but the atrium held near end-diastole."""
    full, kept = beat.ventricles.sum((1, 2)).argmax(), np.float32(rng.uniform(0, 0.3))
    atrium = cv2.GaussianBlur(beat.atrium / np.float32(255), (0, 0), 1.5)
    share = np.maximum(atrium * (1 - beat.ventricles[full] / np.float32(400)), kept)[..., None]
    frames = share * beat.frames + (1 - share) * beat.frames[full]
    ventricles = kept * beat.ventricles + (1 - kept) * beat.ventricles[full]
    return MeanBeat(frames.round().astype(np.uint8), ventricles.astype(np.uint8), beat.atrium)


def _warped_still(rng: np.random.Generator, beat: MeanBeat) -> MeanBeat:
    """A ventricle whose wall moves while its blood stays."""
    full, (x, y) = int(beat.ventricles.sum((1, 2)).argmax()), _radii()
    fade = np.exp(-np.square(np.maximum(np.hypot(x, y) - 1.1, 0) / rng.uniform(0.4, 1.5)))
    frames, ventricles = [], []
    for squeeze in (_states(rng)[:, 0] * rng.uniform(0.02, 0.45)).tolist():
        scale = _PX_PER_RADIUS * (1 + squeeze * fade)
        places = x * scale + (_STORED_PX - 1) / 2, y * scale + (_STORED_PX - 1) / 2
        frames.append(sample(beat.frames[full], *places))
        ventricles.append(sample(beat.ventricles[full], *places))
    return MeanBeat(np.stack(frames), np.stack(ventricles), 0 * beat.atrium)


def _places(
    rng: np.random.Generator, offset: float, distractor: Array | None = None
) -> tuple[Array, Array]:
    """A random view: mostly a well centred one, as in the finder's last pass.

    `distractor` is a mask on which a search for motion would centre instead.
    """
    rough = rng.random() < (0.4 if distractor is None else 0.6)
    side = 2 * FINDER_DIAMETERS * np.exp(rng.uniform(-0.45, 0.65) if rough else rng.normal(0, 0.2))
    stretch = np.exp(rng.normal(0, 0.1))
    linear = turn(rng.uniform(0, 7)) * [stretch * rng.choice([-1, 1]), 1 / stretch]
    linear = linear @ turn(rng.uniform(0, 7)) * side / FINDER_PX * _PX_PER_RADIUS
    centre = rng.normal(0, (0.13 * side if rough else 0.2) + offset, 2) * _PX_PER_RADIUS
    if rough and distractor is not None and distractor.any():
        window = Window.around(distractor, 1)
        centre = centre / 3 + np.array([window.x_px, window.y_px]) - (_STORED_PX - 1) / 2
    origin = centre + (_STORED_PX - 1) / 2 - linear @ np.full(2, (FINDER_PX - 1) / 2)
    x, y = transform(np.column_stack([linear, origin]), *pixel_grid(FINDER_PX, FINDER_PX))
    bend = rng.uniform(0, 0.2) * _PX_PER_RADIUS
    return x + bend * noise(rng, 16, FINDER_PX), y + bend * noise(rng, 16, FINDER_PX)


def _atrium_behind(rng: np.random.Generator, frames: Array, masks: Array) -> tuple[Array, Array]:
    """The frames with the atrium's blood moved towards the ventricle, and the atrium's mask."""
    ventricle, _, atrium = masks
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


def _augment(
    rng: np.random.Generator, beat: MeanBeat, other: MeanBeat, weak: bool, negative: bool
) -> tuple[Array, Array]:
    places = _places(rng, 0, beat.atrium if weak else None)
    order = np.roll(np.arange(PHASES), rng.integers(PHASES))
    frames = np.stack([sample(beat.frames[phase], *places) for phase in order]) / np.float32(255)
    still = frames.mean(0)
    pulse = frames - still
    if rng.random() < 0.6:  # chambers that pulse more or less, or earlier or later
        lag = np.clip(0.35 * noise(rng, 22, FINDER_PX), -1, 1)[..., None]
        pulse += lag * 0.5 * (np.roll(pulse, 1, 0) - np.roll(pulse, -1, 0))
        pulse *= np.exp(0.4 * noise(rng, 16, FINDER_PX))[..., None]
    frames = still + pulse
    wanted = (beat.ventricles[beat.ventricles.sum((1, 2)).argmax()], beat.ventricles[order[0]])
    masks = np.stack([sample(mask, *places) for mask in (*wanted, beat.atrium)]) / np.float32(255)
    if not weak and rng.random() < 0.3:
        frames, masks[2] = _atrium_behind(rng, frames, masks)
    if rng.random() < 0.55:  # another embryo's tissue above this heart
        elsewhere = _places(rng, 1.2)
        tissue_above = (sample(other.frames[order[0]], *elsewhere) + np.float32(20)) / 128
        frames *= tissue_above ** np.float32(rng.uniform(0.2, 0.9))
    if rng.random() < 0.4:  # edges far from the heart that it tugs at
        tug = np.sin(2 * np.pi * (np.arange(PHASES) / PHASES + rng.random())).astype(np.float32)
        edges = cv2.Sobel(frames[0], cv2.CV_32F, 1, 0) * noise(rng, 24, FINDER_PX)[..., None]
        frames += tug[:, None, None, None] * edges * np.float32(rng.uniform(0, 0.04))
    grey = other_grey(rng, frames)
    frames = grey + (frames - grey) * np.float32(rng.uniform(0.4, 1.5))
    seen = other_camera(rng, grey if rng.random() < 0.4 else frames, grain=0.35)
    return finder_input(np.broadcast_to(255 - seen if negative else seen, frames.shape)), masks
