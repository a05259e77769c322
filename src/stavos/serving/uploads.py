"""How a recording travels: as chunks of its own files, or as URIs under allowed roots."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import IO
from urllib.parse import unquote, urlsplit

from stavos.errors import DeniedError, InputError
from stavos.v1.recording_pb2 import Chunk

CHUNK_BYTES = 1 << 20
MAX_UPLOAD_BYTES = 40_000_000_000
MAX_UPLOAD_FILES = 40_000


def chunks_of(name: str, file: IO[bytes]) -> Iterator[Chunk]:
    """At least one, so that an empty file arrives too."""
    yield Chunk(file_name=name, data=file.read(CHUNK_BYTES))
    while data := file.read(CHUNK_BYTES):
        yield Chunk(file_name=name, data=data)


def check_name(name: str) -> str:
    if name in ("", ".", "..") or len(name.encode()) > 255 or set(name) & set("/\\\0"):
        raise InputError(f"{name[:80]!r} is not a plain file name")
    return name


def received_files(chunks: Iterable[Chunk]) -> Iterator[tuple[str, Iterator[bytes]]]:
    """Each file's name and pieces, within the limits of an upload."""
    names, size = set(), 0

    def pieces(group: Iterable[Chunk]) -> Iterator[bytes]:
        nonlocal size
        for chunk in group:
            size += len(data := chunk.data)
            if size > MAX_UPLOAD_BYTES:
                raise InputError(f"the upload is past the limit of {MAX_UPLOAD_BYTES:,} bytes")
            yield data

    for name, group in groupby(chunks, lambda chunk: chunk.file_name):
        if check_name(name) in names:
            raise InputError(f"{name}: was sent twice, or its chunks were not sent in a row")
        names.add(name)
        if len(names) > MAX_UPLOAD_FILES:
            raise InputError(f"the upload is past the limit of {MAX_UPLOAD_FILES:,} files")
        yield name, pieces(group)
    if not names:
        raise InputError("no recording was sent: stream chunks or give a URI")


def is_allowed(path: Path, roots: Sequence[Path] | None) -> bool:
    """`roots` are resolved; None allows everything, for a user's own process."""
    return roots is None or any(Path(os.path.realpath(path)).is_relative_to(root) for root in roots)


def resolve_uri(uri: str, roots: Sequence[Path] | None) -> Path:
    parts = urlsplit(uri)
    if parts.scheme != "file" or parts.netloc not in ("", "localhost") or "\0" in unquote(uri):
        raise InputError("a URI must be file:///PATH")
    if os.name == "nt":
        from urllib.request import url2pathname

        path = Path(url2pathname(parts.path))
    else:
        path = Path(unquote(parts.path, errors="surrogateescape"))
    if not is_allowed(path, roots) or (roots is not None and ".." in path.parts):
        raise DeniedError(f"{path.name}: is not under a root that the operator allowed")
    if not path.exists():
        raise InputError(f"{path.name}: no such file or folder")
    return path


def resolve_source(uris: Sequence[str], roots: Sequence[Path] | None) -> list[Path]:
    """The recording's files: one video or stack, or its frames."""
    from stavos.recordings.parts import parts_of

    if len(uris) > MAX_UPLOAD_FILES:
        raise InputError(f"the source is past the limit of {MAX_UPLOAD_FILES:,} files")
    paths = [resolve_uri(uri, roots) for uri in uris]
    paths = parts_of(paths[0]) if len(paths) == 1 else paths
    for path in paths:
        if not is_allowed(path, roots) or not path.is_file():
            raise DeniedError(f"{path.name}: is not a file under a root that the operator allowed")
    return paths


def telling_name(path: Path) -> str:
    """A recording's name in a screen: with its folder's, if that names the well or a plate."""
    from stavos.experiments.walking import wells_in
    from stavos.recordings.names import readable

    folder = path.absolute().parent.name
    tells = "plate" in folder.lower() or (wells_in(folder) and not wells_in(path.name))
    return readable(f"{folder}/{path.name}" if tells else path.name)
