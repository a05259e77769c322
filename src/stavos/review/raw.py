"""The recordings behind the results, which are only ever read."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

from stavos import __version__
from stavos.arrays import Array
from stavos.embedded import LocalStages, local_stages
from stavos.errors import InputError
from stavos.experiments.finding import Found, find_recordings
from stavos.experiments.resuming import keep
from stavos.heart.analysis import analyze_hearts
from stavos.imaging.geometry import shrink
from stavos.imaging.jpeg import to_jpeg
from stavos.networks.backend import Models
from stavos.networks.paths import finder_path
from stavos.recordings import open_recording
from stavos.recordings.footage import Footage
from stavos.recordings.parts import parts_of
from stavos.results import Heart
from stavos.review.results import Entry, Results
from stavos.settings import Correction, File, Settings
from stavos.storage.hashes import sha256_of
from stavos.storage.origin import read_origin
from stavos.storage.output import RECORDING_FILES, write_files

_LARGEST_PX = 1280
_ELSEWHERE = "Start the review with --recordings to say where it is."


@dataclass(frozen=True)
class Opened:
    footage: Footage
    settings: Settings
    expose: Callable[[Array], Array]

    def jpeg(self, frame: int) -> bytes:
        picture = self.footage.at_hand(frame)
        return to_jpeg(self.expose(shrink(picture, -(-max(picture.shape) // _LARGEST_PX))), 90)


class Recordings:
    """Its methods raise an InputError that says why a recording cannot be had."""

    def __init__(self, results: Results, elsewhere: Path | None = None) -> None:
        self._results, origin = results, read_origin(results.out)
        self.origin = replace(origin, path=elsewhere) if origin and elsewhere else origin
        self._opening, self._open = threading.Lock(), lru_cache(3)(self._read)

    @cached_property
    def _found(self) -> dict[str, Found]:
        assert self.origin
        return {
            one.source: one
            for one in find_recordings(self.origin.path, self.origin.settings.channel)
        }

    def locate(self, entry: Entry) -> tuple[list[Path], Settings]:
        origin = self.origin
        if origin is None or entry.failure:
            raise InputError("These results do not say where a recording that can be read is.")
        if not origin.path.exists() or (
            self._results.is_screen and entry.source not in self._found
        ):
            raise InputError(f"The recording is no longer at hand. {_ELSEWHERE}")
        if self._results.is_screen:
            return self._found[entry.source].paths, self._found[entry.source].settings(
                origin.settings
            )
        return parts_of(origin.path), replace(
            origin.settings, guide=File.read(origin.guide) if origin.guide else None
        )

    def open(self, entry: Entry) -> Opened:
        with self._opening:
            return self._open(self._results.entries.index(entry))

    def _read(self, index: int) -> Opened:
        entry = self._results.entries[index]
        paths, settings = self.locate(entry)
        try:
            if sha256_of(sorted(paths)) != self._results.provenance(entry).get("input_sha256"):
                raise InputError("The recording has changed since it was analysed.")
        except OSError:
            raise InputError(f"The recording is no longer at hand. {_ELSEWHERE}") from None
        footage = Footage(open_recording(paths, settings.selection, entry.source))
        return Opened(footage, settings, footage.exposure(footage.at_hand(len(footage) // 2)[None]))

    def stages_for(self, entry: Entry) -> LocalStages:
        """The very ones that made its result, so that it can be compared with the others still."""
        made, model = (
            self._results.provenance(entry),
            self.origin.model if self.origin else "compact",
        )
        if made.get("settings", {}).get("rhythm_only"):
            raise InputError("It was analysed with --rhythm-only, and has no outlines.")
        stages = local_stages(Models(model))
        ours = __version__, stages.describe().model_sha256, sha256_of([finder_path(model)])
        if ours != tuple(made.get(name) for name in ("version", "model_sha256", "finder_sha256")):
            raise InputError(
                "It was analysed by another release or model. Analyse it again here first."
            )
        return stages

    def analyze(
        self, entry: Entry, corrections: tuple[Correction, ...], media: bool = False
    ) -> tuple[tuple[Heart, ...], list[File]]:
        opened = self.open(entry)
        settings = replace(opened.settings, corrections=corrections, media=media)
        return analyze_hearts(self.stages_for(entry), opened.footage, settings)

    def save(self, entry: Entry, files: list[File]) -> None:
        if self._results.is_screen:  # with no stamp, so that the next screen makes it anew
            keep(self._results.out / entry.folder, files, "")
        else:
            write_files(self._results.out, files, RECORDING_FILES)
