"""What the pictures share: colours, text, scales and palettes."""

import math
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from stavos.arrays import Array, Floats

#: From Okabe and Ito's palette, which the colour-blind can tell apart.
BLUE, SKY, ORANGE, VERMILION = (0, 114, 178), (86, 180, 233), (230, 159, 0), (213, 94, 0)
GREEN, PURPLE = (0, 158, 115), (204, 121, 167)
WHITE, INK, GRID = (255, 255, 255), (35, 40, 48), (222, 226, 232)
GREYS = 16


@cache
def font(size_px: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """Pillow's own, so that no system font is needed. It has ASCII alone."""
    return ImageFont.load_default(size_px)


def round_step(most: float) -> float:
    """The largest of 1, 2, 5, 10, 20 ... that is at most this."""
    power = 10.0 ** math.floor(math.log10(most))
    return max(step * power for step in (1, 2, 5) if step * power <= most * (1 + 1e-9))


def ticks(low: float, high: float, about: int = 4) -> list[float]:
    step = round_step(max(high - low, 1e-9) / about * 1.5)
    return [index * step for index in range(math.ceil(low / step), math.floor(high / step) + 1)]


def padded_range(values: Floats, share: float = 0.08) -> tuple[float, float]:
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    margin = share * (high - low or abs(high) or 1)
    return low - margin, high + margin


def length_unit(um_per_px: float | None) -> tuple[float, str]:
    return (um_per_px, "um") if um_per_px else (1.0, "px")


@cache
def _letter(character: str, size_px: int) -> Array:
    image = Image.new("L", (round(font(size_px).getlength(character)), 3 * size_px // 2))
    ImageDraw.Draw(image).text((0, image.height / 2), character, 255, font(size_px), "lm")
    return np.asarray(image)


def lettering(text: str, size_px: int) -> Array:
    """Ink on white, in a `Palette`'s greys. Setting letters is far faster than drawing them."""
    return np.asarray(np.hstack([_letter(one, size_px) for one in text]) // (256 // GREYS))


class Palette:
    """For a whole animation: GREYS steps from white to ink, the `exact` colours, then the rest."""

    def __init__(
        self, pictures: Sequence[Array], count: int, exact: Sequence[tuple[int, int, int]] = ()
    ) -> None:
        pixels = np.concatenate(pictures).reshape(-1, 1, 3)
        some = Image.fromarray(pixels[:: len(pixels) // 16_000 | 1])
        # Median cut serves large smooth areas, and the octree small bright ones such as blood.
        ways = (
            (3 * count // 5, Image.Quantize.MEDIANCUT),
            (2 * count // 5, Image.Quantize.FASTOCTREE),
        )
        found = np.concatenate(
            [np.reshape(some.quantize(*way).getpalette() or [], (-1, 3)) for way in ways]
        )
        fixed = np.array([*np.linspace(WHITE, INK, GREYS).round(), *exact])
        # Pillow would take a near miss for an exact colour.
        distinct = found[np.abs(found[:, None] - [WHITE, INK, *exact]).max(2).min(1) > 6]
        #: N x 3.
        self.colours = np.concatenate([fixed, distinct]).astype(np.uint8)
        self._image = Image.new("P", (1, 1))
        self._image.putpalette(self.colours.tobytes())

    def indexed(self, picture: Array) -> Array:
        image = Image.fromarray(picture).quantize(palette=self._image, dither=Image.Dither.NONE)
        return np.asarray(image)


#: Its frames are indexes into the palette.
Animation = tuple[Palette, Iterator[Array]]
