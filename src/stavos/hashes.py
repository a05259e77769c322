"""Hashes for provenance."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from stavos.errors import InputError


def sha256_of(paths: Sequence[Path]) -> str:
    """Of one file, as sha256sum gives it; of several, the hash of their hashes in order."""
    digests = []
    for path in paths:
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return (
        digests[0] if len(digests) == 1 else hashlib.sha256("".join(digests).encode()).hexdigest()
    )


def model_identity(name: str) -> str:
    """A hash of every file behind a `--model`, with the shipped ones that it falls back on."""
    from stavos.onnx_graph import WEIGHTS

    path = WEIGHTS if name == "compact" else Path(name)
    if not path.exists():
        raise InputError(f"model {name}: give `compact`, a model's folder or a weights file")
    own = [path] if path.is_file() else [*path.glob("*.onnx"), *path.glob("*.safetensors")]
    return sha256_of([WEIGHTS / "finder.onnx", *sorted(own)])
