"""Train a network that labels single pictures: BTFormer, or the U-Net that it is compared with."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from stavos.arrays import Array
from stavos.blastocyst.btformer import weighted_soft_jaccard
from stavos.training.loop import Schedule, fit

BATCH = 2
LOSSES = {
    "weighted-jaccard": weighted_soft_jaccard,
    "jaccard": lambda logits, labels: weighted_soft_jaccard(logits, labels, ()),
    "cross-entropy": functional.cross_entropy,
}
_SIDE_WEIGHT = 0.3


def paper_schedule(example_count: int, epochs: int, seed: int) -> Schedule:
    """The BTFormer paper's."""
    return Schedule(max(1, epochs * example_count // BATCH), 8e-4, seed, 5e-4, poly=True)


def train_stills(
    network: nn.Module,
    examples: Sequence[tuple[Array, Array]],
    size_px: int,
    schedule: Schedule,
    checkpoint: Path,
    loss: str = "weighted-jaccard",
    purpose: str = "",
) -> None:
    """`examples` pairs uint8 grey pictures with their labels."""
    greys = [
        cv2.resize(grey, (size_px, size_px), interpolation=cv2.INTER_AREA) for grey, _ in examples
    ]

    def augmented(rng: np.random.Generator) -> tuple[Array, Array]:
        """Scaled, turned, cropped and flipped."""
        index, middle = int(rng.integers(len(examples))), (size_px - 1) / 2
        matrix: Array = cv2.getRotationMatrix2D(
            (middle, middle), rng.uniform(0, 360), rng.uniform(0.85, 1.15)
        )
        matrix[:, 2] += rng.uniform(-0.06, 0.06, 2) * size_px
        labels, size = examples[index][1], (size_px, size_px)
        across, down = size_px / np.array(labels.shape[::-1])
        shrinking = np.array([[across, 0, across / 2 - 0.5], [0, down, down / 2 - 0.5], [0, 0, 1]])
        grey = cv2.warpAffine(greys[index], matrix, size, borderMode=cv2.BORDER_REPLICATE)
        labels = cv2.warpAffine(labels, matrix @ shrinking, size, flags=cv2.INTER_NEAREST)
        step = rng.choice([-1, 1])
        return grey[:, ::step], labels[:, ::step]

    def draw(rng: np.random.Generator, _: int) -> dict[str, Tensor]:
        pairs = [augmented(rng) for _ in range(BATCH)]
        grey, labels = (torch.from_numpy(np.stack(part)) for part in zip(*pairs, strict=True))
        return {"grey": grey, "labels": labels}

    def batch_loss(batch: dict[str, Tensor]) -> Tensor:
        outputs, labels = network(batch["grey"][:, None].float()), batch["labels"]
        first, *sides = (LOSSES[loss](one, labels.long()) for one in outputs)
        total: Tensor = first + _SIDE_WEIGHT * sum(sides)
        return total

    fit(network, draw, batch_loss, schedule, checkpoint, f"{loss} {purpose}")
