"""Tell the ventricle from the atrium and the bulbus, and propose its outer wall."""

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from stavos.arrays import Array, Floats
from stavos.heart.chambers.mean_beat import (
    FINDER_DIAMETERS,
    FINDER_PX,
    PHASES,
    finder_input,
    from_phase,
)
from stavos.imaging.geometry import (
    VIEWS,
    Window,
    compose,
    cut,
    from_view,
    iou,
    largest_blob,
    to_view,
)
from stavos.networks.onnx_graph import Graph
from stavos.networks.paths import finder_path
from stavos.storage.hashes import sha256_of

#: The mean beat covers this many search windows, so that the finder can recentre and zoom in it.
MEAN_BEAT_ZOOM = 2.6
MEAN_BEAT_PX = 224
#: What finding an atrium too is worth, beside the agreement of the views.
_BOTH = 0.2
#: Below the first agreement the search starts again from far out, and must then reach the second.
_SETTLED, _SURE = 0.85, 0.9
#: Above the first, the negative is read too. Above the second in both, neither is believed.
_MAYBE_BRIGHT, _BRIGHT = 0.3, 0.7


@dataclass(frozen=True)
class Chambers:
    """Probabilities, S x S, over a window whose placement in the reference frame is given."""

    placement: Floats
    ventricle: Array
    #: PHASES x S x S.
    ventricle_by_phase: Array
    atrium: Array
    #: End-diastole, from 0 to PHASES.
    fullest_phase: float
    #: How well the finder's views of the heart agree on the ventricle: their mean IoU with it.
    agreement: float
    #: The probability that the picture that was read has bright blood.
    bright: float
    #: Whether that picture was the recording's negative.
    negated: bool = False


class Finder:
    def __init__(self, path: Path) -> None:
        self._graph = Graph(path)
        self.sha256 = sha256_of([path])

    def __call__(self, mean_beat: Array, placement: Floats) -> Chambers | None:
        """`mean_beat` is PHASES x S x S x 3, cut at `placement`.

        The networks know dark blood alone: a bright atrium would pass for a weak ventricle.
        """
        found = self._read(mean_beat)
        if found and found.bright > _MAYBE_BRIGHT:
            other = self._read(255 - mean_beat)
            if other and other.bright < found.bright:
                found = replace(other, negated=True)
            if found.bright > _BRIGHT:
                found = replace(found, agreement=0.0)
        return found and replace(found, placement=compose(placement, found.placement))

    def _read(self, mean_beat: Array) -> Chambers | None:
        # The motion may be the atrium's alone, with a weak ventricle beside it. So the search also
        # starts from further out, and prefers the reading that accounts for both chambers.
        found = self._read_from(mean_beat, (1, 1.8))
        if found is None or found.agreement < _SETTLED:
            wider = self._read_from(mean_beat, (2.6, 3.4))
            return wider if wider and wider.agreement > _SURE else found
        return found

    def _read_from(self, mean_beat: Array, zooms: tuple[float, ...]) -> Chambers | None:
        middle = (MEAN_BEAT_PX - 1) / 2
        starts = (Window(middle, middle, zoom * MEAN_BEAT_PX / MEAN_BEAT_ZOOM) for zoom in zooms)
        readings = [one for start in starts if (one := self._settle(mean_beat, start, (2, 4)))]
        if not readings:
            return None
        best = max(
            readings,
            key=lambda one: (
                one.agreement + _BOTH * min(1, 4 * one.atrium.sum() / one.ventricle.sum())
            ),
        )
        window = Window.around(best.ventricle > 0.5, FINDER_DIAMETERS, best.placement)
        return self._settle(mean_beat, window, (PHASES,))

    def _settle(
        self, mean_beat: Array, window: Window, view_counts: tuple[int, ...]
    ) -> Chambers | None:
        """Each pass centres and scales the next, so that magnification and framing drop out."""
        for views in view_counts:
            inner = window.placement(FINDER_PX)
            features = finder_input(np.stack([cut(one, inner, FINDER_PX) for one in mean_beat]))
            logits = self._augmented(features, views)
            outputs = _sigmoid(logits[:, :3])
            ventricle = outputs[:, 0].mean(0)
            ventricle /= min(
                1, 1.2 * ventricle.max() + 1e-6
            )  # an unsure finder still has a best guess
            blob = largest_blob(ventricle > 0.5)
            if np.count_nonzero(blob) < 6:
                return None
            window = Window.around(blob, FINDER_DIAMETERS, inner)
        near = cv2.dilate(blob.astype(np.uint8), np.ones((5, 5), np.uint8))
        return Chambers(
            placement=inner,
            ventricle=ventricle * near,
            ventricle_by_phase=outputs[:, 1] * near,
            atrium=outputs[:, 2].mean(0),
            fullest_phase=_fullest_phase(outputs * near),
            agreement=float(np.mean([iou(output > 0.5, blob) for output in outputs[:, 0]])),
            bright=float(_sigmoid(logits[:, 3].mean())),
        )

    def _augmented(self, features: Array, views: int) -> Array:
        """Each view starts at another phase and is turned or mirrored another way."""
        outputs = []
        for step in range(views):
            view = 3 * step % VIEWS  # so that four views already hold every turn, and mirrors
            seen = to_view(from_phase(features, step * PHASES // views), view, (1, 2))
            (logits,) = self._graph(np.ascontiguousarray(seen[None]))
            outputs.append(from_view(logits[0], view, (1, 2)))
        return np.stack(outputs)


def _sigmoid(logits: Array) -> Array:
    return np.asarray(0.5 + 0.5 * np.tanh(logits / 2))


def _fullest_phase(outputs: Array) -> float:
    """Each view's ventricle is measured against its own full one, so that its bias drops out."""
    shares = outputs[:, 1].sum((1, 2)) / (outputs[:, 0].sum((1, 2)) + 1)
    turns = np.exp(2j * np.pi * np.arange(len(outputs)) / len(outputs))
    return float(np.angle((shares - shares.min()) ** 3 @ turns) / (2 * np.pi) % 1 * PHASES)


def finder_for(model: str) -> Finder:
    return Finder(finder_path(model))
