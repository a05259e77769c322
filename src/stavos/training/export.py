"""Networks as the files that ONNX Runtime runs."""

import hashlib
import json
import logging
import warnings
from typing import Any

import torch
from torch import Tensor, nn

from stavos.heart.chambers.mean_beat import FINDER_CHANNELS, FINDER_PX
from stavos.networks.checkpoints import weights_bytes
from stavos.networks.graphs import graphs
from stavos.networks.paths import FINDER_FILES
from stavos.networks.stavos import Stavos
from stavos.settings import File


def to_onnx(module: nn.Module, inputs: tuple[Tensor, ...], **metadata: str) -> bytes:
    """With a free batch size, and inputs named as `stavos.networks.onnx_graph` expects."""
    import onnx

    batch = {0: torch.export.Dim.DYNAMIC}
    shapes = torch.export.ShapesCollection()  # type: ignore[no-untyped-call]
    inputs = tuple(tensor.clone().contiguous() for tensor in inputs)
    for tensor in inputs:
        shapes[tensor] = batch
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module.eval(),
            inputs,
            input_names=[f"in{place}" for place in range(len(inputs))],
            dynamic_shapes=shapes.dynamic_shapes(module, inputs),  # type: ignore[no-untyped-call]
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    graph: Any = model.graph
    # The exporter notes source paths and stack traces, which have no place in shipped files.
    for part in (
        graph,
        *graph.node,
        *graph.input,
        *graph.output,
        *graph.value_info,
        *graph.initializer,
    ):
        del part.metadata_props[:]
    onnx.helper.set_model_props(model, metadata)
    return bytes(model.SerializeToString())


def model_files(network: Stavos) -> list[File]:
    """A model's folder: the weights for PyTorch, and the three graphs."""
    weights = weights_bytes(network, kind=network.kind, trained_on=json.dumps(network.trained_on))
    modules, size = graphs(network), network.crop_px
    channels = (3 if network.in_colour else 1) + 2 * network.sees_context
    frames = torch.zeros((3, size, size, channels), dtype=torch.uint8)
    with torch.no_grad():
        features = network.encode(frames)
        fixed = (*features, torch.ones(3, 1, size, size))
        state = modules["start"](*fixed)
    examples = {"encode": (frames,), "start": fixed, "step": (*features, *fixed, *state)}
    metadata = {
        "crop_px": str(size),
        "in_colour": str(network.in_colour),
        "averages_twins": str(network.averages_same_phase),
        "sees_context": str(network.sees_context),
        "trained_on": json.dumps(network.trained_on),
        "weights_sha256": hashlib.sha256(weights).hexdigest(),
    }
    return [File("model.safetensors", weights)] + [
        File(f"{name}.onnx", to_onnx(modules[name], inputs, **metadata))
        for name, inputs in examples.items()
    ]


def finder_files(network: nn.Module) -> list[File]:
    example = torch.zeros(2, FINDER_CHANNELS, FINDER_PX, FINDER_PX)
    contents = weights_bytes(network, kind="finder"), to_onnx(network, (example,))
    return [File(*file) for file in zip(FINDER_FILES, contents, strict=True)]
