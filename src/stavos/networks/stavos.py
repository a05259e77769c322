"""What the compact network and the paper's have in common: how a mask is propagated."""

from typing import ClassVar, NamedTuple

from torch import Tensor, nn

from stavos.networks.densenet import DenseNet
from stavos.networks.matching import Matcher, Templates, cell_weights
from stavos.networks.mobilenet import MobileNet

Tensors = tuple[Tensor, ...]


class Prediction(NamedTuple):
    #: B x 1 x H x W: the log odds of the ventricle.
    logits: Tensor
    #: B: the expected IoU with the true outline.
    confidence: Tensor
    #: Steps from each cell to the same tissue in the guide, coarsest first, for the training loss.
    flows: Tensors = ()


class Stavos(nn.Module):
    """`encode` frames in any order; `start` from the guide; then `step` from frame to frame.

    Features and state are flat tuples of tensors, batch first, so that each of the three methods
    exports to ONNX as it is.
    """

    kind: ClassVar[str]
    crop_px: ClassVar[int]
    in_colour: ClassVar[bool]
    averages_same_phase: ClassVar[bool] = False
    #: See `stavos.heart.passes.Model`.
    sees_context: ClassVar[bool] = False
    #: The factor on the logits of the mask that updates the templates.
    sharpening: ClassVar[float]
    takes_any_size: ClassVar[bool] = False
    #: The names of the sequences that these weights have seen.
    trained_on: tuple[str, ...] = ()
    encoder: MobileNet | DenseNet
    matcher: Matcher

    def encode(self, frames: Tensor) -> Tensors:
        """uint8 B x H x W x C, to the key, then the stride-16 tap, then other features."""
        raise NotImplementedError

    def decode(
        self, features: Tensors, guide: Tensors, distance: Tensor, scores: Tensor, previous: Tensor
    ) -> Prediction:
        raise NotImplementedError

    def start(self, guide: Tensors, distance: Tensor) -> Templates:
        """`distance` is B x 1 x H x W: pixels from the guide's outline, positive inside."""
        return self.matcher.start(guide[0], self._guide_weights(distance))

    @staticmethod
    def _guide_weights(distance: Tensor) -> Tensor:
        return cell_weights((distance + 0.5).clamp(0, 1))

    def step(
        self, features: Tensors, guide: Tensors, distance: Tensor, past: Templates
    ) -> tuple[Prediction, Templates]:
        key, grid = features[0], (features[1].shape[2], features[1].shape[3])
        scores = self.matcher(key, guide[0], self._guide_weights(distance), past, grid)
        previous = past.weights.reshape(-1, 2, *grid)
        prediction = self.decode(features, guide, distance, scores, previous)
        sharpened = (self.sharpening * prediction.logits.detach().float()).sigmoid()
        return prediction, self.matcher.update(past, key, cell_weights(sharpened))
