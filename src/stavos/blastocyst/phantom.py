"""Drawn blastocysts in the data set's layout. They test the code; they are no stand-in for data."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from stavos.arrays import Array
from stavos.blastocyst.results import Morphology
from stavos.blastocyst.tissues import Tissue
from stavos.imaging.geometry import pixel_grid, transform, turn
from stavos.phantom.scene import noise


def draw_blastocyst(rng: np.random.Generator) -> tuple[Array, Array, Morphology]:
    """The picture, its labels, and the sizes that it was drawn with."""
    height, width = rng.integers(300, 420, 2).tolist()
    radius = rng.uniform(0.36, 0.44) * min(height, width)
    zona, wall = radius * rng.uniform(0.11, 0.19), radius * rng.uniform(0.1, 0.16)
    unevenness, mass = (
        rng.uniform(0.05, 0.3),
        radius * np.array([rng.uniform(0.2, 0.26), rng.uniform(0.28, 0.36)]),
    )
    linear = turn(rng.uniform(0, 7))
    centre = np.array([width, height]) / 2 + rng.normal(0, 5, 2)
    x, y = transform(np.column_stack([linear, -linear @ centre]), *pixel_grid(height, width))
    distance, bearing = np.hypot(x, y), np.arctan2(y, x)
    inner = radius - zona * (1 + unevenness * np.cos(2 * bearing + 1))
    cavity = inner - wall * (1 + 0.2 * np.cos(11 * bearing))
    labels = np.select(
        [
            np.hypot(
                (
                    x
                    - (
                        0.93 * (radius - zona * (1 + unevenness) - 1.2 * wall)
                        - mass[0]
                        + 0.02 * radius
                    )
                )
                / mass[0],
                y / mass[1],
            )
            < 1,
            distance < cavity,
            distance < inner,
            distance < radius,
        ],
        [Tissue.INNER_CELL_MASS, Tissue.BLASTOCOEL, Tissue.TROPHECTODERM, Tissue.ZONA],
    ).astype(np.uint8)

    grain = noise(rng, 4, 420)[:height, :width]
    levels = np.array([170, 150, 125, 112, 158]) + rng.normal(0, 5, 5)
    shade = cv2.GaussianBlur(
        levels[labels] + np.array([1, 3, 14, 17, 5])[labels] * grain, (0, 0), 1
    )
    # Relief, as under Hoffman modulation contrast.
    relief = 2.5 * np.gradient(shade, axis=int(rng.integers(2)))
    grey = (
        shade + relief + 8 * noise(rng, 140, 420)[:height, :width] + rng.normal(0, 3, shade.shape)
    )
    truth = Morphology(
        unit="px",
        diameter=2 * radius,
        area=np.pi * radius**2,
        zona_thickness=zona,
        zona_variation_percent=100 * unevenness / np.sqrt(2),
        icm_area=float(np.pi * mass.prod()),
        icm_roundness=float(mass[0] / mass[1]),
        icm_share_percent=float(100 * mass.prod() / (radius - zona) ** 2),
        trophectoderm_thickness=wall,
    )
    return np.clip(grey, 0, 255).astype(np.uint8), labels, truth


def write_blastocysts(folder: Path, count: int, seed: int) -> dict[str, Morphology]:
    """Returns what each image was drawn with."""
    rng, truths = np.random.default_rng(seed), {}
    for index in range(count):
        name = f"Drawn {seed}-{index}"
        grey, labels, truths[f"{name}.BMP"] = draw_blastocyst(rng)
        pictures = {f"Images/{name}.BMP": grey}
        for kind, tissue in (("ZP", 1), ("TE", 2), ("ICM", 3)):
            pictures[f"GT_{kind}/{name} {kind}_Mask.bmp"] = 255 * (labels == tissue).astype(
                np.uint8
            )
        for path, pixels in pictures.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(folder / path)
    return truths
