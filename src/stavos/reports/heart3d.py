"""The beating ventricle in 3D: the spheroid whose volume the analysis reports."""

from collections.abc import Iterator

import cv2
import numpy as np
from PIL import Image, ImageDraw

from stavos.arrays import Array, Floats
from stavos.heart.observation import TRACKED, Observation, Shapes
from stavos.imaging.geometry import pixel_grid
from stavos.reports.drawing import (
    GRID,
    INK,
    WHITE,
    font,
    indexed,
    length_unit,
    palette_of,
    ticks,
)

_SIZE, _HEADER_PX = 440, 30
_CENTRE = np.array([_SIZE / 2, _SIZE / 2 + 2])
_AZIMUTH, _ELEVATION = np.radians(32), np.radians(22)
#: Rows: the screen's right, its down, and towards the viewer. The world's x is the long axis.
_VIEW = np.array(
    [
        [np.cos(_AZIMUTH), np.sin(_AZIMUTH), 0],
        [
            np.sin(_AZIMUTH) * np.sin(_ELEVATION),
            -np.cos(_AZIMUTH) * np.sin(_ELEVATION),
            -np.cos(_ELEVATION),
        ],
        [
            np.sin(_AZIMUTH) * np.cos(_ELEVATION),
            -np.cos(_AZIMUTH) * np.cos(_ELEVATION),
            np.sin(_ELEVATION),
        ],
    ]
)
_MUSCLE = np.array([205, 62, 66])


def heart3d_frames(
    observation: Observation, shapes: Shapes, indexes: Array
) -> Iterator[Image.Image]:
    """Frames where the outline was lost show the axes alone."""
    per_px, unit = length_unit(observation.um_per_px)
    tracked = shapes.confidence >= TRACKED
    radii = np.column_stack([shapes.major_axis_px, *[shapes.minor_axis_px] * 2]) * per_px / 2
    full = np.percentile(radii[tracked], 98, 0)
    box = 1.12 * full
    zoom = 0.37 * _SIZE / float((np.abs(_VIEW[:2]) @ box).max())
    stage = _stage(box, full, zoom, unit)
    # Seen from afar, any spheroid is a stretched picture of another, so one is shaded for all.
    body = _shaded(zoom * full)
    unstretch = np.linalg.inv(_silhouette(full))

    header = stage.crop((0, 0, _SIZE, _HEADER_PX))

    def patches(index: int) -> Iterator[tuple[Image.Image, tuple[int, int]]]:
        """What a frame lays on the stage, and where."""
        words = header.copy()
        draw = ImageDraw.Draw(words)
        draw.text((12, 18), f"{observation.times_s[index]:.2f} s", INK, font(16), "lm")
        if tracked[index]:
            volume = shapes.volume_px3[index] * per_px**3
            text = f"{volume / 1e6:.3f} nl" if observation.um_per_px else f"{volume:,.0f} px^3"
            draw.text((_SIZE - 12, 18), text, INK, font(16), "rm")
            silhouette = _silhouette(radii[index])
            stretch = silhouette @ unstretch
            reach = np.ceil(zoom * np.linalg.norm(silhouette, axis=1)).astype(int) + 2
            matrix = np.column_stack([stretch, reach - stretch @ _CENTRE])
            sprite = Image.fromarray(cv2.warpAffine(body, matrix, (2 * reach).tolist()))
            left, top = (_CENTRE - reach).astype(int).tolist()
            patch = stage.crop((left, top, left + sprite.width, top + sprite.height))
            patch.paste(sprite, mask=sprite)
            yield patch, (left, top)
        yield words, (0, 0)

    sample = stage.copy()
    for patch, corner in patches(int(tracked.argmax())):
        sample.paste(patch, corner)
    palette = palette_of([np.asarray(sample)], [WHITE, INK])
    empty = indexed(stage, palette)
    for index in indexes.tolist():
        frame = empty.copy()
        for patch, corner in patches(index):
            frame.paste(indexed(patch, palette), corner)
        yield frame


