"""Tell the ventricle from the atrium and the bulbus, and propose its outer wall."""

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from stavos.arrays import Array, Floats
from stavos.cycle import FINDER_DIAMETERS, FINDER_PX, PHASES, finder_input, from_phase
from stavos.geometry import VIEWS, Window, compose, cut, from_view, iou, largest_blob, to_view
from stavos.hashes import sha256_of
from stavos.onnx_graph import WEIGHTS, Graph

#: The mean beat covers this many search windows, so that the finder can recentre and zoom in it.
MEAN_BEAT_ZOOM = 2.6
MEAN_BEAT_PX = 224
#: What finding an atrium too is worth, beside the agreement of the views.
_BOTH = 0.2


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


class Finder:
    def __init__(self, path: Path) -> None:
        self._graph = Graph(path)
        self.sha256 = sha256_of([path])

    def __call__(self, mean_beat: Array, placement: Floats) -> Chambers | None:
        """`mean_beat` is PHASES x S x S x 3, cut at `placement`."""
        # The motion may be the atrium's alone, with a weak ventricle beside it. So the search also
        # starts from further out, and prefers the reading that accounts for both chambers.
        middle = (MEAN_BEAT_PX - 1) / 2
        starts = (Window(middle, middle, zoom * MEAN_BEAT_PX / MEAN_BEAT_ZOOM) for zoom in (1, 1.8))
        readings = [one for start in starts if (one := self._settle(mean_beat, start, (2, 4)))]
        if not readings:
            return None
        best = max(
            readings,
            key=lambda one: (
                one.agreement + _BOTH * min(1, 4 * one.atrium.sum() / one.ventricle.sum())
            ),
        )
        last = self._settle(
            mean_beat,
            Window.around(best.ventricle > 0.5, FINDER_DIAMETERS, best.placement),
            (PHASES,),
        )
        return last and replace(last, placement=compose(placement, last.placement))

    def _settle(
        self, mean_beat: Array, window: Window, looks_of: tuple[int, ...]
    ) -> Chambers | None:
        """Each look centres and scales the next, so that magnification and framing drop out."""
        for views in looks_of:
            inner = window.placement(FINDER_PX)
            features = finder_input(np.stack([cut(one, inner, FINDER_PX) for one in mean_beat]))
            looks = self._look(features, views)
            ventricle = looks[:, 0].mean(0)
            ventricle /= min(
                1, 1.2 * ventricle.max() + 1e-6
            )  # an unsure look still has a best guess
            blob = largest_blob(ventricle > 0.5)
            if np.count_nonzero(blob) < 6:
                return None
            window = Window.around(blob, FINDER_DIAMETERS, inner)
        near = cv2.dilate(blob.astype(np.uint8), np.ones((5, 5), np.uint8))
        return Chambers(
            placement=inner,
            ventricle=ventricle * near,
            ventricle_by_phase=looks[:, 1] * near,
            atrium=looks[:, 2].mean(0),
            fullest_phase=_fullest_phase(looks * near),
            agreement=float(np.mean([iou(look > 0.5, blob) for look in looks[:, 0]])),
        )

    def _look(self, features: Array, views: int) -> Array:
        """Each view starts at another phase and is turned or mirrored another way."""
        looks = []
        for step in range(views):
            view = 3 * step % VIEWS  # so that four views already hold every turn, and mirrors
            seen = to_view(from_phase(features, step * PHASES // views), view, (1, 2))
            (logits,) = self._graph(np.ascontiguousarray(seen[None]))
            looks.append(from_view(logits[0], view, (1, 2)))
        return np.asarray(0.5 + 0.5 * np.tanh(np.stack(looks) / 2))


def _fullest_phase(looks: Array) -> float:
    """Each view's ventricle is measured against its own full one, so that its bias drops out."""
    shares = looks[:, 1].sum((1, 2)) / (looks[:, 0].sum((1, 2)) + 1)
    turns = np.exp(2j * np.pi * np.arange(len(looks)) / len(looks))
    return float(np.angle((shares - shares.min()) ** 3 @ turns) / (2 * np.pi) % 1 * PHASES)


def finder_for(model: str) -> Finder:
    """A model's folder may bring a finder of its own."""
    own = Path(model, "finder.onnx")
    return Finder(own if model != "compact" and own.is_file() else WEIGHTS / "finder.onnx")
