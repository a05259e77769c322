"""Choose a model and the runtime for it."""

import json
from contextlib import nullcontext
from pathlib import Path

import numpy as np

from stavos.arrays import Array, Floats
from stavos.errors import InputError
from stavos.heart.passes import Model, Tensors
from stavos.imaging.geometry import resample
from stavos.imaging.same_phase import mix
from stavos.networks.onnx_graph import Graph
from stavos.networks.paths import model_path, weights_in
from stavos.runtime.extras import require_extra
from stavos.storage.hashes import sha256_of


class OnnxModel:
    """A folder that `stavos export` wrote, on the CPU."""

    batch_frames = 4
    single_threaded = True
    takes_any_size = False
    working, mix = staticmethod(nullcontext), staticmethod(mix)

    def __init__(self, folder: Path) -> None:
        self._encode, self._start, self._step = (
            Graph(folder / f"{name}.onnx") for name in ("encode", "start", "step")
        )
        self.crop_px = int(self._encode.metadata["crop_px"])
        self.in_colour = self._encode.metadata["in_colour"] == "True"
        self.averages_same_phase = self._encode.metadata["averages_twins"] == "True"
        self.sees_context = self._encode.metadata.get("sees_context") == "True"
        self.trained_on = tuple(json.loads(self._encode.metadata.get("trained_on", "[]")))
        self.sha256 = self._encode.metadata["weights_sha256"]

    def upload(self, array: Array) -> Array:
        return array

    def download(self, tensor: Array) -> Array:
        return tensor

    def join(self, tensors: Tensors, axis: int = 0) -> Array:
        return np.concatenate(tensors, axis)

    def warp(self, images: Array, placements: Floats) -> Array:
        pairs = zip(images, placements, strict=True)
        return np.stack([resample(*pair, self.crop_px) for pair in pairs]).reshape(images.shape)

    def encode(self, frames: Array) -> Tensors:
        return self._encode(frames)

    def start(self, *inputs: Array) -> Tensors:
        return self._start(*inputs)

    def step(self, *inputs: Array) -> Tensors:
        return self._step(*inputs)


def load_model(name: str = "compact", device: str = "cpu") -> Model:
    """`name` is `compact`, a folder from `stavos train` or `stavos export`, or a weights file."""
    path = model_path(name)
    weights = weights_in(path)
    if device == "cpu" and (path / "step.onnx").is_file():
        model = OnnxModel(path)
        if weights.is_file() and sha256_of([weights]) != model.sha256:
            raise InputError(f"model {name}: its ONNX files are stale; run `stavos export` again")
        return model
    require_extra("torch", f"model {name} on {device}")
    from stavos.networks.torch_model import TorchModel

    return TorchModel(weights, device)
