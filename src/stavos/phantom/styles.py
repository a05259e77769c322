"""Phantoms of other fish and other microscopes."""

from dataclasses import replace
from typing import Literal, get_args

import numpy as np

from stavos.arrays import Array, Floats
from stavos.imaging.geometry import transform, turn
from stavos.phantom.medaka import medaka_scene, random_chamber
from stavos.phantom.scene import Chamber, DarkGround, Scene, noise, texture_grid

#: The first three are in bright field. `muscle` and `blood` name what is fluorescent.
Style = Literal["medaka", "zebrafish", "embryo", "muscle", "blood", "dark field"]
STYLES: tuple[Style, ...] = get_args(Style)
#: For each stage of a zebrafish, the ranges of the chambers' length over width, of the atrium's
#: size, and of its bearing from the ventricle's long axis.
_STAGES = {
    "larva": ((1.05, 1.7), (0.75, 1.45), (1.4, 3.1)),
    "looped tube": ((1.6, 2.5), (0.85, 1.25), (1.7, 2.7)),
    "oedema": ((1.3, 2.1), (0.9, 1.35), (2.7, 3.1)),
}


def random_scene(
    rng: np.random.Generator,
    ef_percent: float,
    style: Style = "medaka",
    *,
    overlap: float = 0.0,
    faint: float = 0.0,
) -> Scene:
    """`overlap` and `faint` are as for `medaka_scene`."""
    scene = medaka_scene(rng, ef_percent, overlap=overlap, faint=faint)
    if style == "medaka":
        return scene
    if style == "zebrafish" or rng.random() < (0.3 if style == "embryo" else 0.8):
        scene = _zebrafish(rng, scene, ef_percent, overlap, faint)
    if style == "embryo":
        return replace(scene, tissue=scene.tissue + _eyes_and_yolk(rng)[..., None])
    finish = {
        "zebrafish": _pale_blood,
        "muscle": _glowing_muscle,
        "blood": _glowing_blood,
        "dark field": _dark_field,
    }
    return finish[style](rng, scene)


def with_profile(chamber: Chamber, profile: Floats) -> Chamber:
    """`profile` is the wall's radius in even steps round it, as a share of an ellipse's."""
    x, y = texture_grid()
    steps = np.linspace(-np.pi, np.pi, len(profile), endpoint=False)
    radius = np.interp(np.arctan2(y, x), steps, profile, period=2 * np.pi)
    return replace(chamber, lumps=(1 / radius).astype(np.float32))


def _at_times(rng: np.random.Generator, most: float) -> float:
    return max(0.0, rng.uniform(-most, most))


def _reach(chamber: Chamber, heading: float, contraction: float = 0) -> float:
    radii = chamber.radii * (1 + contraction * (chamber.squeeze - 1))
    return float(1 / np.hypot(*(turn(heading - chamber.angle)[0] / radii)))


def _zebrafish(
    rng: np.random.Generator, scene: Scene, ef_percent: float, overlap: float, faint: float
) -> Scene:
    """Two chambers that stay joined as they beat, and mostly a bulbus."""
    stage = str(rng.choice(list(_STAGES), p=[0.6, 0.22, 0.18]))
    lengths, sizes, bearings = _STAGES[stage]
    angle, side, blood = rng.uniform(0, 2 * np.pi), rng.choice([-1, 1]), rng.uniform(0.15, 0.5)
    heading = angle + side * rng.uniform(*bearings)
    lie = heading + (rng.normal(0, 0.3) if stage == "oedema" else side * rng.normal(0.9, 0.6))

    def chamber(size: float, lie: float, ef_percent: float, thickness: float) -> Chamber:
        one = random_chamber(rng, np.zeros(2), size, lie, ef_percent, blood, False)
        steps, stretch = np.linspace(0, 2 * np.pi, 64, endpoint=False), rng.uniform(*lengths) ** 0.5
        bends = sum(
            rng.uniform(0, most) * np.cos(order * steps + rng.uniform(0, 7))
            for order, most in ((3, 0.09), (4, 0.04), (5, 0.015))
        )
        weight = thickness / 0.25 * (1 - 0.7 * faint)
        return replace(
            with_profile(one, np.asarray(1 + bends)),
            radii=size * np.array([stretch, 1 / stretch]),
            thickness=thickness,
            cavity=(1 - thickness, (1 - thickness) * one.cavity[1] / one.cavity[0]),
            wall_density=one.wall_density * weight,
            rim_density=one.rim_density * weight**0.5,
            muscle=one.muscle * weight**0.5,
            churn=0.5 * max(faint, 0),
        )

    ventricle = chamber(1, angle, ef_percent, rng.uniform(0.14, 0.32))
    atrium = chamber(rng.uniform(*sizes), lie, rng.uniform(30, 75), rng.uniform(0.05, 0.12))
    towards, gap = turn(-heading)[0], rng.uniform(0.72, 0.95) - 0.35 * overlap
    given = (_reach(ventricle, heading) - _reach(ventricle, heading, 1)) * rng.uniform(-0.5, 1)
    full = given + gap * (_reach(ventricle, heading, 1) + _reach(atrium, heading))
    empty = gap * (_reach(ventricle, heading) + _reach(atrium, heading, 1))
    chambers = [
        replace(ventricle, travel=ventricle.travel + given * towards),
        replace(atrium, centre=full * towards, travel=atrium.travel + (empty - full) * towards),
    ]
    if rng.random() < 0.7:
        outflow, size = angle - side * rng.uniform(-0.2, 0.7), rng.uniform(0.25, 0.45)
        bulbus = chamber(size, outflow, min(ef_percent, 60), 0.3)
        away = 0.85 * (_reach(ventricle, outflow) + _reach(bulbus, outflow))
        chambers.append(replace(bulbus, centre=away * turn(-outflow)[0]))
    scene = replace(scene, chambers=tuple(chambers), drag=rng.uniform(0, 0.35))
    if stage != "oedema" and rng.random() < 0.6:
        return scene
    # The pericardial sac, in which the heart hangs free.
    x, y = (axis - full / 2 * along for axis, along in zip(texture_grid(), towards, strict=True))
    radius = np.hypot(x, y).astype(np.float32) / np.float32(rng.uniform(1.7, 2.6) + full / 2)
    clear = (np.clip((1 - radius) * 30, 0, 1) * rng.uniform(0.5, 1))[..., None]
    rim = (rng.uniform(-0.2, 0.4) * np.exp(-np.minimum(((radius - 1) * 50) ** 2, 20)))[..., None]
    tissue = scene.tissue * (1 - clear) + rng.uniform(0.15, 0.5) * clear + rim
    return replace(scene, tissue=tissue, drag=0)


