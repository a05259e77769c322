"""Known changes to real frames, which give real pictures an exact answer."""

from collections.abc import Iterable, Iterator
from itertools import cycle, pairwise, product

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from stavos.arrays import Array, Floats
from stavos.imaging.geometry import Window, axes, pixel_grid, sample


def warped_beats(frame: Array, mask: Array, *efs_percent: float) -> tuple[Array, Array, float]:
    """Beats of ten frames made from one still, four of each EF in turn; their masks; and the first
    beat's EF by those masks.

    The ventricle shrinks evenly, and the motion fades out over one more radius.
    """
    window, (x, y) = Window.around(mask, 0.5), pixel_grid(*mask.shape)
    x, y = x - window.x_px, y - window.y_px
    frames, masks = [], []
    for ef_percent, step in product(efs_percent, range(10)):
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


def shaken(frames: Iterable[Array], shifts_px: Floats) -> list[Array]:
    """Each frame moved by its own (x, y), as on a stage that shakes."""
    return [
        cv2.warpAffine(
            frame,
            np.column_stack([np.eye(2), shift]),
            frame.shape[1::-1],
            borderMode=cv2.BORDER_REFLECT,
        )
        for frame, shift in zip(frames, shifts_px, strict=True)
    ]


def with_clock(frames: Array, times_s: Floats, rng: np.random.Generator) -> Array:
    """With a time or a frame count burnt into a corner, in one of the ways that cameras have."""
    height, width = frames.shape[1:3]
    start_s, first = rng.uniform(0, 50), int(rng.integers(2000))
    pattern = rng.choice(
        ["12:30:{s:06.3f}", "{s:.2f} s", "00:{s:04.1f}", "#{n:05}", "12:30:{s:02.0f}"]
    )
    size_px = int(np.clip(rng.uniform(0.03, 0.07) * min(height, 1.5 * width), 8, 40))
    font, dark, boxed = ImageFont.load_default(size_px), rng.random() < 0.2, rng.random() < 0.3
    left = int(rng.choice([3, max(3, width - 7 * size_px)]))
    top = int(rng.choice([2, height - 1.3 * size_px]))
    stamped = []
    for number, (frame, time_s) in enumerate(zip(frames, times_s, strict=True)):
        draw = ImageDraw.Draw(image := Image.fromarray(frame))
        if boxed:
            box = left, top, left + 6.5 * size_px, top + 1.2 * size_px
            draw.rectangle(box, "white" if dark else "black")
        text = pattern.format(s=(start_s + time_s) % 60, n=first + number)
        draw.text((left, top), text, "black" if dark else "white", font)
        stamped.append(np.asarray(image))
    return np.stack(stamped)


def glare(rng: np.random.Generator, count: int, shape: tuple[int, int]) -> Iterator[Array]:
    """Broad patches of light of unit spread, which wander as those of a rippling meniscus do."""
    cells, memory = int(rng.integers(3, 9)), rng.choice([0, 0.7, 0.95])
    coarse = rng.standard_normal((cells, cells))
    for _ in range(count):
        coarse = memory * coarse + np.sqrt(1 - memory**2) * rng.standard_normal(coarse.shape)
        yield cv2.resize(coarse.astype(np.float32), shape[::-1], interpolation=cv2.INTER_CUBIC)


def tightly_framed(frames: Array, mask: Array, margin_px: int) -> Array:
    left, top, wide, tall = cv2.boundingRect(mask.astype(np.uint8))
    rows = slice(max(0, top - margin_px), top + tall + margin_px)
    return frames[:, rows, max(0, left - margin_px) : left + wide + margin_px]


def out_of_focus(frames: Array, start: int, sigma_px: float) -> Array:
    blurred = with_noise((cv2.GaussianBlur(one, (0, 0), sigma_px) for one in frames[start:]), 1.5)
    return np.concatenate([frames[:start], blurred])


def sped_up(frames: Array, factor: int) -> Array:
    """At so many times the frame rate, by blending neighbours, with fresh noise in each frame."""
    shares = np.arange(factor) / factor
    blends = (
        cv2.addWeighted(one, 1 - share, other, share, 0)
        for one, other in pairwise(frames)
        for share in shares
    )
    return with_noise(blends, 2)
