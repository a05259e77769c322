"""STAVOS's fine and coarse template matching."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

_FLOOR = 1e-7


class Templates(NamedTuple):
    """What matching remembers. N is the number of cells; class 0 is the background."""

    #: B x C x N and B x 2 x N, of the previous frame.
    key: Tensor
    weights: Tensor
    #: B x 3 x 2 x C: the overall, short and long blends.
    coarse: Tensor
    #: B x 2 x 1: the sum of the weights of all frames so far.
    total: Tensor


def unit(vectors: Tensor, dim: int) -> Tensor:
    return vectors / vectors.square().sum(dim, keepdim=True).clamp(min=1e-24).sqrt()


def cell_weights(foreground: Tensor, stride: int = 16) -> Tensor:
    """B x 1 x H x W probabilities to B x 2 x N (background, foreground) weights."""
    pooled = functional.avg_pool2d(foreground, stride).flatten(2)
    return torch.cat([1 - pooled, pooled], 1)


class Matcher(nn.Module):
    def __init__(self, channels: int, key_channels: int) -> None:
        super().__init__()
        self.project = nn.Conv2d(channels, key_channels, 1)
        self.nearness = nn.Sequential(nn.Linear(1, 4), nn.ReLU(), nn.Linear(4, 1), nn.Sigmoid())
        self.short = nn.Parameter(torch.ones(2))
        self.long = nn.Parameter(-torch.ones(2))

    def key(self, features: Tensor) -> Tensor:
        """B x C x N, of unit length in each cell."""
        return unit(self.project(features).flatten(2).float(), 1)

    @staticmethod
    def _coarse(key: Tensor, weights: Tensor) -> Tensor:
        return unit((weights @ key.transpose(1, 2)).float().clamp(min=_FLOOR), 2)[:, None]

    def start(self, key: Tensor, weights: Tensor) -> Templates:
        coarse = self._coarse(key, weights).repeat(1, 3, 1, 1)
        return Templates(key, weights, coarse, weights.sum(2, keepdim=True))

    def update(self, old: Templates, key: Tensor, weights: Tensor) -> Templates:
        size = weights.sum(2, keepdim=True)
        total = old.total + size
        learned = torch.sigmoid(-torch.stack([self.short, self.long]))[None, :, :, None]
        overall = (old.total / total.clamp(min=_FLOOR))[:, None]
        kept = torch.cat([overall, learned.expand(size.shape[0], -1, -1, -1)], 1)
        coarse = unit(kept * old.coarse + (1 - kept) * self._coarse(key, weights), 3)
        return Templates(key, weights, coarse, total)

    def forward(
        self,
        key: Tensor,
        guide_key: Tensor,
        guide_weights: Tensor,
        past: Templates,
        grid: tuple[int, int],
    ) -> Tensor:
        """B x 10 x h x w: global, local, overall, short and long scores, background first."""
        rows, columns = (torch.arange(size, device=key.device).float() for size in grid)
        cells = torch.cartesian_prod(rows, columns)
        distance = (cells[:, None] - cells[None]).square().sum(-1, keepdim=True).sqrt()

        def fine(products: Tensor, weights: Tensor) -> Tensor:
            return (products[:, None] * weights[..., None]).amax(2)

        scores = [
            fine(guide_key.transpose(1, 2) @ key, guide_weights),
            fine(past.key.transpose(1, 2) @ key * self.nearness(distance)[..., 0], past.weights),
            past.coarse.flatten(1, 2) @ key,
        ]
        return torch.cat(scores, 1).reshape(-1, 10, *grid)
