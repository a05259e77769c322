"""The recording with the chambers' outlines on it."""

import cv2
import numpy as np
from PIL import Image, ImageDraw

from stavos.arrays import Array
from stavos.heart.observation import TRACKED, Examined, Observation
from stavos.imaging.geometry import compose, invert, scale_of
from stavos.imaging.jpeg import from_jpeg
from stavos.outlines.writing import polygon_of
from stavos.reports.drawing import (
    GREYS,
    INK,
    ORANGE,
    WHITE,
    Animation,
    Palette,
    font,
    length_unit,
    lettering,
    round_step,
)

_COLOURS = {"ventricle": (60, 255, 220), "atrium": (255, 130, 255)}


def overlay_animation(heart: Examined, frames: Array) -> Animation:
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

    samples = [from_jpeg(jpegs[index]) for index in frames[:: -(-len(frames) // 5)].tolist()]
    palette = Palette(samples, 235, [*_COLOURS.values(), ORANGE])
    footer = palette.indexed(footer)

    def frame(index: int) -> Array:
        pixels = from_jpeg(jpegs[index])
        for chamber, (masks, own) in crops.items():
            doubted = (
                chamber == "ventricle" and heart.measurements.shapes.confidence[index] < TRACKED
            )
            polygon = polygon_of(masks[index], compose(invert(placements[index]), own[index]), 48)
            outline, colour = (
                np.round(16 * polygon).astype(np.int32),
                ORANGE if doubted else _COLOURS[chamber],
            )
            cv2.polylines(pixels, [outline], True, colour, 1, cv2.LINE_AA, 4)
        image = np.vstack([palette.indexed(pixels), footer])
        clock = GREYS - 1 - lettering(f"{observation.times_s[index]:.2f} s", bar_px // 2)
        image[size + (bar_px - len(clock)) // 2 :, 8:][: len(clock), : clock.shape[1]] = clock
        return image

    return palette, map(frame, frames.tolist())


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
