"""A plain U-Net: the chamber finder, and the per-frame baseline of the paper's comparison."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional


def conv_block(channels: int, width: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(channels, width, 3, stride, 1, bias=False),
        nn.BatchNorm2d(width),
        nn.ReLU(),
        nn.Conv2d(width, width, 3, padding=1, bias=False),
        nn.BatchNorm2d(width),
        nn.ReLU(),
    )


class UNet(nn.Module):
    """Works from half the input's size down, and gives logits at the input's size."""

    def __init__(self, channels: int, classes: int, widths: tuple[int, ...] = (32, 48, 64, 96)):
        super().__init__()
        self.down = nn.ModuleList(conv_block(*pair, 2) for pair in pairwise((channels, *widths)))
        self.up = nn.ModuleList(
            conv_block(deep + skip, skip) for deep, skip in pairwise(reversed(widths))
        )
        self.head = nn.Conv2d(widths[0], classes, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for block in self.down:
            x = block(x)
            skips.append(x)
        for block, skip in zip(self.up, reversed(skips[:-1]), strict=True):
            x = block(torch.cat([functional.interpolate(x, scale_factor=2.0), skip], 1))
        return functional.interpolate(self.head(x).float(), scale_factor=2.0, mode="bilinear")
