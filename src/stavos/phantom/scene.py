"""A drawn embryo with a three-chamber heart, whose wall is known exactly.

Lengths are in radii of the full ventricle, whose centre is the origin. In bright field every
layer absorbs light, so layers add in optical density. On a dark ground their own light adds.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from stavos.arrays import Array, Floats
from stavos.imaging.geometry import axes, invert, pixel_grid, sample, transform, turn

_TEXTURE_PX = 256
_TEXELS = 20.0  # to a ventricle radius
#: Haemoglobin's density in red, green and blue, relative to grey.
_BLOOD = np.array([0.15, 1.32, 1.6], np.float32)


def noise(rng: np.random.Generator, grain_px: float, size_px: int = _TEXTURE_PX) -> Array:
    """Smooth noise of unit spread."""
    cells = max(3, round(size_px / grain_px))
    coarse = rng.standard_normal((cells, cells), np.float32)
    return cv2.resize(coarse, (size_px, size_px), interpolation=cv2.INTER_CUBIC)


def texture_grid() -> tuple[Array, Array]:
    """Where each texel lies."""
    x, y = pixel_grid(_TEXTURE_PX, _TEXTURE_PX)
    return (x - _TEXTURE_PX / 2) / _TEXELS, (y - _TEXTURE_PX / 2) / _TEXELS


def _look_up(texture: Array, x: Array, y: Array) -> Array:
    middle = _TEXTURE_PX / 2
    return sample(texture, x * _TEXELS + middle, y * _TEXELS + middle, cv2.BORDER_REFLECT)


@dataclass(frozen=True)
class Chamber:
    centre: Floats
    #: Half axes when full, and the factor on each when empty.
    radii: Floats
    squeeze: Floats
    angle: float
    #: How far the centre travels as the chamber empties.
    travel: Floats
    #: Departure from an ellipse, over the chamber's own coordinates.
    lumps: Array
    muscle: Array
    trabeculae: Array
    wall_density: float
    rim_density: float
    blood_density: float
    #: The cavity's radius as a share of the chamber's, when full and when empty.
    cavity: tuple[float, float]
    #: Where in the chamber the last blood pools, and how much of the muscle's pattern changes.
    pool: Floats
    churn: float
    #: The light of fluorescent muscle, and the full wall's thickness as a share of the radius.
    glow: float = 0.0
    thickness: float = 0.2

    def to_own(self, contraction: float) -> Floats:
        """The matrix from the scene to coordinates in which the wall is the unit circle."""
        radii = self.radii * (1 + contraction * (self.squeeze - 1))
        linear = turn(-self.angle) / radii[:, None]
        return np.column_stack([linear, -linear @ (self.centre + contraction * self.travel)])

    def radius(self, u: Array, v: Array) -> Array:
        """1 on the outer wall, at points in the chamber's own coordinates."""
        return np.asarray(cv2.magnitude(u, v) * _look_up(self.lumps, u, v))

    def shell(self, radius: Array, contraction: float, section: float, softness: float) -> Array:
        """How much muscle is in view, up to about 1. It thickens as the chamber shrinks.

        At `section` 0 the microscope sees through the whole chamber, and at 1 one slice of it.
        """
        filled = 1 - (1 - self.thickness) ** 2
        inner = max(1 - filled / float(np.prod(1 + contraction * (self.squeeze - 1))), 0.02)
        outer, hollow = (np.sqrt(np.maximum(edge - radius**2, 0)) for edge in (1, inner))
        ring = np.clip(0.5 + np.minimum(1 - radius, radius - inner**0.5) / softness, 0, 1)
        return np.asarray((1 - section) / filled**0.5 * (outer - hollow) + section * ring)


@dataclass(frozen=True)
class DarkGround:
    """The light that each thing gives off."""

    #: For each unit of optical density: of all that is not blood, and of blood.
    tissue: float
    blood: float
    #: Of the ground, and of the out-of-focus glow around a chamber as a share of its own.
    ground: float
    haze: float = 0.0
    section: float = 0.0
    #: What a chamber scatters evenly, as a share of its own light.
    scatter: float = 0.0


