"""Weights on disk. Ours are safetensors; the STAVOS authors' are read as tensors only."""

import json
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn

from stavos.errors import InputError
from stavos.networks.compact import Compact, OneLayer
from stavos.networks.mobilenet import torchvision_name
from stavos.networks.paper import Paper, our_name
from stavos.networks.stavos import Stavos

NETWORKS: dict[str, type[Stavos]] = {one.kind: one for one in (Compact, OneLayer, Paper)}


def weights_bytes(network: nn.Module, **metadata: str) -> bytes:
    """The metadata is one sorted entry, so that the same weights are always the same bytes."""
    tensors = {key: value.contiguous() for key, value in network.state_dict().items()}
    return save(tensors, {"stavos": json.dumps(metadata, sort_keys=True)})


def read_weights(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    """The tensors and the metadata."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    try:
        if path.suffix.lower() == ".safetensors":
            with safe_open(path, "pt") as file:
                metadata = json.loads((file.metadata() or {}).get("stavos", "{}"))
            return load_file(path), metadata
        return dict(torch.load(path, "cpu", weights_only=True)), {}
    except Exception as error:  # each loader has its own errors
        raise InputError(f"{path}: is not a file of weights that holds tensors only") from error


def load_into(network: nn.Module, tensors: dict[str, Tensor], path: Path) -> None:
    try:
        network.load_state_dict(tensors)
    except RuntimeError as error:
        raise InputError(f"{path}: its tensors do not fit {type(network).__name__}") from error
    network.eval()


def load_stavos(path: Path) -> Stavos:
    tensors, metadata = read_weights(path)
    if "kind" not in metadata:
        tensors = {our_name(str(key)): value for key, value in tensors.items()}
    kind = metadata.get("kind", Paper.kind)
    if kind not in NETWORKS:
        raise InputError(f"{path}: holds a {kind} network, not a STAVOS one")
    network = NETWORKS[kind]()
    load_into(network, {torchvision_name(key): one for key, one in tensors.items()}, path)
    network.trained_on = tuple(json.loads(metadata.get("trained_on", "[]")))
    return network
