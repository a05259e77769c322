"""Where a result's recordings are, so that a reviewer can play and correct them."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from stavos.settings import File, Settings
from stavos.storage.decisions import by_source, corrections, read_log, standings
from stavos.storage.hashes import sha256_of
from stavos.storage.output import write_files

_NAME = ".stavos-origin.json"


@dataclass(frozen=True)
class Origin:
    #: A screen's folder, or one recording.
    path: Path
    model: str
    #: Without the guide, which is at `guide` or beside each recording.
    settings: Settings
    guide: Path | None = None


def save_origin(out: Path, origin: Origin) -> None:
    def both_ways(path: Path | None) -> list[str]:
        """As it is from here, and from the results, in case the two are moved together."""
        ways = [str(path.resolve())] if path else []
        with suppress(ValueError):  # they are on different drives
            ways += [os.path.relpath(path.resolve(), out.resolve())] if path else []
        return ways

    saved = {
        "path": both_ways(origin.path),
        "guide": both_ways(origin.guide),
        "model": both_ways(None if origin.model == "compact" else Path(origin.model)),
        "settings": vars(replace(origin.settings, guide=None, corrections=())),
    }
    write_files(out, [File(_NAME, json.dumps(saved).encode())])


def read_origin(out: Path) -> Origin | None:
    def found(ways: list[str]) -> Path | None:
        paths = [out / one for one in reversed(ways)]
        return next((one for one in paths if one.exists()), paths[-1] if paths else None)

    with suppress(FileNotFoundError):
        saved = json.loads((out / _NAME).read_bytes())
        settings = Settings(**saved["settings"] | {"corrections": ()})
        return Origin(
            found(saved["path"]) or out,
            str(found(saved["model"]) or "compact"),
            settings,
            found(saved["guide"]),
        )
    return None


def as_reviewed(out: Path, settings: Settings, paths: Sequence[Path]) -> Settings:
    """With the corrections that were made to this one recording's result."""
    if not (decisions := by_source(read_log(out)).get("")):
        return settings
    return replace(
        settings, corrections=corrections(out, standings(decisions, sha256_of(sorted(paths))))
    )
