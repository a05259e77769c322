"""The loss of a STAVOS network on a batch of clips."""

from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from stavos.arrays import Floats
from stavos.imaging.geometry import signed_distance
from stavos.networks.matching import Templates
from stavos.networks.stavos import Prediction, Stavos
from stavos.phantom.scene import Scene
from stavos.training.clips import Clip, ClipMaker, Recipe
from stavos.training.labelled import Sequence
from stavos.training.loop import IN_A_ROW, Schedule, fit
from stavos.training.phantoms import training_scene

#: A phantom's scene costs more to make than a clip of it.
_CLIPS_A_SCENE = 12
#: As a logarithm: about ten points of EF.
_GROSS_VOLUME = 0.15


def train_segmenter(
    network: Stavos,
    sequences: list[Sequence],
    recipe: Recipe,
    schedule: Schedule,
    checkpoint: Path,
    profiles: list[Floats] | None = None,
) -> None:
    make = ClipMaker(sequences, recipe, network.crop_px, network.in_colour, network.sees_context)
    count = 1 + IN_A_ROW * recipe.batch // _CLIPS_A_SCENE

    @lru_cache(1)
    def scenes(run: int) -> list[Scene]:
        first = (abs(schedule.seed) << 32) + run * count
        return [training_scene(first + one, profiles or ()) for one in range(count)]

    def draw(rng: np.random.Generator, step: int) -> dict[str, Tensor]:
        return _stacked([make(rng, scenes(step // IN_A_ROW)) for _ in range(recipe.batch)])

    def batch_loss(batch: dict[str, Tensor]) -> Tensor:
        network.encoder.eval()
        return clips_loss(network, batch)

    purpose = f"{recipe} {[(one.name, int(one.masks.sum())) for one in sequences]}"
    fit(
        network,
        draw,
        batch_loss,
        schedule,
        checkpoint,
        purpose,
        replayed=not network.takes_any_size,
    )
    network.trained_on = tuple(sorted({*network.trained_on, *(one.name for one in sequences)}))


def _stacked(clips: list[Clip]) -> dict[str, Tensor]:
    """Time first."""
    arrays = {
        field: np.stack([getattr(clip, field) for clip in clips], 1)
        for field in ("frames", "masks", "restart", "flows", "spoiled")
    }
    arrays["masks"] = (255 * arrays["masks"] + 0.5).astype(np.uint8)
    arrays["distance"] = np.stack([signed_distance(clip.masks[0]) for clip in clips])[:, None]
    arrays["has_flow"] = np.array([clip.has_flow for clip in clips])
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def clips_loss(network: Stavos, batch: dict[str, Tensor]) -> Tensor:
    frames, masks, restart = batch["frames"], batch["masks"][:, :, None] / 255, batch["restart"]
    distance = batch["distance"]
    encoded = network.encode(frames.flatten(0, 1))
    guide, *later = zip(*(torch.split(feature, len(distance)) for feature in encoded), strict=True)
    first = state = network.start(guide, distance)
    steps = []
    for features, again in zip(later, restart[1:], strict=True):
        state = Templates(
            *(
                torch.where(again.reshape(-1, *[1] * (old.ndim - 1)), new, old)
                for new, old in zip(first, state, strict=True)
            )
        )
        prediction, state = network.step(features, guide, distance, state)
        steps.append(prediction)
    whole = Prediction(
        torch.cat([step.logits for step in steps]).float(),
        torch.cat([step.confidence for step in steps]).float(),
        tuple(map(torch.cat, zip(*(step.flows for step in steps), strict=True))),
    )
    has_flow = batch["has_flow"].repeat(len(later))
    truth = (part[1:].flatten(0, 1) for part in (masks, batch["flows"], batch["spoiled"]))
    with torch.autocast(frames.device.type, enabled=False):
        return _loss(whole, has_flow, *truth)


def _log_volume(masks: Tensor) -> Tensor:
    """Of each mask's fitted ellipse, turned about its major axis, up to a constant."""
    weights = masks[:, 0] / (masks.sum((2, 3))[..., None] + 1)
    line = torch.arange(masks.shape[2], device=masks.device)
    columns, rows = weights.sum(1), weights.sum(2)
    x, y = (line - (one * line).sum(1, keepdim=True) for one in (columns, rows))
    xx, yy = (columns * x * x).sum(1), (rows * y * y).sum(1)
    xy = (weights * y[:, :, None] * x[:, None]).sum((1, 2))
    middle, apart = (xx + yy) / 2 + 1, ((xx - yy).square() / 4 + xy.square() + 0.01).sqrt()
    return 0.5 * (middle + apart).log() + (middle - apart).log()


def _loss(
    prediction: Prediction, has_flow: Tensor, masks: Tensor, flows: Tensor, spoiled: Tensor
) -> Tensor:
    image = (1, 2, 3)
    drawn = prediction.logits.sigmoid()
    overlap = torch.minimum(drawn, masks).sum(image) / (torch.maximum(drawn, masks).sum(image) + 1)
    entropy = functional.binary_cross_entropy_with_logits(
        prediction.logits, masks, reduction="none"
    )
    size_error = ((drawn.sum(image) + 1) / (masks.sum(image) + 1)).log().abs()
    loss = entropy.mean(image) + 3 * (1 - overlap) + size_error
    # Where the truth is exact, a gross error in the volume costs more than many slight ones.
    volume_error = functional.huber_loss(
        _log_volume(drawn), _log_volume(masks), reduction="none", delta=_GROSS_VOLUME
    )
    loss = loss + has_flow * 2 * volume_error / _GROSS_VOLUME

    near = functional.max_pool2d(functional.avg_pool2d(masks, 4), 3, 1, 1)
    for flow, weight in zip(prediction.flows, (0.08, 0.1), strict=False):
        miss = ((flow - flows).square().sum(1, keepdim=True) + 0.01).sqrt()
        loss = loss + weight * has_flow * (miss * near).sum(image) / (near.sum(image) + 1)
        bends = flow.diff(2, 2).abs().mean(image) + flow.diff(2, 3).abs().mean(image)
        loss = loss + weight * 3 * bends
    loss = (loss * ~spoiled).mean()
    if prediction.confidence.requires_grad:
        reached = torch.where(spoiled, 0, (overlap.detach() / 0.985).clamp(max=1))
        loss = loss + 0.3 * functional.binary_cross_entropy(prediction.confidence, reached)
    return loss
