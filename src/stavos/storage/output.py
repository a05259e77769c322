"""Write results into a folder: whole or not at all, and never over a file that is not ours."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePath

from stavos.errors import InputError, OverloadedError
from stavos.settings import File
from stavos.storage.hashes import sha256_of

#: Names the files that we wrote, each with the hashes that it may have.
_MANIFEST = ".stavos.json"
_STAGING = ".stavos-partial"
RECORDING_FILES = (
    *("frames.csv", "beats.csv", "events.csv", "masks.tif", "report.html"),
    *("overlay.gif", "trace.gif", "heart3d.gif", "summary.json"),
)
SCREEN_FILES = ("wells.csv", "groups.csv", "dose_response.csv", "report.html")


def _manifest(folder: Path) -> dict[str, list[str]]:
    try:
        return dict(json.loads((folder / _MANIFEST).read_bytes()))
    except (OSError, ValueError):
        return {}


def _is_ours(path: Path, manifest: dict[str, list[str]]) -> bool:
    return (
        path.is_file()
        and not path.is_symlink()
        and sha256_of([path]) in manifest.get(path.name, ())
    )


def check_writable(folder: Path, names: Iterable[str]) -> None:
    """Refuse before the work is done."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"--out {folder}: is not a folder that can be written")
    manifest = _manifest(folder)
    for name in names:
        if os.path.lexists(folder / name) and not _is_ours(folder / name, manifest):
            raise InputError(
                f"{folder / name}: exists, and stavos did not write it or it was edited since; "
                "move it or choose another --out"
            )


def is_intact(folder: Path, names: Iterable[str]) -> bool:
    manifest = _manifest(folder)
    return all(_is_ours(folder / name, manifest) for name in names)


def write_files(folder: Path, files: Sequence[File], replacing: Iterable[str] = ()) -> None:
    """The last file appears last, so it marks a whole result.

    Our own files named in `replacing` are removed: they would belong to an earlier result.
    """
    for file in files:
        if PurePath(file.name).name != file.name or file.name in ("", ".."):
            raise InputError(f"{file.name!r} is not a file's name")
    check_writable(folder, (file.name for file in files))
    manifest, staging, created = _manifest(folder), folder / _STAGING, not folder.exists()
    stale = [name for name in (files[-1].name, *replacing) if _is_ours(folder / name, manifest)]
    try:
        staging.mkdir(parents=True, exist_ok=True)
        for file in files:
            (staging / file.name).write_bytes(file.content)
            # Old and new, so that a crash between here and the last move leaves every file ours.
            old = [sha256_of([folder / file.name])] if (folder / file.name).exists() else []
            manifest[file.name] = [*old, hashlib.sha256(file.content).hexdigest()]
        (staging / _MANIFEST).write_text(json.dumps(manifest))
        (staging / _MANIFEST).replace(folder / _MANIFEST)
        for name in stale:
            (folder / name).unlink(missing_ok=True)
        for file in files:
            (staging / file.name).replace(folder / file.name)
        created = False
    except OSError as error:
        raise OverloadedError(f"{folder}: cannot be written: {error.strerror}") from error
    finally:
        shutil.rmtree(folder if created else staging, ignore_errors=True)


def remove_files(folder: Path, names: Iterable[str]) -> None:
    """Those of them that are ours."""
    manifest = _manifest(folder)
    for name in names:
        if _is_ours(folder / name, manifest):
            (folder / name).unlink()
