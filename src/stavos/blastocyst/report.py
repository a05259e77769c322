"""A blastocyst's label image, overlay and table."""

from io import BytesIO
from pathlib import PurePath

import cv2
import numpy as np
from PIL import Image

from stavos.arrays import Array
from stavos.blastocyst.results import Morphology
from stavos.blastocyst.tissues import read_grey
from stavos.reports.drawing import GREEN, ORANGE, PURPLE, SKY
from stavos.settings import File
from stavos.storage.sheets import table


def morphology_table(rows: dict[str, Morphology]) -> File:
    header = ["image", *vars(Morphology("px"))]
    return table(
        "measurements.csv", header, ([name, *vars(one).values()] for name, one in rows.items())
    )


def render_blastocyst(image: File, labels: Array, morphology: Morphology) -> list[File]:
    colours = np.array([(0, 0, 0), GREEN, ORANGE, PURPLE, SKY])[labels]
    border = cv2.morphologyEx(labels, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 0
    share = (np.where(border, 0.9, 0.25) * (labels > 0))[..., None]
    overlay = ((1 - share) * read_grey(image)[..., None] + share * colours).astype(np.uint8)
    files = []
    for kind, pixels in (("labels", labels), ("overlay", overlay)):
        Image.fromarray(pixels).save(content := BytesIO(), "PNG", compress_level=3)
        files.append(File(f"{PurePath(image.name).stem}_{kind}.png", content.getvalue()))
    return [*files, morphology_table({image.name: morphology})]