@dataclass(frozen=True)
class Scene:
    #: The ventricle, then the atrium and the bulbus if they are drawn.
    chambers: tuple[Chamber, ...]
    #: Densities of the tissue that the heart drags along and of the skin that stays; H x W x 3.
    tissue: Array
    skin: Array
    drag: float
    speckle: float
    #: The width of an edge.
    softness: float
    #: The contrast of blood cells that bend the light and hardly absorb it.
    pale_cells: float = 0.0
    dark_ground: DarkGround | None = None

    @property
    def ef_percent(self) -> float:
        """By the ellipses that fit the wall, as an analysis measures it."""
        x, y = (axis / 32 - 3 for axis in pixel_grid(192, 192))
        full, empty = (axes(self.coverage(0, contraction, x, y, 1 / 32)) for contraction in (0, 1))
        return 100 * (1 - empty[0] * empty[1] ** 2 / (full[0] * full[1] ** 2))

    def averaged(self, share: float) -> "Scene":
        """With this share of the blood's speckle, as in a mean of several frames."""
        return replace(self, speckle=share * self.speckle, pale_cells=share * self.pale_cells)

    def coverage(self, chamber: int, contraction: float, x: Array, y: Array, step: float) -> Array:
        """The share of each pixel, `step` wide, that lies inside a chamber's outer wall."""
        one = self.chambers[chamber]
        matrix = one.to_own(contraction)
        slope = float(np.sqrt(abs(np.linalg.det(matrix[:, :2])))) * step
        return np.asarray(np.clip(0.5 + (1 - one.radius(*transform(matrix, x, y))) / slope, 0, 1))

    def draw(self, contractions: Floats, x: Array, y: Array, rng: np.random.Generator) -> Array:
        """Light from 0 to about 1, H x W x 3, with each chamber contracted from 0 to 1."""
        grey, blood, lumen, glow = np.zeros((4, *x.shape), np.float32)
        dark = self.dark_ground
        dragged_x, dragged_y = x.copy(), y.copy()
        for chamber, contraction in zip(self.chambers, contractions.tolist(), strict=False):
            u, v = transform(chamber.to_own(contraction), x, y)
            radius = chamber.radius(u, v)
            inside = np.clip(0.5 + (1 - radius) / self.softness, 0, 1)
            rim = np.maximum(1 - np.abs(radius - 0.96) / (0.04 + self.softness), 0)
            churn = chamber.churn * contraction
            muscle = (1 - churn) * _look_up(chamber.muscle, u, v)
            muscle += churn * _look_up(chamber.muscle, u + 3, v + 3) if churn else 0
            grey += inside * (chamber.wall_density + muscle)
            trabeculae = _look_up(chamber.trabeculae, u, v)
            grey += chamber.rim_density * rim * trabeculae
            full, empty = chamber.cavity
            cavity = full + contraction * (empty - full)
            pool_u, pool_v = (chamber.pool * (full - cavity)).tolist()
            depth = np.maximum(cavity**2 - chamber.radius(u - pool_u, v - pool_v) ** 2, 0)
            depth = np.sqrt(depth + 0.02) - 0.02**0.5
            blood += chamber.blood_density * depth * trabeculae
            lumen += depth if self.pale_cells else 0
            if dark and chamber.glow:
                shell = chamber.shell(radius, contraction, dark.section, self.softness)
                haze = dark.haze / (1 + np.square(np.square(0.9 * radius)))
                shell += dark.scatter * inside
                glow += chamber.glow * (shell * trabeculae * np.exp(4 * muscle) + haze)
            if not self.drag:
                continue
            at_rest = invert(chamber.to_own(0))
            rest_x, rest_y = transform(at_rest, u, v)
            pull = self.drag * np.exp(-1.5 * np.maximum(radius - 1, 0))
            dragged_x += pull * (rest_x - x)
            dragged_y += pull * (rest_y - y)
        if self.speckle:
            cells = _look_up(noise(rng, 1.0, 128), x * 0.7 - 3.2, y * 0.7 - 3.2)
            blood *= 1 + self.speckle * cells
            grey += self.pale_cells * np.minimum(3 * lumen, 1) * cells
        density = _look_up(self.tissue, dragged_x, dragged_y) + _look_up(self.skin, x, y)
        if dark:
            glow += dark.ground + dark.blood * blood
            light = glow + dark.tissue * np.maximum(density[..., 1] + grey, 0)
            return np.asarray(cv2.merge([np.maximum(light, 0)] * 3))
        density += cv2.merge([grey + share * blood for share in _BLOOD.tolist()])
        return np.asarray(cv2.exp(-density))
