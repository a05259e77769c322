"""What an earlier screen left in a folder, and whether it still holds."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from stavos.errors import InputError
from stavos.experiments.finding import Found
from stavos.results import Summary
from stavos.settings import File, Settings
from stavos.storage.hashes import sha256_of
from stavos.storage.output import RECORDING_FILES, is_intact, write_files
from stavos.storage.results import read_provenance, read_summaries

#: In each recording's folder: what its result was made from, and the files that it has.
_STAMP = ".stavos-input.json"
#: Beside the tables: the hash of the plate's path.
_PLATE = ".stavos-plate"
#: A plate that was moved is known by any of so many of its recordings.
_TRIED = 8


def stamp_of(one: Found, settings: Settings, maker: str) -> str:
    """By size and time, as make and rsync go: reading a plate again would take most of a run."""
    paths = [*one.paths, *filter(None, [one.guide])]
    states = [(path.name, (stat := path.stat()).st_size, stat.st_mtime_ns) for path in paths]
    return hashlib.sha256(
        repr((states, one.source, one.corrections, settings, maker)).encode()
    ).hexdigest()


def keep(folder: Path, files: list[File], stamp: str) -> None:
    saved = json.dumps({"stamp": stamp, "files": [file.name for file in files]}).encode()
    write_files(folder, [*files, File(_STAMP, saved)], RECORDING_FILES)


def kept(folder: Path, stamp: str) -> tuple[Summary, ...] | None:
    with suppress(OSError, ValueError, KeyError):
        saved = json.loads((folder / _STAMP).read_bytes())
        if saved["stamp"] == stamp and is_intact(folder, saved["files"]):
            return read_summaries(lambda name: (folder / name).read_bytes())
    return None


def holds_results(out: Path) -> bool:
    return any(out.glob(f"*/{_STAMP}"))


def claim(out: Path, folder: Path, recordings: Sequence[Found]) -> None:
    """Refuse a folder that holds another plate's results."""
    mark = File(_PLATE, hashlib.sha256(bytes(folder.resolve())).hexdigest().encode())
    if (out / _PLATE).is_file() and (out / _PLATE).read_bytes() == mark.content:
        return
    if holds_results(out):
        earlier = {
            read_provenance(path.parent).get("input_sha256") for path in out.glob(f"*/{_STAMP}")
        }
        likely = sorted(recordings, key=lambda one: not (out / one.place.name / _STAMP).exists())
        if not any(sha256_of(sorted(one.paths)) in earlier for one in likely[:_TRIED]):
            raise InputError(f"--out {out}: holds another plate's results; choose another --out")
    write_files(out, [mark])
