"""The beating ventricle in 3D: the spheroid whose volume the analysis reports."""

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
    Animation,
    Palette,
    font,
    length_unit,
    lettering,
    ticks,
)

_SIZE = 440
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


def heart3d_animation(observation: Observation, shapes: Shapes, indexes: Array) -> Animation:
    """Frames where the outline was lost show the axes alone."""
    per_px, unit = length_unit(observation.um_per_px)
    tracked = shapes.confidence >= TRACKED
    radii = np.column_stack([shapes.major_axis_px, *[shapes.minor_axis_px] * 2]) * per_px / 2
    full = np.percentile(radii[tracked], 98, 0)
    box = 1.12 * full
    zoom = 0.37 * _SIZE / float((np.abs(_VIEW[:2]) @ box).max())
    stage, volumes = np.asarray(_stage(box, full, zoom, unit)), shapes.volume_px3 * per_px**3
    # Seen from afar, any spheroid is a stretched picture of another, so one is shaded for all.
    body, unstretch = _shaded(zoom * full), np.linalg.inv(_silhouette(full))
    palette = Palette([body], 200, [GRID])
    empty, sprite = palette.indexed(stage), palette.indexed(body)

    def frame(index: int) -> Array:
        image, clock = empty.copy(), lettering(f"{observation.times_s[index]:.2f} s", 16)
        header = image[6 : 6 + len(clock), 12:-12]
        header[:, : clock.shape[1]] = clock
        if tracked[index]:
            volume = volumes[index]
            text = f"{volume / 1e6:.3f} nl" if observation.um_per_px else f"{volume:,.0f} px^3"
            words = lettering(text, 16)
            header[:, -words.shape[1] :] = words
            stretch = _silhouette(radii[index]) @ unstretch
            matrix = np.column_stack([stretch, _CENTRE - stretch @ _middle(sprite)])
            seen = cv2.warpAffine(sprite, matrix, (_SIZE, _SIZE), flags=cv2.INTER_NEAREST)
            cv2.copyTo(seen, seen, image)  # white is index 0
        return image

    return palette, map(frame, indexes.tolist())


def _middle(picture: Array) -> Floats:
    return np.array([(side - 1) / 2 for side in picture.shape[1::-1]])


def _silhouette(radii: Floats) -> Floats:
    """The symmetric matrix that takes the unit circle to a spheroid's outline on the screen."""
    ways, lengths, _ = np.linalg.svd(_VIEW[:2] * radii, full_matrices=False)
    return np.asarray(ways * lengths @ ways.T)


def _shaded(radii_px: Floats) -> Array:
    """Ray-cast on white, in the middle of a picture that just holds it."""
    width, height = 2 * np.linalg.norm(_silhouette(radii_px), axis=1).astype(int) + 6
    x, y = pixel_grid(height, width)
    start = (np.dstack([x, y]) - _middle(x)) @ _VIEW[:2] / radii_px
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
    return np.asarray(255 - cover[..., None] * (255 - colour.clip(0, 250)), np.uint8)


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
