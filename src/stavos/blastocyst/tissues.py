"""The tissues of a blastocyst, and its pictures."""

from enum import IntEnum
from io import BytesIO

import numpy as np
from PIL import Image

from stavos.arrays import Array
from stavos.errors import InputError
from stavos.recordings.recording import check_size
from stavos.settings import File


class Tissue(IntEnum):
    BACKGROUND = 0
    ZONA = 1
    TROPHECTODERM = 2
    INNER_CELL_MASS = 3
    BLASTOCOEL = 4


def read_grey(file: File) -> Array:
    """H x W uint8. Deeper pictures are scaled by their own brightest."""
    try:
        with Image.open(BytesIO(file.content), formats=("BMP", "PNG", "JPEG", "TIFF")) as image:
            check_size(1, image.height, image.width)
            grey = np.asarray(image.convert("F"))
    except InputError as error:
        raise InputError(f"{file.name}: {error}") from error
    except Exception as error:  # each of Pillow's formats has its own errors
        raise InputError(
            f"{file.name}: cannot be read as a BMP, PNG, JPEG or TIFF image"
        ) from error
    return np.asarray(np.clip(grey * (255 / max(255, grey.max())) + 0.5, 0, 255), np.uint8)
