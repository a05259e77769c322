"""Train the chamber finder."""

from collections.abc import Sequence as Some
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from stavos.arrays import Floats
from stavos.heart.chambers.mean_beat import BRIGHT, FINDER_CHANNELS
from stavos.networks.unet import UNet
from stavos.training.labelled import Sequence
from stavos.training.loop import Schedule, drawn_ahead, fit
from stavos.training.mean_beats import (
    Example,
    MeanBeat,
    augmented,
    phantom_beat,
    real_beats,
    weakened,
)
from stavos.training.phantoms import training_scene

BATCH = 24
#: Of the real examples: with a ventricle that hardly moves.
_WEAK_SHARE = 0.2
#: An atrium counts for less than a ventricle, and is more often guessed.
_WEIGHTS = np.array([1, 1, 0.6, 0.4], np.float32)


def new_finder() -> UNet:
    return UNet(FINDER_CHANNELS, BRIGHT + 1, (32, 48, 80, 112))


def phantom_beats(count: int, profiles: Some[Floats] = ()) -> list[MeanBeat]:
    """Each takes 0.6 MB."""

    def draw(seed: int) -> MeanBeat:
        return phantom_beat(training_scene(seed, profiles), np.random.default_rng(seed))

    return list(drawn_ahead(draw, range(count)))


def train_finder(
    network: UNet,
    sequences: list[Sequence],
    phantoms: list[MeanBeat],
    schedule: Schedule,
    checkpoint: Path,
    real_share: float,
    keeps_norms: bool = False,
) -> None:
    """With `keeps_norms`, a few hearts of one kind do not shift the statistics for all others."""
    real = [beat for one in sequences for beat in real_beats(one)]

    def example(rng: np.random.Generator) -> Example:
        beat = phantoms[rng.integers(len(phantoms))]
        if not real:
            return augmented(rng, beat, beat)
        if rng.random() < real_share:
            beat = real[rng.integers(len(real))]
            beat = weakened(rng, beat) if rng.random() < _WEAK_SHARE else beat
        return augmented(rng, beat, real[rng.integers(len(real))])

    def draw(rng: np.random.Generator, _: int) -> dict[str, Tensor]:
        examples = [vars(example(rng)) for _ in range(BATCH)]
        examples = [one | {"known": one["known"] * _WEIGHTS} for one in examples]
        return {
            name: torch.from_numpy(np.stack([one[name] for one in examples]))
            for name in examples[0]
        }

    def batch_loss(batch: dict[str, Tensor]) -> Tensor:
        for layer in network.modules() if keeps_norms else ():
            layer.train(not isinstance(layer, nn.BatchNorm2d))
        outputs: Tensor = network(batch["features"].contiguous(memory_format=torch.channels_last))
        polarity = functional.binary_cross_entropy_with_logits(
            outputs[:, BRIGHT].mean((1, 2)), batch["bright"].float()
        )
        logits, masks = outputs[:, :BRIGHT], batch["masks"]
        drawn = logits.sigmoid()
        dice = (2 * (drawn * masks).sum((2, 3)) + 4) / ((drawn + masks).sum((2, 3)) + 4)
        entropy = functional.binary_cross_entropy_with_logits(logits, masks, reduction="none")
        weights = batch["known"]
        each = 4 * entropy.mean((2, 3)) + 1 - dice
        return (weights * each).sum() / weights.sum() + 0.1 * polarity

    purpose = str([one.name for one in sequences])
    fit(network, draw, batch_loss, schedule, checkpoint, purpose, replayed=True)
