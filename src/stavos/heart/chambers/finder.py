"""Tell the ventricle from the atrium and the bulbus, and propose the outer wall of each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from stavos.arrays import Array, Floats
from stavos.heart.chambers.mean_beat import (
    ATRIUM,
    BRIGHT,
    FINDER_DIAMETERS,
    FINDER_PX,
    PHASES,
    TOWARDS_ATRIUM,
    VENTRICLE,
    finder_input,
    from_phase,
)
from stavos.imaging.geometry import (
    VIEWS,
    Window,
    compose,
    cut,
    from_view,
    invert,
    iou,
    largest_blob,
    to_view,
)
from stavos.networks.onnx_graph import Graph
from stavos.networks.paths import finder_path
from stavos.storage.hashes import sha256_of

#: The mean beat covers this many search windows, so that the finder can recentre and zoom in it.
MEAN_BEAT_ZOOM = 2.6
MEAN_BEAT_PX = 192
#: The first views' sides, in search windows: what moves may be the whole heart, or one chamber.
_ZOOMS = 1.1, 1.45, 1.9, MEAN_BEAT_ZOOM
_LIGHT_GROUND = 0.45


@dataclass(frozen=True)
class Reading:
    """One chamber's probabilities: S x S when full, and PHASES x S x S through the beat."""

    full: Array
    by_phase: Array
    #: From 0 to PHASES.
    fullest_phase: float
    #: How well the finder's views agree on it: their mean IoU with it.
    agreement: float


@dataclass(frozen=True)
class Chambers:
    #: Of the readings' window, in the reference frame.
    placement: Floats
    ventricle: Reading | None
    atrium: Reading | None
    #: Whether the heart gives off light. The segmenter is then shown the negative.
    bright: bool


