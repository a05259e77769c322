"""A network in PyTorch: on CUDA, or on the CPU where it has no ONNX form."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from stavos.arrays import Array, Floats
from stavos.errors import InputError
from stavos.heart.passes import Tensors
from stavos.imaging.same_phase import Mixing
from stavos.networks.checkpoints import load_stavos
from stavos.networks.graphs import graphs
from stavos.networks.replay import Replayed
from stavos.storage.hashes import sha256_of

#: Crop pixels encoded at a time: enough to fill a large GPU, or to stay in a CPU's cache.
_BATCH_PIXELS = {"cuda": 512 * 96 * 96, "cpu": 16 * 96 * 96}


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
        self._replays, self._replaying = dict[tuple[str, int], Replayed](), threading.Lock()
        self.averages_same_phase, self.sees_context = (
            network.averages_same_phase,
            network.sees_context,
        )
        self.takes_any_size, self.trained_on = network.takes_any_size, network.trained_on
        self.sha256 = sha256_of([weights])
        self.batch_frames = max(2, _BATCH_PIXELS[device] // self.crop_px**2)

    @contextmanager
    def working(self) -> Iterator[None]:
        try:
            yield
        except torch.OutOfMemoryError:
            torch.cuda.empty_cache()
            raise MemoryError from None

    def upload(self, array: Array) -> Tensor:
        tensor = torch.from_numpy(array.copy())  # it may be read-only, or run backwards
        return tensor.pin_memory().to(self._device, non_blocking=True) if self._cuda else tensor

    def download(self, tensor: Tensor) -> Array:
        return tensor.cpu().numpy()

    def join(self, tensors: Tensors, axis: int = 0) -> Tensor:
        return torch.cat(list(tensors), axis)

    def mix(self, mixings: Iterable[Mixing], images: Tensor) -> Tensor:
        parts = (
            torch.tensordot(self.upload(weights), images[self.upload(sources)].float(), 1)
            for weights, sources in mixings
        )
        return torch.cat([one.clamp_(0, 255).round_().byte() for one in parts])

    def warp(self, images: Tensor, placements: Floats) -> Tensor:
        planes = images.reshape(*images.shape[:3], -1).permute(0, 3, 1, 2).float()
        # The grid runs from -1 at the first pixel's centre to 1 at the last one's.
        linear, half = placements[..., :2], (images.shape[1] - 1) / 2
        shifts = linear.sum(2) + placements[..., 2] / half - 1
        matrices = self.upload(np.dstack([linear, shifts]).astype(np.float32))
        grid = functional.affine_grid(matrices, list(planes.shape), align_corners=True)
        warped = functional.grid_sample(planes, grid, padding_mode="border", align_corners=True)
        warped = warped.permute(0, 2, 3, 1).reshape(images.shape)
        return warped if images.is_floating_point() else warped.round().byte()

    def _run(self, name: str, *inputs: Tensor) -> Tensors:
        precision = torch.autocast(
            self._device.type, torch.bfloat16, enabled=self._bf16, cache_enabled=False
        )
        with torch.no_grad(), precision:
            if not self._cuda or self.takes_any_size:
                outputs: Tensors = self._graphs[name](*inputs)
                return outputs
            # Each size of batch is slow the first time, so there are only three.
            rows = len(inputs[0])
            size = next(one for part in (16, 4, 1) if (one := self.batch_frames // part) >= rows)
            with self._replaying:
                if (name, size) not in self._replays:
                    padded = [one[torch.arange(size, device=one.device) % rows] for one in inputs]
                    self._replays[name, size] = Replayed(self._graphs[name], padded)
                return [one[:rows].clone() for one in self._replays[name, size](*inputs)]

    def encode(self, frames: Tensor) -> Tensors:
        return self._run("encode", frames)

    def start(self, *inputs: Tensor) -> Tensors:
        return self._run("start", *inputs)

    def step(self, *inputs: Tensor) -> Tensors:
        return self._run("step", *inputs)
