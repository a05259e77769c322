"""BTFormer's axial-free attention: each pixel attends along the line through it at any angle."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

POSITIONS = ("sinusoidal", "learned", "none")
AGGREGATIONS = ("soft", "agg", "cat", "wadd", "add")


def line_grid(height: int, width: int, degrees: float) -> tuple[Tensor, Tensor, Tensor]:
    """The grid generator: for each pixel, a point in every column (or row, if the line is steep).

    Returns grid_sample's grid (HW x L x 2), which points lie in the image (HW x L), and each
    point's offset from its pixel in columns or rows (HW x L). Angles turn from x towards y.
    """
    y, x = (
        one.reshape(-1, 1).double()
        for one in torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij")
    )
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    if abs(cos) >= abs(sin) - 1e-9:
        offsets = torch.arange(width) - x
        along_x, along_y = x + offsets, y + offsets * sin / cos
    else:
        offsets = torch.arange(height) - y
        along_x, along_y = x + offsets * cos / sin, y + offsets
    inside = (
        (along_x > -1e-6)
        & (along_x < width - 1 + 1e-6)
        & (along_y > -1e-6)
        & (along_y < height - 1 + 1e-6)
    )
    grid = torch.stack([(2 * along_x + 1) / width - 1, (2 * along_y + 1) / height - 1], -1)
    return grid.float(), inside, offsets.long()


class RelativePositions(nn.Module):
    """A vector for each offset: learned sinusoids, which suit any size, or a learned table."""

    def __init__(self, kind: str, channels: int, longest: int) -> None:
        super().__init__()
        self.kind, self.longest = kind, longest
        if kind == "sinusoidal":
            self.amplitude = nn.Parameter(0.3 * torch.randn(channels, 1))
            self.frequency = nn.Parameter(math.pi * longest ** -torch.rand(channels, 1))
            self.phase = nn.Parameter(2 * math.pi * torch.rand(channels, 1))
        else:
            self.table = nn.Parameter(0.3 * torch.randn(channels, 2 * longest - 1))

    def forward(self, offsets: Tensor) -> Tensor:
        """Channels first, then the shape of `offsets`."""
        if self.kind == "sinusoidal":
            steps = torch.arange(1 - self.longest, self.longest, device=offsets.device)
            table = self.amplitude * torch.sin(self.frequency * steps + self.phase)
        else:
            table = self.table
        vectors: Tensor = table.index_select(1, offsets.flatten() + self.longest - 1)
        return vectors.reshape(-1, *offsets.shape)


class AxialFreeAttention(nn.Module):
    grid: Tensor
    inside: Tensor
    offsets: Tensor

    def __init__(
        self, channels: int, shape: tuple[int, int], degrees: float, positions: str, heads: int = 2
    ) -> None:
        super().__init__()
        self.heads, self.sizes = heads, [channels // 2, channels // 2, channels]
        #: Queries, keys and values, in that order.
        self.project = nn.Conv2d(channels, sum(self.sizes), 1, bias=False)
        self.positions = None
        if positions != "none":
            self.positions = RelativePositions(positions, sum(self.sizes), max(shape))
        for name, part in zip(
            ("grid", "inside", "offsets"), line_grid(*shape, degrees), strict=True
        ):
            self.register_buffer(name, part, persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.project(x).float().contiguous().split(self.sizes, 1)
        # The direction sampler. Projection is linear, so it may come before the interpolation.
        grid = self.grid.expand(len(x), -1, -1, -1)
        key, value = (
            functional.grid_sample(one, grid, align_corners=False) for one in (key, value)
        )
        query = query.flatten(2)[..., None]
        if self.positions is None:
            products = query * key
        else:
            for_query, for_key, for_value = self.positions(self.offsets).split(self.sizes)
            products, value = query * (key + for_query) + key * for_key, value + for_value
        scores = products.unflatten(1, (self.heads, -1)).sum(2, keepdim=True)
        scores = scores / math.sqrt(self.sizes[0] / self.heads)
        weights = scores.masked_fill(~self.inside, -math.inf).softmax(-1)
        attended: Tensor = (weights * value.unflatten(1, (self.heads, -1))).sum(-1)
        return attended.reshape(x.shape)


class Aggregation(nn.Module):
    """Fuses the directions. `soft` is the sum of `agg` (a softmax over them) and `cat`."""

    def __init__(self, kind: str, channels: int, directions: int) -> None:
        super().__init__()
        self.weigh = self.join = self.weights = None
        if kind in ("soft", "agg") and directions > 1:
            self.weigh = nn.Sequential(
                nn.Conv2d(channels, channels, 1),
                nn.ReLU(),
                nn.Conv2d(channels, directions * channels, 1),
            )
        if kind in ("soft", "cat"):
            self.join = nn.Conv2d(directions * channels, channels, 1, bias=False)
        if kind == "wadd":
            self.weights = nn.Parameter(torch.ones(directions, 1, 1, 1))
        self.sums = kind != "cat"

    def forward(self, directions: Tensor) -> Tensor:
        """B x D x C x H x W to B x C x H x W."""
        weights = 1 if self.weights is None else self.weights
        if self.weigh is not None:
            weights = self.weigh(directions.sum(1)).reshape(directions.shape).softmax(1)
        branches = [(weights * directions).sum(1)] if self.sums else []
        branches += [] if self.join is None else [self.join(directions.flatten(1, 2))]
        return sum(branches[1:], branches[0])


class AxialFreeBlock(nn.Module):
    """Attention along `directions` evenly spread lines, between two convolutions, as a residual."""

    def __init__(
        self,
        channels: int,
        out: int,
        shape: tuple[int, int],
        directions: int,
        positions: str,
        aggregation: str,
    ) -> None:
        super().__init__()
        inner = out // 2
        self.narrow = nn.Sequential(
            nn.Conv2d(channels, inner, 1, bias=False), nn.BatchNorm2d(inner), nn.ReLU()
        )
        self.attentions = nn.ModuleList(
            AxialFreeAttention(inner, shape, 180 * index / directions, positions)
            for index in range(directions)
        )
        self.aggregate = Aggregation(aggregation, inner, directions)
        self.widen = nn.Sequential(nn.Conv2d(inner, out, 1, bias=False), nn.BatchNorm2d(out))
        self.shortcut = nn.Identity() if channels == out else nn.Conv2d(channels, out, 1)

    def forward(self, x: Tensor) -> Tensor:
        narrow = self.narrow(x)
        seen = torch.stack([attend(narrow) for attend in self.attentions], 1)
        return torch.relu(self.shortcut(x) + self.widen(self.aggregate(seen)))
