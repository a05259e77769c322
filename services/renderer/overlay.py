"""The recording with the ventricle's outline on it."""

import cv2
import numpy as np
from PIL import Image, ImageDraw

from stavos.arrays import Array
from stavos.clip import TRACKED, Clip, Preview, Shapes, Tracking
from stavos.geometry import Window, invert, scale_of
from stavos.services.renderer.drawing import (
    INK,
    ORANGE,
    WHITE,
    font,
    indexed,
    length_unit,
    palette_of,
    round_step,
)

_OUTLINE = (60, 255, 220)


def overlay_frames(
    clip: Clip, preview: Preview, tracking: Tracking | None, shapes: Shapes
) -> list[Image.Image]:
    """An outline that is not trusted is orange."""
    size = preview.frames.shape[1]
    some = preview.frames[:: -(-len(preview.frames) // 7), ::2, ::2]
    levels = np.arange(256) * np.clip(245 / max(np.percentile(some, 99.5), 1), 1, 4)
    brighter = np.clip(levels, 0, 255).astype(np.uint8)
    bar_px = size // 14 + 6
    footer = _footer(clip, size, bar_px, scale_of(clip.placements(size, preview.zoom)[0]))

    pictures = []
    for frame, index in zip(preview.frames, preview.indexes, strict=True):
        picture = np.concatenate([cv2.LUT(frame, brighter), footer])
        if tracking is not None:
            colour = _OUTLINE if shapes.confidence[index] >= TRACKED else ORANGE
            outline = _outline(tracking.masks[index], size, preview.zoom)
            cv2.polylines(picture[:size], outline, True, colour, 1 + size // 300, cv2.LINE_AA, 4)
        pictures.append(picture)
    palette = palette_of(pictures[:: -(-len(pictures) // 5)], [WHITE, INK, _OUTLINE, ORANGE])
    frames = []
    for picture, index in zip(pictures, preview.indexes, strict=True):
        image = Image.fromarray(picture)
        text = f"{clip.times_s[index]:.2f} s"
        ImageDraw.Draw(image).text((8, size + bar_px / 2), text, WHITE, font(bar_px // 2), "lm")
        frames.append(indexed(image, palette))
    return frames


def _outline(mask: Array, size_px: int, zoom: float) -> list[Array]:
    """In sixteenths of the preview's pixels."""
    fine = cv2.resize(mask, None, fx=2, fy=2) if len(mask) < 200 else mask
    contours, _ = cv2.findContours(
        (fine > 127).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE
    )
    middle = (len(fine) - 1) / 2
    to_preview = invert(Window(middle, middle, zoom * len(fine)).placement(size_px))
    outlines = []
    for contour in contours:
        points = contour[:, 0].astype(float)
        smooth = np.mean([np.roll(points, shift, 0) for shift in range(-3, 4)], 0)[::3]
        outlines.append(
            np.round(16 * (smooth @ to_preview[:, :2].T + to_preview[:, 2])).astype(np.int32)
        )
    return outlines


def _footer(clip: Clip, width_px: int, height_px: int, scale: float) -> Array:
    """A strip with the scale bar, below the picture so that it hides nothing."""
    per_px, unit = length_unit(clip.um_per_px)
    length = round_step(0.3 * width_px * scale * per_px)
    right, middle = width_px - 8, height_px / 2
    left = right - length / per_px / scale
    image = Image.new("RGB", (width_px, height_px), INK)
    draw = ImageDraw.Draw(image)
    draw.rectangle((left, middle - 1.5, right, middle + 1.5), WHITE)
    draw.text((left - 6, middle), f"{length:g} {unit}", WHITE, font(height_px // 2), "rm")
    return np.asarray(image)
