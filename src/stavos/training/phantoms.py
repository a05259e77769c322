"""The phantoms that the networks learn from, with a stream of seeds that no test or demo has."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from stavos.arrays import Floats
from stavos.phantom.medaka import medaka_scene
from stavos.phantom.scene import Scene
from stavos.phantom.styles import STYLES, random_scene, with_profile

#: In the order of the styles.
_SHARES = 0.33, 0.23, 0.07, 0.2, 0.09, 0.08
_PROFILE_STEPS = 64
_SMOOTHING = 1, 1, 1, 0.7, 0.5, 0.3


def training_scene(seed: int, profiles: Sequence[Floats] = ()) -> Scene:
    """`profiles` are real ventricles' shapes."""
    rng = np.random.default_rng([0x7EA1, seed])
    style, ef_percent = STYLES[rng.choice(len(STYLES), p=_SHARES)], rng.uniform(3, 75)
    if style == "medaka" and rng.random() < 0.15:
        scene, shade = medaka_scene(rng, ef_percent, plain=True), rng.uniform(0.2, 1)
        # Flat shapes of one shade, in which the wall's motion is the only clue.
        flat = (replace(one, wall_density=shade, blood_density=0) for one in scene.chambers)
        return replace(scene, chambers=tuple(flat)) if rng.random() < 0.5 else scene
    is_medaka = style == "medaka"
    overlap = max(0.0, rng.uniform(-0.9, 1.4) if is_medaka else rng.uniform(-1.2, 1))
    faint = float(min(rng.uniform(-1.1, 1.3 if is_medaka else 0.8), 1))
    scene = random_scene(rng, ef_percent, style, overlap=overlap, faint=faint)
    if len(profiles) and rng.random() < 0.4:
        ventricle = with_profile(scene.chambers[0], profiles[int(rng.integers(len(profiles)))])
        scene = replace(scene, chambers=(ventricle, *scene.chambers[1:]))
    return scene


def read_profiles(path: Path) -> list[Floats]:
    """From an .npz whose `masks` are N x H x W bits, packed along their rows."""
    profiles: list[Floats] = []
    for packed in np.load(path)["masks"]:
        mask = np.unpackbits(packed, axis=1)
        contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
        contour, moments = max(contours, key=len)[:, 0], cv2.moments(mask)
        second = [[moments["mu20"], moments["mu11"]], [moments["mu11"], moments["mu02"]]]
        spreads, ways = np.linalg.eigh(np.divide(second, moments["m00"]))
        centre = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
        v, u = ((contour - centre) @ ways / (2 * np.sqrt(spreads))).T
        steps = np.linspace(-np.pi, np.pi, _PROFILE_STEPS, endpoint=False)
        radii = np.interp(steps, np.arctan2(v, u), np.hypot(u, v), period=2 * np.pi)
        # These masks follow the blood, whose dents the outer wall does not share.
        profiles.append(np.fft.irfft(np.fft.rfft(radii)[:6] * _SMOOTHING, _PROFILE_STEPS))
    return profiles
