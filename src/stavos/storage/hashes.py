"""Hashes for provenance."""

import hashlib
from collections.abc import Sequence
from pathlib import Path


def sha256_of(paths: Sequence[Path]) -> str:
    """Of one file, as sha256sum gives it; of several, the hash of their hashes in order."""
    digests = []
    for path in paths:
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return combined(digests)


def combined(digests: Sequence[str]) -> str:
    return (
        digests[0] if len(digests) == 1 else hashlib.sha256("".join(digests).encode()).hexdigest()
    )


def fingerprint(paths: Sequence[Path]) -> str:
    """Tells recordings apart without reading them: names, sizes, and parts of the middle file."""
    digest = hashlib.sha256(repr([(path.name, path.stat().st_size) for path in paths]).encode())
    with (middle := paths[len(paths) // 2]).open("rb") as file:
        for eighth in range(8):
            file.seek(middle.stat().st_size * eighth // 8)
            digest.update(file.read(16_384))
    return digest.hexdigest()
