"""A random medaka in bright field, from which the other styles start."""

from dataclasses import replace

import cv2
import numpy as np

from stavos.arrays import Array, Floats
from stavos.imaging.geometry import turn
from stavos.phantom.scene import Chamber, Scene, noise, texture_grid


def random_chamber(
    rng: np.random.Generator,
    centre: Floats,
    size: float,
    angle: float,
    ef_percent: float,
    blood: float,
    plain: bool,
) -> Chamber:
    stretch = np.sqrt(rng.uniform(1.15, 1.8))
    kept = 1 - ef_percent / 100
    # The minor axis shortens more, but never less than would keep it the minor one.
    major = kept ** rng.uniform(0.15, 0.36)
    full = rng.uniform(0.72, 0.95)
    emptied = np.clip(rng.uniform(0.3, 2.2) * ef_percent / 100, 0, 0.9)
    texture = 0 if plain else rng.uniform(0.01, 0.07)
    return Chamber(
        centre=centre,
        radii=size * np.array([stretch, 1 / stretch]),
        squeeze=np.array([major, np.sqrt(kept / major)]),
        angle=angle,
        travel=rng.normal(0, 0.1, 2) * size * ef_percent / 100,
        lumps=1 + (0 if plain else rng.uniform(0, 0.05)) * noise(rng, 26),
        muscle=texture * (noise(rng, 2.2) + 0.7 * noise(rng, 5)),
        trabeculae=np.exp((0 if plain else rng.uniform(0.05, 0.3)) * noise(rng, 7)),
        wall_density=rng.uniform(-0.25, 0.6) if plain else rng.uniform(-0.08, 0.14),
        rim_density=float(rng.choice([-0.6, 1, 1]))
        * rng.uniform(0.05, 0.2)
        * (not plain or rng.random() < 0.5),
        blood_density=blood * rng.uniform(0.7, 1.3),
        cavity=(full, full * (1 - emptied * (not plain or rng.random() < 0.5))),
        pool=turn(rng.normal(0, 1.2))[0] * rng.uniform(0, 0.9) * (not plain),
        churn=0,
    )


def _body(rng: np.random.Generator, plain: bool) -> tuple[Array, Array]:
    """Tissue with an oil drop, an eye and a body edge; skin with pigment cells."""
    x, y = texture_grid()
    tint = rng.normal(0, 0.05, 3).astype(np.float32) + rng.uniform(0.25, 0.7)
    tissue = rng.uniform(0.0, 0.04) * noise(rng, 2.5) + rng.uniform(0, 0.05) * noise(rng, 7)
    tissue += rng.uniform(0, 0.04 if plain else 0.16) * noise(rng, 30)
    skin = rng.uniform(0, 0.035) * noise(rng, 2)
    if not plain:
        ridges = np.exp(-((noise(rng, 28) * 7) ** 2)) * np.clip(noise(rng, 40), 0, 1)
        tissue += rng.uniform(-0.2, 0.3) * ridges
        for darkness in (rng.uniform(-0.3, 0.3), rng.uniform(0.3, 2.2)):
            size = rng.uniform(0.9, 2)
            centre = turn(rng.uniform(0, 2 * np.pi))[0] * (size + rng.uniform(1.2, 2.8))
            radius = np.hypot(x - centre[0], y - centre[1]) / size
            disc = np.clip((1 - radius) / rng.uniform(0.03, 0.3), 0, 1)
            tissue += disc * (darkness + rng.uniform(0.3, 1.2) * np.minimum(radius, 1) ** 5)
        if rng.random() < 0.5:
            across = turn(rng.uniform(0, 2 * np.pi))[0]
            beyond = x * across[0] + y * across[1] - rng.uniform(1.1, 2.5) + 0.1 * noise(rng, 30)
            outside = np.clip(beyond / 0.1, 0, 1)
            tissue = tissue * (1 - outside) + rng.uniform(-0.2, 1) * outside
            tissue -= rng.uniform(0, 0.4) * np.exp(-((beyond / 0.12) ** 2))
            skin *= 1 - outside
        for spot in rng.uniform(-4, 4, (rng.integers(0, 16), 2)):
            nearness = ((x - spot[0]) ** 2 + (y - spot[1]) ** 2) / rng.uniform(0.05, 0.12) ** 2
            skin += rng.uniform(0.3, 1.2) * np.exp(-np.minimum(nearness, 20))
    hue = cv2.merge([noise(rng, 50) for _ in range(3)]) * (0 if plain else 0.025)
    coloured = tissue[..., None] + tint + hue
    return coloured.astype(np.float32), cv2.merge([skin.astype(np.float32)] * 3)


def medaka_scene(
    rng: np.random.Generator,
    ef_percent: float,
    *,
    plain: bool = False,
    overlap: float = 0.0,
    faint: float = 0.0,
) -> Scene:
    """`plain` draws flat shapes; at `overlap` 1 the atrium is half hidden and out of focus.

    At `faint` 1 the walls hardly show, as in many real videos; at -1 they are bold.
    """
    angle, side = rng.uniform(0, 2 * np.pi), rng.choice([-1, 1])
    blood = rng.uniform(0.2, 0.7)
    ventricle = random_chamber(rng, np.zeros(2), 1.0, angle, ef_percent, blood, plain)
    chambers = [ventricle]
    for size, bearing, ef, gap in (
        (rng.uniform(0.65, 1.0), rng.uniform(1.6, 3.1), rng.uniform(40, 80), 0.9 - 0.6 * overlap),
        (rng.uniform(0.35, 0.55), rng.uniform(-0.6, 0.4), ef_percent * rng.uniform(0.8, 1.3), 1.0),
    ):
        heading = angle + side * bearing
        reach = 1 / np.hypot(*(turn(bearing)[0] / ventricle.radii))
        towards = turn(-heading)[0]
        centre = towards * (reach + size) * gap
        lie = heading + (rng.normal(0, 0.3) if size < 0.6 else rng.normal(np.pi / 2, 0.6))
        chambers.append(random_chamber(rng, centre, size, lie, min(ef, 85), blood, plain))
        if len(chambers) == 2 and not plain:
            # The two share the pericardium: the filling atrium takes the room that the ventricle
            # gives up, while the ventricle's far wall moves less.
            given = reach * (1 - ventricle.squeeze.mean())
            retreat = towards * given * rng.uniform(0, 1)
            chambers[0] = replace(ventricle, travel=ventricle.travel - retreat)
            push = retreat + towards * given * rng.uniform(0.3, 1)
            atrium, focus = chambers[1], max(0.0, 1 - overlap)
            chambers[1] = replace(
                atrium,
                centre=centre - push,
                travel=push + 0.2 * towards,
                rim_density=atrium.rim_density * focus,
                muscle=atrium.muscle * focus,
                trabeculae=atrium.trabeculae ** (0.3 + 0.7 * focus),
            )
    chambers = [
        replace(
            one,
            rim_density=one.rim_density * (1 - faint),
            wall_density=one.wall_density * (1 - 0.7 * faint),
            muscle=one.muscle * (1 - min(faint, 0)),
            churn=0.8 * max(faint, 0),
        )
        for one in chambers
    ]
    tissue, skin = _body(rng, plain)
    return Scene(
        chambers=tuple(chambers[: rng.integers(1, 4) if plain else 3]),
        tissue=tissue,
        skin=skin,
        drag=0 if plain else rng.uniform(0, 0.6),
        speckle=0 if plain else rng.uniform(0.03, 0.25),
        softness=rng.uniform(0.04, 0.12),
    )
