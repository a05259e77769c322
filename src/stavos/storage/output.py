"""Write results into a folder: whole or not at all, and never over a file that is not ours."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from stavos.errors import InputError, OverloadedError
from stavos.settings import File
from stavos.storage.hashes import sha256_of

#: Names the files that we wrote, each with the hashes that it may have.
_MANIFEST = ".stavos.json"
_STAGING, _LOCK = ".stavos-partial", ".stavos.lock"
#: A file's name, perhaps in a further heart's folder or in one of a screen's.
_NAME = re.compile(r"((?:heart_\d+|figures|prism)/)?(?!\.\.?$)([^/\\\0]+)")
RECORDING_FILES = (
    *("hearts.csv", "frames.csv", "beats.csv", "events.csv", "masks.tif", "report.html"),
    *("atrium_masks.tif", "mmode.png", "overlay.gif", "trace.gif", "heart3d.gif", "summary.json"),
)
SCREEN_FILES = (
    *("wells.csv", "groups.csv", "dose_response.csv", "beats.csv", "methods.md"),
    *("experiment.json", "report.html"),
)
SCREEN_FOLDERS = ("figures", "prism")


def _manifest(folder: Path) -> dict[str, list[str]]:
    try:
        listed = dict(json.loads((folder / _MANIFEST).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}
    return {name: hashes for name, hashes in listed.items() if _NAME.fullmatch(name)}


def written_in(folder: Path) -> set[Path]:
    """The files that we wrote there, whether or not they were edited since."""
    return {folder / name for name in _manifest(folder)}


def _is_ours(folder: Path, name: str, manifest: dict[str, list[str]]) -> bool:
    path = folder / name
    return path.is_file() and not path.is_symlink() and sha256_of([path]) in manifest.get(name, ())


def _of_every_heart(names: Iterable[str], manifest: dict[str, list[str]]) -> list[str]:
    wanted = set(names)
    return [
        name
        for name in manifest
        if wanted & {name, name.rpartition("/")[2], name.partition("/")[0]}
    ]


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """One writer at a time, over all processes. A killed one's lock is freed."""
    with FileLock(folder / _LOCK):
        yield


def check_writable(folder: Path, names: Iterable[str]) -> None:
    """Refuse before the work is done."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"--out {folder}: is not a folder that can be written")
    if _manifest(folder):
        with _locked(folder):
            _check_ours(folder, names)
    else:
        _check_ours(folder, names)


def _check_ours(folder: Path, names: Iterable[str]) -> None:
    present = [name for name in names if os.path.lexists(folder / name)]
    manifest = _manifest(folder)
    for name in present:
        if not _is_ours(folder, name, manifest):
            raise InputError(
                f"{folder / name}: exists, and stavos did not write it or it was edited since; "
                "move it or choose another --out"
            )


def is_intact(folder: Path, names: Iterable[str]) -> bool:
    manifest = _manifest(folder)
    return all(_is_ours(folder, name, manifest) for name in names)


def write_files(folder: Path, files: Sequence[File], replacing: Iterable[str] = ()) -> None:
    """The last file appears last, so it marks a whole result.

    Our own files named in `replacing` are removed: they would belong to an earlier result.
    """
    for file in files:
        if not _NAME.fullmatch(file.name):
            raise InputError(f"{file.name!r} is not a file's name")
    check_writable(folder, (file.name for file in files))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with _locked(folder):
            try:
                _replace(folder, files, replacing)
            finally:
                shutil.rmtree(folder / _STAGING, ignore_errors=True)
    except OSError as error:
        raise OverloadedError(f"{folder}: cannot be written: {error.strerror}") from error


def _replace(folder: Path, files: Sequence[File], replacing: Iterable[str]) -> None:
    _check_ours(folder, (file.name for file in files))
    manifest, staging = _manifest(folder), folder / _STAGING
    stale = _of_every_heart(replacing, manifest)
    stale = [name for name in (files[-1].name, *stale) if _is_ours(folder, name, manifest)]
    for file in files:
        (staging / file.name).parent.mkdir(parents=True, exist_ok=True)
        (staging / file.name).write_bytes(file.content)
        # Old and new, so that a crash between here and the last move leaves every file ours.
        old = [sha256_of([folder / file.name])] if (folder / file.name).exists() else []
        manifest[file.name] = [*old, hashlib.sha256(file.content).hexdigest()]
    (staging / _MANIFEST).write_text(json.dumps(manifest))
    (staging / _MANIFEST).replace(folder / _MANIFEST)
    _remove(folder, stale)
    for file in files:
        (folder / file.name).parent.mkdir(exist_ok=True)
        (staging / file.name).replace(folder / file.name)


def _remove(folder: Path, names: Iterable[str]) -> None:
    for name in names:
        (folder / name).unlink(missing_ok=True)
        if "/" in name:
            with suppress(OSError):  # unless it holds more
                (folder / name).parent.rmdir()


def remove_files(folder: Path, names: Iterable[str]) -> None:
    """Those of them that are ours."""
    if _manifest(folder):
        with _locked(folder):
            manifest = _manifest(folder)
            _remove(
                folder,
                [
                    one
                    for one in _of_every_heart(names, manifest)
                    if _is_ours(folder, one, manifest)
                ],
            )
