"""The recording with the chambers' outlines on it."""

from collections.abc import Iterator

import cv2
import numpy as np
from PIL import Image, ImageDraw

from stavos.arrays import Array
from stavos.heart.observation import TRACKED, Examined, Observation
from stavos.imaging.geometry import compose, invert, scale_of
from stavos.imaging.jpeg import from_jpeg
from stavos.outlines.writing import polygon_of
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

_COLOURS = {"ventricle": (60, 255, 220), "atrium": (255, 130, 255)}


def overlay_frames(heart: Examined, frames: Array) -> Iterator[Image.Image]:
    """Of those of the preview's frames. A ventricle's outline that is not trusted is orange."""
    observation, preview = heart.observation, heart.preview
    jpegs, size = (
        dict(zip(preview.indexes.tolist(), preview.jpegs, strict=True)),
        len(from_jpeg(preview.jpegs[0])),
    )
    bar_px, placements = size // 14 + 6, preview.placements(observation, size)
    footer = _footer(observation, size, bar_px, scale_of(placements[0]))
    crops = {
        chamber: (one.masks, observation.placements(one.masks.shape[1], chamber))
        for chamber, one in heart.trackings.items()
    }

    def picture(index: int) -> Image.Image:
        pixels = np.concatenate([from_jpeg(jpegs[index]), footer])
        for chamber, (masks, own) in crops.items():
            doubted = (
                chamber == "ventricle" and heart.measurements.shapes.confidence[index] < TRACKED
            )
            polygon = polygon_of(masks[index], compose(invert(placements[index]), own[index]), 48)
            outline, colour = (
                np.round(16 * polygon).astype(np.int32),
                ORANGE if doubted else _COLOURS[chamber],
            )
            cv2.polylines(pixels[:size], [outline], True, colour, 1, cv2.LINE_AA, 4)
        image, text = Image.fromarray(pixels), f"{observation.times_s[index]:.2f} s"
        ImageDraw.Draw(image).text((8, size + bar_px / 2), text, WHITE, font(bar_px // 2), "lm")
        return image

    samples = [np.asarray(picture(index)) for index in frames[:: -(-len(frames) // 5)].tolist()]
    palette = palette_of(samples, [WHITE, INK, *_COLOURS.values(), ORANGE])
    yield from (indexed(picture(index), palette) for index in frames.tolist())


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
