"""Known changes to real frames, which give real pictures an exact answer."""

from collections.abc import Iterable
from itertools import cycle

import numpy as np

from stavos.arrays import Array
from stavos.imaging.geometry import Window, axes, pixel_grid, sample


def warped_beats(frame: Array, mask: Array, ef_percent: float) -> tuple[Array, Array, float]:
    """Four beats of ten frames made from one still; their masks; and those masks' own EF.

    The ventricle shrinks evenly, and the motion fades out over one more radius.
    """
    window, (x, y) = Window.around(mask, 0.5), pixel_grid(*mask.shape)
    x, y = x - window.x_px, y - window.y_px
    frames, masks = [], []
    for step in range(10):
        size = 1 - (1 - (1 - ef_percent / 100) ** (1 / 3)) * np.sin(np.pi * step / 10) ** 2
        beyond = np.maximum(np.hypot(x, y) / window.side_px / size - 1.4, 0)
        stretch = (1 + (1 / size - 1) * np.exp(-(beyond**2) / 2)).astype(np.float32)
        places = window.x_px + x * stretch, window.y_px + y * stretch
        frames.append(sample(frame, *places))
        masks.append(sample(mask.astype(np.float32), *places))
    volumes = [major * minor**2 for major, minor in map(axes, masks)]
    noisy = with_noise(np.stack(frames * 4), 2)
    return noisy, np.stack(masks * 4) > 0.5, 100 * (1 - volumes[5] / volumes[0])


def with_noise(frames: Iterable[Array], spread: float) -> Array:
    rng = np.random.default_rng(0)
    noisy = (one + spread * rng.standard_normal(one.shape, np.float32) for one in frames)
    return np.stack([np.clip(one + 0.5, 0, 255).astype(np.uint8) for one in noisy])


def worn(frames: Array, count: int) -> Array:
    """`count` frames of a loop in which none repeats: it fades, creeps, and has fresh noise."""
    x, y = pixel_grid(*frames.shape[1:3])
    middle = float(frames[0].mean())
    later = (
        middle + (1 - 0.4 * share) * (sample(frame, x - 3 * share, y).astype(np.float32) - middle)
        for frame, share in zip(cycle(frames), np.linspace(0, 1, count).tolist(), strict=False)
    )
    return with_noise(later, 3)
