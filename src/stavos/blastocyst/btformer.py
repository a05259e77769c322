"""BTFormer, for blastocysts. docs/blastocyst.md says where this is our reading of the paper."""

import json
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from stavos.blastocyst.axial_free import AxialFreeBlock
from stavos.errors import InputError
from stavos.networks.checkpoints import load_into, read_weights
from stavos.networks.flow import resize
from stavos.networks.unet import conv_block

KIND = "btformer"
#: Soft Jaccard favours small classes while the logits are timid, and this lets them grow sooner.
_LOGIT_GAIN = 4
_WIDTHS = (32, 32, 64, 128)


@dataclass(frozen=True)
class Design:
    size_px: int = 256
    classes: int = 5
    directions: int = 4
    positions: str = "sinusoidal"
    aggregation: str = "soft"
    deep_supervision: bool = True

    def __post_init__(self) -> None:
        if self.size_px % 32 or not 64 <= self.size_px <= 1024:
            raise InputError(f"--size must be a multiple of 32 from 64 to 1024, not {self.size_px}")


class BTFormer(nn.Module):
    def __init__(self, design: Design) -> None:
        super().__init__()
        self.design = design
        self.first = conv_block(1, 16, stride=2)
        self.second = conv_block(16, _WIDTHS[0])
        self.blocks = nn.ModuleList(
            AxialFreeBlock(
                channels,
                out,
                (design.size_px // (4 << depth),) * 2,
                design.directions,
                design.positions,
                design.aggregation,
            )
            for depth, (channels, out) in enumerate(pairwise(_WIDTHS))
        )
        skips, outs = (*_WIDTHS[:0:-1], 16), (64, 48, 32, 32)
        self.up = nn.ModuleList(
            conv_block(deep + skip, out)
            for deep, skip, out in zip((_WIDTHS[-1], *outs), skips, outs, strict=False)
        )
        self.fuse = nn.ModuleList(nn.Conv2d(out, 16, 1, bias=False) for out in outs)
        self.head = nn.Sequential(nn.BatchNorm2d(16), nn.ReLU(), nn.Conv2d(16, design.classes, 1))
        self.sides = nn.ModuleList(
            nn.Conv2d(out, design.classes, 1) for out in outs[:-1] if design.deep_supervision
        )

    def forward(self, grey: Tensor) -> list[Tensor]:
        """Logits at the input's size: the result, then in training those of each coarser scale."""
        grey = (grey - grey.mean((2, 3), keepdim=True)) / (grey.std((2, 3), keepdim=True) + 1)
        skips = [self.first(grey)]
        x = self.second(functional.max_pool2d(skips[0], 2))
        for block in self.blocks:
            skips.append(block(x))
            x = functional.max_pool2d(skips[-1], 2)
        scales = []
        for block, skip in zip(self.up, reversed(skips), strict=True):
            x = block(torch.cat([resize(x, skip.shape[2]), skip], 1))
            scales.append(x)
        fused = sum(
            resize(fuse(one), x.shape[2]) for fuse, one in zip(self.fuse, scales, strict=True)
        )
        logits = [self.head(fused)]
        logits += [
            side(one) for side, one in zip(self.sides, scales, strict=False) if self.training
        ]
        return [resize(_LOGIT_GAIN * one.float(), self.design.size_px) for one in logits]


def weighted_soft_jaccard(
    logits: Tensor, labels: Tensor, extra: tuple[float, ...] = (1.0, 0.8)
) -> Tensor:
    """The sum over classes of 1 - soft Jaccard, with `extra` weight on the worst classes."""
    belief = logits.softmax(1)
    truth = functional.one_hot(labels, logits.shape[1]).permute(0, 3, 1, 2)
    overlap = (belief * truth).sum((0, 2, 3))
    misses = 1 - (overlap + 1) / ((belief + truth).sum((0, 2, 3)) - overlap + 1)
    return misses.sum() + (misses.topk(len(extra)).values * misses.new_tensor(extra)).sum()


def load_btformer(path: Path) -> tuple[BTFormer, dict[str, str]]:
    tensors, metadata = read_weights(path)
    if metadata.get("kind") != KIND:
        raise InputError(f"{path}: was not written by `stavos blastocyst train`")
    network = BTFormer(Design(**json.loads(metadata["design"])))
    load_into(network, tensors, path)
    return network, metadata
