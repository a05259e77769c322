"""The recording with the ventricle's outline on it."""

from collections.abc import Iterator

import cv2
import numpy as np
from imagecodecs import jpeg8_decode
from PIL import Image, ImageDraw

from stavos.arrays import Array
from stavos.heart.observation import TRACKED, Observation, Preview, Shapes, Tracking
from stavos.imaging.geometry import Window, invert, scale_of
from stavos.reports.drawing import (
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
    observation: Observation, preview: Preview, tracking: Tracking | None, shapes: Shapes
) -> Iterator[Image.Image]:
    """An outline that is not trusted is orange."""
    size = len(jpeg8_decode(preview.jpegs[0]))
    bar_px = size // 14 + 6
    footer = _footer(
        observation, size, bar_px, scale_of(observation.placements(size, preview.zoom)[0])
    )

    def picture(number: int) -> Image.Image:
        index = preview.indexes[number]
        pixels = np.concatenate([jpeg8_decode(preview.jpegs[number]), footer])
        if tracking is not None:
            colour = _OUTLINE if shapes.confidence[index] >= TRACKED else ORANGE
            outline = _outline(tracking.masks[index], size, preview.zoom)
            cv2.polylines(pixels[:size], outline, True, colour, 1, cv2.LINE_AA, 4)
        image, text = Image.fromarray(pixels), f"{observation.times_s[index]:.2f} s"
        ImageDraw.Draw(image).text((8, size + bar_px / 2), text, WHITE, font(bar_px // 2), "lm")
        return image

    numbers = range(len(preview.jpegs))
    samples = [np.asarray(picture(number)) for number in numbers[:: -(-len(numbers) // 5)]]
    palette = palette_of(samples, [WHITE, INK, _OUTLINE, ORANGE])
    yield from (indexed(picture(number), palette) for number in numbers)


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
        around = np.arange(0, len(contour), 3)[:, None] + np.arange(-3, 4)
        smooth = contour[around % len(contour), 0].mean(1)
        outlines.append(
            np.round(16 * (smooth @ to_preview[:, :2].T + to_preview[:, 2])).astype(np.int32)
        )
    return outlines


def _footer(observation: Observation, width_px: int, height_px: int, scale: float) -> Array:
    """A strip with the scale bar, below the picture so that it hides nothing."""
    per_px, unit = length_unit(observation.um_per_px)
    length = round_step(0.3 * width_px * scale * per_px)
    right, middle = width_px - 8, height_px / 2
    left = right - length / per_px / scale
    image = Image.new("RGB", (width_px, height_px), INK)
    draw = ImageDraw.Draw(image)
    draw.rectangle((left, middle - 1.5, right, middle + 1.5), WHITE)
    draw.text((left - 6, middle), f"{length:g} {unit}", WHITE, font(height_px // 2), "rm")
    return np.asarray(image)
