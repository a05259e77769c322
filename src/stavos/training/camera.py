"""Other labs' cameras and microscopes, as changes to a clip."""

import cv2
import numpy as np

from stavos.arrays import Array
from stavos.imaging.geometry import pixel_grid, transform, turn
from stavos.phantom.scene import noise


def other_grey(rng: np.random.Generator, frames: Array) -> Array:
    """... x 3 to ... x 1, through a random colour filter."""
    mix = np.array([0.299, 0.587, 0.114]) if rng.random() < 0.6 else rng.dirichlet([1, 2, 1])
    return np.asarray(frames @ mix.astype(np.float32)[:, None])


def other_camera(rng: np.random.Generator, frames: Array, grain: float = 1.0) -> Array:
    """T x S x S x C light from 0 to 1, to uint8, with other optics, exposure and noise."""
    count, size = frames.shape[:2]
    frames = np.maximum(frames, 1e-3)
    if rng.random() < 0.6:
        frames = frames ** np.float32(np.exp(rng.normal(0, 0.25)))
    if rng.random() < 0.5:
        frames = frames * np.exp(rng.uniform(0, 0.2) * noise(rng, size / 3, size))[..., None]
    if rng.random() < 0.4:
        sigma = rng.uniform(0.3, 1.3) * size / 96
        blurred = [cv2.GaussianBlur(frame, (0, 0), sigma) for frame in frames]
        frames = np.stack(blurred).reshape(frames.shape)
    if rng.random() < 0.15:  # the relief of oblique light, or the halo of phase contrast
        kernel = np.outer(*rng.normal(0, 0.5, (2, 3))).astype(np.float32)
        kernel -= kernel.mean()
        edges = np.stack([cv2.filter2D(frame, -1, kernel) for frame in frames])
        frames = np.maximum(frames + edges.reshape(frames.shape), 1e-3)
    brightest = np.percentile(frames[0, ::3, ::3], 99.5)
    exposure = rng.uniform(0.25, 1.05 if rng.random() < 0.85 else 1.7) / brightest
    flicker = 1 + rng.normal(0, 0.015, (count, 1, 1, 1)) * (rng.random() < 0.3)
    frames = frames * (255 * exposure * flicker).astype(np.float32)
    spread = grain * exposure * np.exp(rng.uniform(np.log(0.2), np.log(4)))
    frames += np.float32(spread) * rng.standard_normal(frames.shape, np.float32)
    return np.asarray(np.clip(frames + 0.5, 0, 255), np.uint8)


def coarser(rng: np.random.Generator, frames: Array) -> Array:
    """uint8 T x S x S x C, as if cut from a small heart: its noise is enlarged with it."""
    size = frames.shape[1]
    small = round(size * rng.uniform(0.4, 0.9))
    seen = np.stack(
        [cv2.resize(one, (small, small), interpolation=cv2.INTER_AREA) for one in frames]
    )
    spread = np.exp(rng.uniform(np.log(0.002), np.log(0.03))) * seen.mean()
    noisy = seen + np.float32(spread) * rng.standard_normal(seen.shape, np.float32)
    enlarged = np.stack([cv2.resize(one, (size, size)) for one in noisy])
    return np.asarray(np.clip(enlarged + 0.5, 0, 255), np.uint8).reshape(frames.shape)


def tight_frames(
    rng: np.random.Generator, chamber: Array, angle: float, count: int = 1
) -> list[tuple[Array, Array]]:
    """Where each pixel looks if the frame ends close to this mask, and its edge is repeated.

    Around a heart that creeps, the edge lies elsewhere in each of `count` frames.
    """
    grid, inside = pixel_grid(*chamber.shape), chamber > 0.5
    if not inside.any():
        return [grid] * count
    axes = transform(np.column_stack([turn(angle), np.zeros(2)]), *grid)
    back, radius = np.column_stack([turn(-angle), np.zeros(2)]), np.sqrt(inside.sum() / np.pi)
    margins = 0.1 + rng.exponential(0.8 if count == 1 else 0.5, (2, 2))
    creep = rng.normal(0, 0.4, (2, 1)) * [1, -1] * (rng.random() < 0.5)
    ends = np.array([(axis[inside].min(), axis[inside].max()) for axis in axes])
    limits = (
        ends + radius * np.maximum(margins + share * creep, 0.05) * [-1, 1]
        for share in rng.uniform(-0.5, 0.5, count)
    )
    return [
        transform(back, axes[0].clip(*across), axes[1].clip(*down))
        for across, down in (one.tolist() for one in limits)
    ]
