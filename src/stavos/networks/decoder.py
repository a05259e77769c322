"""STAVOS's decoder stage, with its CBAM."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class Cbam(nn.Module):
    """A convolution, then a gate on its channels, then a gate on its places."""

    def __init__(self, width: int, gate_width: int) -> None:
        super().__init__()
        self.mix = nn.Conv2d(width, width, 3, padding=1)
        self.channel = nn.Sequential(
            nn.Conv2d(width, width, 1), nn.ReLU(), nn.Conv2d(width, width, 1)
        )
        self.spatial = nn.Sequential(
            nn.Conv2d(2, gate_width, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(gate_width, 1, 3, padding=1),
        )

    def forward(self, features: Tensor) -> Tensor:
        x: Tensor = self.mix(features)
        mean, peak = x.mean((2, 3), keepdim=True), x.amax((2, 3), keepdim=True)
        x = x * torch.sigmoid(self.channel(mean) + self.channel(peak))
        summary = torch.cat([x.mean(1, keepdim=True), x.amax(1, keepdim=True)], 1)
        gate: Tensor = torch.sigmoid(self.spatial(summary))
        return x * gate


class Stage(nn.Module):
    """Blends an encoder tap with clues of the same size, and enlarges the result by `stride`."""

    def __init__(
        self, tap: int, clues: int, width: int, out: int, stride: int = 2, gate_width: int = 16
    ) -> None:
        super().__init__()
        self.reduce = nn.Conv2d(tap, width, 1)
        self.blend = nn.Conv2d(width + clues, width, 3, padding=1)
        self.cbam = Cbam(width, gate_width)
        self.enlarge = nn.ConvTranspose2d(width, out, stride + 2, stride, padding=1)

    def forward(self, tap: Tensor, *clues: Tensor) -> Tensor:
        x = torch.relu(self.reduce(tap))
        parts, kernel = [x, *(clue.to(x.dtype) for clue in clues)], self.blend.weight
        # Fast kernels take channels four at a time, so a few more go in with no weight.
        if spare := -kernel.shape[1] % 4:
            parts.append(x[:, :spare])
            kernel = torch.cat([kernel, torch.zeros_like(kernel[:, :spare])], 1)
        x = torch.relu(functional.conv2d(torch.cat(parts, 1), kernel, self.blend.bias, padding=1))
        enlarged: Tensor = self.enlarge(self.cbam(x))
        return enlarged
