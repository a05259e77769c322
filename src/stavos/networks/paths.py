"""The files behind a `--model`: `compact`, a model's folder or a weights file."""

from pathlib import Path

from stavos.errors import InputError
from stavos.storage.hashes import sha256_of

WEIGHTS = Path(__file__).parents[1] / "weights"
FINDER_FILES = "finder.safetensors", "finder.onnx"


def model_path(name: str) -> Path:
    path = WEIGHTS if name == "compact" else Path(name)
    if not (path.is_file() or weights_in(path).is_file() or (path / "step.onnx").is_file()):
        raise InputError(f"model {name}: give `compact`, a model's folder or a weights file")
    return path


def weights_in(path: Path) -> Path:
    return path / "model.safetensors" if path.is_dir() else path


def finder_folder(name: str) -> Path:
    """A model's folder may bring a finder of its own. One of format 1 has only its segmenter."""
    own = name != "compact" and all(Path(name, file).is_file() for file in FINDER_FILES)
    return Path(name) if own else WEIGHTS


def finder_path(name: str) -> Path:
    return finder_folder(name) / FINDER_FILES[1]


def model_identity(name: str) -> str:
    """A hash of every file that the model's results depend on."""
    path = model_path(name)
    own = [path] if path.is_file() else [*path.glob("*.onnx"), *path.glob("*.safetensors")]
    return sha256_of([finder_path(name), *sorted(own)])