class Finder:
    def __init__(self, path: Path) -> None:
        self._graph = Graph(path)
        self.sha256 = sha256_of([path])

    def __call__(self, mean_beat: Array, placement: Floats) -> Chambers | None:
        """`mean_beat` is PHASES x S x S x 3, cut at `placement`.

        Each pass centres and scales the next, so that magnification and framing drop out.
        """
        window, bright = self._survey(mean_beat)
        if negative := bool(bright and window and _has_light_ground(mean_beat[0], window)):
            window, _ = self._survey(mean_beat := 255 - 0.8 * mean_beat)
        found = self._settled(mean_beat, window, (2, PHASES)) if window else None
        if found and found.ventricle and not found.atrium:
            found = self._with_neighbour(mean_beat, found, found.ventricle)
        return found and replace(
            found, placement=compose(placement, found.placement), bright=negative or found.bright
        )

    def _settled(self, mean_beat: Array, window: Window, passes: Sequence[int]) -> Chambers | None:
        """`passes` has the number of views in each. The placement is in the mean beat."""
        for views in passes:
            inner = window.placement(FINDER_PX)
            outputs = self._augmented([_features(mean_beat, inner)] * views)
            if (following := _next_window(outputs.mean(0), inner)) is None:
                return None
            window = following
        ventricle, atrium = _reading(outputs[:, VENTRICLE]), _reading(outputs[:, ATRIUM], sure=True)
        bright = bool(outputs[:, BRIGHT].mean() > 0.5)
        return Chambers(inner, ventricle, atrium, bright) if ventricle else None

    def _with_neighbour(self, mean_beat: Array, lone: Chambers, chamber: Reading) -> Chambers:
        """A lone chamber may be the atrium of a large, weak ventricle that lay out of view."""
        wider = Window.around(chamber.full > 0.5, 2 * FINDER_DIAMETERS, lone.placement)
        both = self._settled(mean_beat, wider, (4, 2, PHASES))
        if not (both and both.ventricle and both.atrium):
            return lone
        atrium = cut(both.atrium.full, compose(invert(both.placement), lone.placement), FINDER_PX)
        same = iou(atrium > 0.5, chamber.full > 0.5) > 0.5
        return both if same and both.ventricle.agreement > chamber.agreement else lone

    def is_bright(self, mean_beat: Array) -> bool:
        """Of a mean beat that is already cut to the finder's window."""
        return bool(self._augmented([finder_input(mean_beat)] * 4)[:, BRIGHT].mean() > 0.5)

    def _survey(self, mean_beat: Array) -> tuple[Window | None, bool]:
        """Where the heart lies, and whether its blood or its wall is bright."""
        middle = (MEAN_BEAT_PX - 1) / 2
        placements = [
            Window(middle, middle, zoom * MEAN_BEAT_PX / MEAN_BEAT_ZOOM).placement(FINDER_PX)
            for zoom in _ZOOMS
        ]
        outputs = self._augmented([_features(mean_beat, one) for one in placements])
        size = FINDER_PX, FINDER_PX
        votes = [
            cv2.warpAffine(
                cv2.merge([*output[:BRIGHT]]), compose(invert(placements[-1]), placement), size
            )
            for output, placement in zip(outputs, placements, strict=True)
        ]
        # What moves may be the atrium alone, so a view that accounts for both chambers counts more.
        areas = outputs.sum((2, 3))
        both = np.minimum(1, 4 * areas[:, ATRIUM][:, 0] / (areas[:, VENTRICLE][:, 0] + 1))
        mean = np.average(votes, 0, both**2 + 0.1).astype(np.float32)
        window = _next_window(np.moveaxis(mean, 2, 0), placements[-1])
        return window, bool(outputs[:, BRIGHT].mean() > 0.5)

    def _augmented(self, features: Sequence[Array]) -> Array:
        """Probabilities.

        Each view starts at another phase, and is turned or mirrored another way.
        """
        views = [3 * step % VIEWS for step in range(len(features))]  # four hold every turn
        seen = [
            to_view(from_phase(one, step * PHASES // len(views)), view, (1, 2))
            for step, (one, view) in enumerate(zip(features, views, strict=True))
        ]
        (logits,) = self._graph(np.ascontiguousarray(np.stack(seen)))
        upright = [from_view(one, view, (1, 2)) for one, view in zip(logits, views, strict=True)]
        outputs = np.ascontiguousarray(np.stack(upright))
        outputs[:, BRIGHT] = outputs[:, BRIGHT].mean((1, 2), keepdims=True)
        return np.asarray(0.5 + 0.5 * np.tanh(outputs / 2))


def _features(mean_beat: Array, placement: Floats) -> Array:
    return finder_input(np.stack([cut(one, placement, FINDER_PX) for one in mean_beat]))


def _has_light_ground(picture: Array, window: Window) -> bool:
    """Bright blood on such a ground is the negative of bright field, and is read as that."""
    usual, brightest = np.percentile(cut(picture, window.placement(32), 32).max(2), [50, 99])
    return bool(usual > _LIGHT_GROUND * brightest)


def _best_guess(probability: Array) -> Array:
    """An unsure finder still has one."""
    return np.asarray(probability / min(1, 1.2 * probability.max() + 1e-6))


def _next_window(outputs: Array, placement: Floats) -> Window | None:
    ventricle = largest_blob(_best_guess(outputs[VENTRICLE][0]) > 0.5)
    if np.count_nonzero(ventricle) < 6:
        return None
    window = Window.around(ventricle, FINDER_DIAMETERS, placement)
    if not (atrium := largest_blob(outputs[ATRIUM][0] > 0.4)).any():
        return window
    other = Window.around(atrium, 1, placement)
    return replace(
        window,
        x_px=window.x_px + TOWARDS_ATRIUM * (other.x_px - window.x_px),
        y_px=window.y_px + TOWARDS_ATRIUM * (other.y_px - window.y_px),
    )


def _reading(outputs: Array, sure: bool = False) -> Reading | None:
    """From PHASES views, each with the chamber when full and at its own phase."""
    full = outputs[:, 0].mean(0) if sure else _best_guess(outputs[:, 0].mean(0))
    if np.count_nonzero(blob := largest_blob(full > 0.5)) < 6:
        return None
    near = cv2.dilate(blob.astype(np.uint8), np.ones((5, 5), np.uint8))
    # Each view's chamber is measured against its own full one, so that its bias drops out.
    areas = (outputs * near).sum((2, 3))
    shares = areas[:, 1] / (areas[:, 0] + 1)
    turns = np.exp(2j * np.pi * np.arange(PHASES) / PHASES)
    return Reading(
        full * near,
        outputs[:, 1] * near,
        float(np.angle((shares - shares.min()) ** 3 @ turns) / (2 * np.pi) % 1 * PHASES),
        float(np.mean([iou(output > 0.5, blob) for output in outputs[:, 0]])),
    )


def finder_for(model: str) -> Finder:
    return Finder(finder_path(model))