def _eyes_and_yolk(rng: np.random.Generator) -> Array:
    x, y = transform(np.column_stack([turn(rng.uniform(0, 7)), np.zeros(2)]), *texture_grid())
    size, ahead = rng.uniform(1.2, 2), rng.uniform(3, 4.2)
    eyes = np.hypot(x - ahead, np.abs(y) - size * rng.uniform(1.05, 1.4)) / size
    yolk = np.hypot(x + 6.8, y) / rng.uniform(3, 5)
    dark = rng.uniform(1, 2.5) * np.clip((1 - eyes) * 10, 0, 1)
    return np.asarray(dark + rng.uniform(0.1, 0.7) * np.clip((1 - yolk) * 25, 0, 1) * yolk**3)


def _pale_blood(rng: np.random.Generator, scene: Scene) -> Scene:
    grain, paling = rng.uniform(1, 2.2), rng.uniform(0, 0.45)
    chambers = (
        replace(one, blood_density=paling * one.blood_density, muscle=grain * one.muscle)
        for one in scene.chambers
    )
    return replace(
        scene,
        chambers=tuple(chambers),
        tissue=scene.tissue + (rng.uniform(0, 0.07) * noise(rng, 1.8))[..., None],
        pale_cells=rng.uniform(0.03, 0.16),
    )


def _glowing_muscle(rng: np.random.Generator, scene: Scene) -> Scene:
    """The ventricle's wall is the thicker and brighter, and both are brightest where they meet."""
    ventricle, atrium, *bulbus = scene.chambers
    x, y = texture_grid()
    chambers, joint, dotted = [], rng.uniform(0, 1.5), rng.random() < 0.15
    for one, other, glow, thickness in (
        (ventricle, atrium, 1.0, rng.uniform(0.15, 0.36)),
        (atrium, ventricle, rng.uniform(0.15, 0.8), rng.uniform(0.06, 0.16)),
    ):
        meeting = one.to_own(0) @ [*other.centre, 1]
        at_x, at_y = (0.9 * meeting / np.linalg.norm(meeting)).tolist()
        light = 1 + joint * np.exp(-np.minimum(np.hypot(x - at_x, y - at_y) ** 2 / 0.3, 20))
        light *= one.trabeculae * np.exp(rng.uniform(0, 0.35) * noise(rng, 25))
        light *= 0.3 + 2 * np.clip(noise(rng, 2.5) - 0.5, 0, 1) if dotted else 1
        chambers.append(replace(one, glow=glow, thickness=thickness, trabeculae=light, churn=0))
    chambers += [replace(one, glow=_at_times(rng, 0.4)) for one in bulbus]
    dark = DarkGround(
        _at_times(rng, 0.2),
        0,
        rng.uniform(0, 0.12),
        _at_times(rng, 0.3),
        _at_times(rng, 1),
        _at_times(rng, 0.7),
    )
    softness = rng.uniform(0.05, 0.22)
    return replace(scene, chambers=tuple(chambers), speckle=0, softness=softness, dark_ground=dark)


def _glowing_blood(rng: np.random.Generator, scene: Scene) -> Scene:
    """No wall shows, so the edge of the blood stands for it."""
    chambers = (
        replace(one, cavity=(1.02, 1.02), wall_density=0, rim_density=0, muscle=0 * one.muscle)
        for one in scene.chambers
    )
    dark = DarkGround(_at_times(rng, 0.15), 2.5, rng.uniform(0, 0.1))
    return replace(
        scene, chambers=tuple(chambers), speckle=rng.uniform(0.05, 0.5), dark_ground=dark
    )


def _dark_field(rng: np.random.Generator, scene: Scene) -> Scene:
    """Edges and cells scatter light, and clear tissue none."""
    chambers = (replace(one, rim_density=1.5 * abs(one.rim_density)) for one in scene.chambers)
    return replace(
        scene,
        chambers=tuple(chambers),
        tissue=0.6 * np.tanh(scene.tissue - np.median(scene.tissue) + rng.uniform(0.1, 0.4)),
        pale_cells=rng.uniform(0, 0.06),
        dark_ground=DarkGround(1, rng.uniform(0, 0.8), rng.uniform(0, 0.1)),
    )
