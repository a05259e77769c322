"""CUDA graphs. These networks are hundreds of small kernels, slower to launch than to run."""

import threading
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

_RECORDING = threading.Lock()


class Replayed:
    """A function that is recorded on the GPU with these inputs, and replayed with others.

    Calls may bring fewer rows. Each call overwrites the outputs of the one before.
    """

    def __init__(self, function: Callable[..., Sequence[Tensor]], inputs: Sequence[Tensor]) -> None:
        self._slots, self._graph = [one.clone() for one in inputs], torch.cuda.CUDAGraph()
        stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):  # the libraries set themselves up, which cannot be recorded
            function(*self._slots)
        with _RECORDING, torch.cuda.graph(self._graph, None, stream, "thread_local"):
            self._outputs = function(*self._slots)

    def __call__(self, *inputs: Tensor) -> Sequence[Tensor]:
        for slot, one in zip(self._slots, inputs, strict=True):
            slot[: len(one)].copy_(one)
        self._graph.replay()
        return self._outputs
