"""A stored result's outlines, as polygons."""

from collections.abc import Iterator
from io import BytesIO

import cv2
import numpy as np
import tifffile

from stavos.arrays import Array, Floats
from stavos.outlines.writing import polygon_of
from stavos.review.results import Entry, Results
from stavos.storage.results import MASKS


def stored_masks(results: Results, entry: Entry, heart: int, chamber: str) -> Iterator[Array]:
    """Frame by frame, 0 or 255."""
    with tifffile.TiffFile(BytesIO(results.read(entry, MASKS[chamber], heart))) as file:
        yield from (page.asarray(maxworkers=1) for page in file.pages)


def stored_polygons(results: Results, entry: Entry, heart: int, chamber: str) -> list[Floats]:
    polygons = []
    for mask in stored_masks(results, entry, heart, chamber):
        x, y, wide, tall = cv2.boundingRect(mask)
        part = mask[y : y + tall + 1, x : x + wide + 1]
        polygons.append(polygon_of(part, np.array([[1.0, 0, x], [0, 1, y]])))
    return polygons


def fullest(polygons: list[Floats]) -> int | None:
    areas = [cv2.contourArea(one.astype(np.float32)) if len(one) else 0 for one in polygons]
    return int(np.argmax(areas)) if max(areas) else None
