"""A network in PyTorch: on CUDA, or on the CPU where it has no ONNX form."""

from pathlib import Path

import torch
from torch import Tensor, nn

from stavos.arrays import Array
from stavos.errors import InputError
from stavos.heart.tracking import Tensors
from stavos.networks.checkpoints import load_stavos
from stavos.networks.graphs import graphs
from stavos.storage.hashes import sha256_of

#: Crop pixels encoded at a time: enough to fill a large GPU, or to stay in a CPU's cache.
_BATCH_PIXELS = {"cuda": 2048 * 96 * 96, "cpu": 16 * 96 * 96}


class TorchModel:
    single_threaded = False

    def __init__(self, weights: Path, device: str, bf16: bool | None = None) -> None:
        """bf16 is the default on CUDA."""
        self._bf16 = device == "cuda" if bf16 is None else bf16
        self._cuda = device == "cuda"
        if self._cuda and not torch.cuda.is_available():
            raise InputError("--device cuda: PyTorch finds no CUDA device")
        self._device = torch.device(device)
        network = load_stavos(weights)
        network.to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._graphs = graphs(network)
        self.crop_px, self.in_colour = network.crop_px, network.in_colour
        self.averages_same_phase = network.averages_same_phase
        self.takes_any_size, self.trained_on = network.takes_any_size, network.trained_on
        self.sha256 = sha256_of([weights])
        self.batch_frames = max(2, _BATCH_PIXELS[device] // self.crop_px**2)

    def upload(self, array: Array) -> Tensor:
        tensor = torch.from_numpy(array)
        return tensor.pin_memory().to(self._device, non_blocking=True) if self._cuda else tensor

    def download(self, tensors: Tensors) -> Array:
        return torch.cat(list(tensors)).cpu().numpy()

    def _run(self, graph: nn.Module, *inputs: Tensor) -> Tensors:
        precision = torch.autocast(self._device.type, torch.bfloat16, enabled=self._bf16)
        try:
            with torch.inference_mode(), precision:
                outputs: Tensors = graph(*inputs)
        except torch.OutOfMemoryError:
            torch.cuda.empty_cache()
            raise MemoryError from None
        return outputs

    def encode(self, frames: Tensor) -> Tensors:
        return self._run(self._graphs["encode"], frames)

    def start(self, *inputs: Tensor) -> Tensors:
        return self._run(self._graphs["start"], *inputs)

    def step(self, *inputs: Tensor) -> Tensors:
        return self._run(self._graphs["step"], *inputs)
