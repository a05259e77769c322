"""Dense motion between a frame and the guide.

A flow is B x 2 x h x w: for each cell, the step (x, y) to the same tissue in the guide, in pixels
of the crop whatever the cell's size.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional


def resize(field: Tensor, size: int) -> Tensor:
    return functional.interpolate(field, (size, size), mode="bilinear")


class Blur(nn.Module):
    """Means over 12 pixels each way. As matrices, which ONNX Runtime runs faster than pools."""

    down: Tensor
    up: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        means = functional.avg_pool1d(
            functional.avg_pool1d(torch.eye(size), 4), 3, 1, 1, False, False
        )
        enlarged = functional.interpolate(torch.eye(size // 4)[None], size, mode="linear")[0]
        self.register_buffer("down", means, persistent=False)
        self.register_buffer("up", enlarged, persistent=False)

    def forward(self, image: Tensor) -> Tensor:
        with torch.autocast(image.device.type, enabled=False):
            return self.up.T @ (self.down.T @ (image @ self.down)) @ self.up


class Warp(nn.Module):
    """Pulls a map of the guide, `size` cells a side, onto the current frame."""

    centres: Tensor

    def __init__(self, size: int, crop_px: int) -> None:
        super().__init__()
        line = (2 * torch.arange(size) + 1) / size - 1
        centres = torch.stack(torch.meshgrid(line, line, indexing="xy"))
        self.register_buffer("centres", centres[None], persistent=False)
        self.size, self.crop_px = size, crop_px

    def forward(self, source: Tensor, flow: Tensor) -> Tensor:
        if flow.shape[2] != self.size:
            flow = resize(flow, self.size)
        # As border padding, which ONNX Runtime runs four times slower.
        edge = 1 - 1 / self.size
        grid = (self.centres + flow * (2 / self.crop_px)).clamp(-edge, edge).permute(0, 2, 3, 1)
        return functional.grid_sample(source.float(), grid, align_corners=False)


class Correlation(nn.Module):
    """How well each cell matches the guide's cells up to two away: 25 channels."""

    neighbours: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        cells = torch.cartesian_prod(torch.arange(size), torch.arange(size))
        steps = torch.cartesian_prod(torch.arange(-2, 3), torch.arange(-2, 3))
        near = (cells[None] + steps[:, None]).clamp(0, size - 1)
        pairs = (near[..., 0] * size + near[..., 1]) * size**2 + torch.arange(size**2)
        self.register_buffer("neighbours", pairs.flatten(), persistent=False)
        self.size = size

    def forward(self, current: Tensor, guide: Tensor) -> Tensor:
        products = (guide.flatten(2).transpose(1, 2) @ current.flatten(2)).flatten(1)
        return products.index_select(1, self.neighbours).reshape(-1, 25, self.size, self.size)


class LucasKanade(nn.Module):
    """One Gauss-Newton step on learned features: what makes a weak beat measurable.

    Its step is zero for a frame equal to the guide and linear in a small motion, which a
    convolution would only approximate.
    """

    pooling: Tensor
    halving: Tensor

    def __init__(self, size: int, reach: float) -> None:
        """`size` is the flow's side, and `reach` the spread of the window in its cells."""
        super().__init__()
        line = torch.arange(size)
        bell = torch.exp(-0.5 * ((line[:, None] - line[None]) / reach) ** 2)
        self.register_buffer("pooling", bell / bell.sum(1, keepdim=True), persistent=False)
        self.register_buffer(
            "halving", torch.eye(size).repeat_interleave(2, 0) / 2, persistent=False
        )

    def terms(self, current: Tensor, slope_x: Tensor, slope_y: Tensor, warped: Tensor) -> Tensor:
        """The normal equations and the squared residual, at half the features' size."""
        error = current - warped
        pairs = (
            (slope_x, slope_x),
            (slope_x, slope_y),
            (slope_y, slope_y),
            (slope_x, error),
            (slope_y, error),
            (error, error),
        )
        return self.halving.T @ (torch.stack([(a * b).sum(1) for a, b in pairs], 1) @ self.halving)

    def smooth(self, field: Tensor) -> Tensor:
        return self.pooling @ field @ self.pooling.T

    def forward(self, terms: Tensor) -> Tensor:
        xx, xy, yy, xt, yt, _ = self.smooth(terms).unbind(1)
        xx, yy = xx + 0.02, yy + 0.02  # where nothing has texture, stay put
        step = torch.stack([yy * xt - xy * yt, xx * yt - xy * xt], 1)
        return (step / (xx * yy - xy * xy)[:, None]).clamp(-3, 3)


def slopes(features: Tensor, cell_px: int) -> tuple[Tensor, Tensor]:
    """Central differences along x and y, for each pixel of the crop."""
    padded = functional.pad(features, (1, 1, 1, 1), mode="replicate") / (2 * cell_px)
    along_x = padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2]
    return along_x, padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]
