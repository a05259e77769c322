"""Tell the ventricle from the atrium and the bulbus, and propose its outer wall."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from stavos.arrays import Array, Floats
from stavos.cycle import FINDER_DIAMETERS, FINDER_PX, PHASES, finder_input, from_phase
from stavos.geometry import Window, compose, cut, iou, largest_blob
from stavos.hashes import sha256_of
from stavos.onnx_graph import WEIGHTS, Graph

#: The mean beat covers this many search windows, so that the finder can recentre and zoom in it.
MEAN_BEAT_ZOOM = 1.7
MEAN_BEAT_PX = 160


@dataclass(frozen=True)
class Chambers:
    """Probabilities, S x S, over a window whose placement in the reference frame is given."""

    placement: Floats
    ventricle: Array
    #: PHASES x S x S.
    ventricle_by_phase: Array
    atrium: Array
    #: How well the finder's views of the heart agree on the ventricle: their mean IoU with it.
    agreement: float


class Finder:
    def __init__(self, path: Path) -> None:
        self._graph = Graph(path)
        self.sha256 = sha256_of([path])

    def __call__(self, mean_beat: Array, placement: Floats) -> Chambers | None:
        """`mean_beat` is PHASES x S x S x 3, cut at `placement`."""
        middle = (MEAN_BEAT_PX - 1) / 2
        window = Window(middle, middle, MEAN_BEAT_PX / MEAN_BEAT_ZOOM)
        # Each look centres and scales the next, so that magnification and framing drop out.
        for views in (4, 4, PHASES):
            inner = window.placement(FINDER_PX)
            features = finder_input(np.stack([cut(one, inner, FINDER_PX) for one in mean_beat]))
            looks = self._look(features, views)
            blob = largest_blob(looks[:, 0].mean(0) > min(0.5, 0.6 * looks[:, 0].mean(0).max()))
            if np.count_nonzero(blob) < 6:
                return None
            window = Window.around(blob, FINDER_DIAMETERS, inner)
        near = cv2.dilate(blob.astype(np.uint8), np.ones((5, 5), np.uint8))
        return Chambers(
            placement=compose(placement, inner),
            ventricle=looks[:, 0].mean(0)
            * near
            * (0.5 / min(0.5, 0.6 * looks[:, 0].mean(0).max())),
            ventricle_by_phase=looks[:, 1] * near,
            atrium=looks[:, 2].mean(0),
            agreement=float(np.mean([iou(look > 0.5, blob) for look in looks[:, 0]])),
        )

    def _look(self, features: Array, views: int) -> Array:
        """Each view starts at another phase and is turned or mirrored another way."""
        looks = []
        for view in range(views):
            turned = np.rot90(from_phase(features, view * PHASES // views), view, (1, 2))
            mirror = -1 if view >= views // 2 else 1
            (logits,) = self._graph(np.ascontiguousarray(turned[None, ..., ::mirror]))
            looks.append(np.rot90(logits[0, ..., ::mirror], -view, (1, 2)))
        return np.asarray(0.5 + 0.5 * np.tanh(np.stack(looks) / 2))


def finder_for(model: str) -> Finder:
    """A model's folder may bring a finder of its own."""
    own = Path(model, "finder.onnx")
    return Finder(own if model != "compact" and own.is_file() else WEIGHTS / "finder.onnx")
