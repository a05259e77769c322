"""A STAVOS network as three modules on flat tensors, which every runtime calls alike."""

import torch
from torch import Tensor, nn

from stavos.networks.matching import Templates
from stavos.networks.stavos import Stavos, Tensors


class _Graph(nn.Module):
    def __init__(self, network: Stavos) -> None:
        super().__init__()
        self.network = network


class _Encode(_Graph):
    def forward(self, frames: Tensor) -> Tensors:
        return self.network.encode(frames)


class _Start(_Graph):
    def forward(self, *inputs: Tensor) -> Tensors:
        """The guide's features and distance, to the state."""
        return tuple(self.network.start(inputs[:-1], inputs[-1]))


class _Step(_Graph):
    def forward(self, *inputs: Tensor) -> Tensors:
        """From features, the guide's features and distance, and state: mask, confidence, state."""
        *both, distance = inputs[: -len(Templates._fields)]
        features, guide = tuple(both[: len(both) // 2]), tuple(both[len(both) // 2 :])
        past = Templates(*inputs[-len(Templates._fields) :])
        prediction, state = self.network.step(features, guide, distance, past)
        mask = (255 * prediction.logits[:, 0].float().sigmoid() + 0.5).to(torch.uint8)
        return mask, prediction.confidence.float(), *state


def graphs(network: Stavos) -> dict[str, nn.Module]:
    kinds = {"encode": _Encode, "start": _Start, "step": _Step}
    return {name: kind(network).eval() for name, kind in kinds.items()}