def _silhouette(radii: Floats) -> Floats:
    """The symmetric matrix that takes the unit circle to a spheroid's outline on the screen."""
    ways, lengths, _ = np.linalg.svd(_VIEW[:2] * radii, full_matrices=False)
    return np.asarray(ways * lengths @ ways.T)


def _shaded(radii_px: Floats) -> Array:
    """Ray-cast RGBA."""
    x, y = pixel_grid(_SIZE, _SIZE)
    start = np.dstack([x - _CENTRE[0], y - _CENTRE[1]]) @ _VIEW[:2] / radii_px
    ray = _VIEW[2] / radii_px
    ray /= np.linalg.norm(ray)
    nearest = start - (start @ ray)[..., None] * ray
    miss = np.linalg.norm(nearest, axis=-1)
    point = nearest + np.sqrt(np.maximum(1 - miss**2, 0))[..., None] * ray
    normal = point / radii_px
    normal /= np.linalg.norm(normal, axis=-1, keepdims=True)
    light = np.array([-0.4, -0.62, 0.68]) @ _VIEW
    halfway = (light + _VIEW[2]) / np.linalg.norm(light + _VIEW[2])
    along = np.arccos(np.clip(point[..., 0], -1, 1))
    around = np.arctan2(point[..., 1], point[..., 2])
    off_line = np.minimum(
        np.abs(np.sin(12 * along)), np.abs(np.sin(8 * around)) * 1.5 * np.sin(along)
    )
    lit = (0.36 + 0.68 * np.maximum(normal @ light, 0)) * (
        0.84 + 0.16 * np.clip(off_line / 0.13, 0, 1)
    )
    colour = lit[..., None] * _MUSCLE + 120 * np.maximum(normal @ halfway, 0)[..., None] ** 36
    cover = np.clip(0.5 + (1 - miss) * radii_px.min(), 0, 1)
    return np.dstack([np.clip(colour, 0, 255), 255 * cover]).astype(np.uint8)


def _stage(box: Floats, full: Floats, zoom: float, unit: str) -> Image.Image:
    """The floor and two far walls with their grids and scales, drawn at double size."""
    image = Image.new("RGB", (2 * _SIZE, 2 * _SIZE), WHITE)
    draw = ImageDraw.Draw(image)

    def screen(point: Floats, *nudge: float) -> tuple[float, float]:
        x, y = 2 * (_CENTRE + zoom * _VIEW[:2] @ point + (nudge or 0))
        return x, y

    far = box * [-1, 1, -1]
    for axis in range(3):
        for value in (*ticks(-box[axis], box[axis]), -box[axis], box[axis]):
            start = np.where(np.arange(3) == axis, value, far)
            for other in {0, 1, 2} - {axis}:
                draw.line(
                    [screen(start), screen(np.where(np.arange(3) == other, -far, start))], GRID, 2
                )
    turn = np.linspace(0, 2 * np.pi, 96)
    shadow = np.column_stack([full[0] * np.cos(turn), full[1] * np.sin(turn), 0 * turn - box[2]])
    draw.line([screen(point) for point in shadow], (170, 176, 186), 3)
    for axis, edge, nudge in (
        (0, -box, (-8, 12)),
        (1, box * [1, 1, -1], (14, 10)),
        (2, -box, (-17, 0)),
    ):
        along = np.arange(3) == axis
        draw.line([screen(np.where(along, sign * box, edge)) for sign in (-1, 1)], INK, 2)
        for value in ticks(-0.9 * box[axis], 0.9 * box[axis]):
            draw.text(
                screen(np.where(along, value, edge), *nudge), f"{value:g}", INK, font(24), "mm"
            )
    caption = f"Axes in {unit}. The ring on the floor is end-diastole."
    draw.text((_SIZE, 2 * _SIZE - 16), caption, INK, font(25), "md")
    return image.reduce(2)
