"""The list of data from which the networks are rebuilt."""

import tomllib
from dataclasses import dataclass, replace
from pathlib import Path

from stavos.errors import InputError
from stavos.settings import File
from stavos.training.labelled import Annotated, read_annotated

#: Model-labelled: the ventricle in two videos that have no other outline, and each medaka's atrium.
OUR_OUTLINES = Path(__file__).parent / "outlines"


@dataclass(frozen=True)
class Entry:
    path: Path
    first_stage: bool = False
    bright: bool = False

    def read(self) -> Annotated:
        return replace(read_annotated(self.path, [OUR_OUTLINES]), bright=self.bright)


@dataclass(frozen=True)
class Manifest:
    recordings: list[Entry]
    shapes: Path | None


def read_manifest(data: Path) -> Manifest:
    own = data / "manifest.toml"
    file = File.read(own if own.is_file() else Path(__file__).with_name(own.name))
    try:
        listed = tomllib.loads(file.content.decode())
        entries = [Entry(**one | {"path": data / one["path"]}) for one in listed["recordings"]]
        shapes = data / listed["shapes"] if "shapes" in listed else None
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{file.name}: needs `recordings`, each with a `path`: {error}") from error
    for path in [one.path for one in entries] + [shapes] * bool(shapes):
        if path and not path.is_file():
            raise InputError(f"{path}: is in the manifest, and is missing")
    return Manifest(entries, shapes)
