"""Every stage in this process, with no port and no database."""

import html
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import tifffile
from PIL import Image

from stavos.arrays import Array, Floats
from stavos.blastocyst.morphology import measure_blastocyst
from stavos.blastocyst.report import render_blastocyst
from stavos.blastocyst.results import Morphology
from stavos.experiments.plate import Plate, Statistics
from stavos.heart.analysis import Findings, analyze_hearts, examine
from stavos.heart.chambers.finder import Finder, finder_for
from stavos.heart.observation import (
    Crop,
    Description,
    Examined,
    Measurements,
    Observation,
    Prepared,
    Tracking,
)
from stavos.heart.preparation import prepare
from stavos.heart.verdict import measure
from stavos.networks.backend import LocalBackend, Models
from stavos.recordings import open_recording
from stavos.recordings.footage import Footage
from stavos.recordings.parts import parts_of
from stavos.recordings.recording import Recording
from stavos.reports.recording import render_recording
from stavos.results import Heart, Summary
from stavos.runtime.blas import one_blas_thread
from stavos.settings import File, Settings
from stavos.storage.origin import Origin, as_reviewed, save_origin
from stavos.storage.output import RECORDING_FILES, check_writable, write_files
from stavos.storage.results import MASKS, read_table

if TYPE_CHECKING:
    import pandas

    from stavos.networks.sharing import SharedModel


@dataclass(frozen=True)
class Analysis:
    #: From left to right.
    hearts: tuple[Heart, ...]
    #: What `stavos analyze` writes, by name.
    files: dict[str, bytes] = field(repr=False)

    @property
    def summary(self) -> Summary:
        """The first heart's."""
        return self.hearts[0].summary

    @property
    def frames(self) -> "pandas.DataFrame":
        """The first heart's, as are `beats` and `masks`."""
        return read_table(self.files["frames.csv"])

    @property
    def beats(self) -> "pandas.DataFrame":
        return read_table(self.files["beats.csv"])

    @property
    def masks(self) -> Array | None:
        """T x H x W booleans; None with `rhythm_only`."""
        return self._masks("ventricle")

    @property
    def atrium_masks(self) -> Array | None:
        return self._masks("atrium")

    def _masks(self, chamber: str) -> Array | None:
        content = self.files.get(MASKS[chamber])
        return tifffile.imread(BytesIO(content)) > 0 if content else None

    def __repr__(self) -> str:
        found = self.summary
        ef = f" EF {found.ef_percent:.1f} %." if found.ef_percent is not None else ""
        more = f" The first of {len(self.hearts)} hearts." * (len(self.hearts) > 1)
        return f"<stavos analysis: {found.status}. {found.reason}{ef}{more}>"

    def _repr_html_(self) -> str:
        page = html.escape(self.files["report.html"].decode())
        return (
            f'<iframe srcdoc="{page}" sandbox="allow-scripts" width="100%" height="620" '
            'style="border: 0; background: white"></iframe>'
        )

    def save(self, folder: Path | str) -> None:
        write_files(Path(folder), [File(*file) for file in self.files.items()], RECORDING_FILES)


@dataclass(frozen=True)
class LocalStages:
    """The networks are loaded on first use."""

    models: Models = Models()

    @cached_property
    def _finder(self) -> Finder:
        return finder_for(self.models.heart)

    @cached_property
    def _backend(self) -> LocalBackend:
        return LocalBackend(self.models)

    def describe(self) -> Description:
        return self._backend.describe()

    @one_blas_thread()
    def prepare(
        self, source: Recording | Footage, settings: Settings, model: Description
    ) -> Prepared:
        footage = source if isinstance(source, Footage) else Footage(source)
        return prepare(footage, settings, lambda: self._finder, model)

    @one_blas_thread()
    def segment(self, crop: Crop) -> tuple[Tracking, str]:
        return self._backend.segment(crop, lambda: None), self._backend.model.sha256

    @one_blas_thread()
    def measure(
        self, observation: Observation, tracking: Tracking | None, atrium: Tracking | None
    ) -> Measurements:
        return measure(observation, tracking, atrium)

    @one_blas_thread()
    def render(self, findings: Findings, settings: Settings) -> list[File]:
        return render_recording(findings.hearts, settings, findings.hashes)

    def compare_wells(self, plate: Plate) -> Statistics:
        # SciPy takes as long to import as a well takes to analyse.
        from stavos.experiments.comparison import compare_wells

        return compare_wells(plate)

    def render_screen(self, plate: Plate, statistics: Statistics) -> list[File]:
        from stavos.reports.screen import render_screen

        return render_screen(plate, statistics)

    def label_blastocyst(self, image: File) -> Array:
        return self._backend.label_blastocyst(image)

    def measure_blastocyst(self, labels: Array, um_per_px: float | None) -> Morphology:
        return measure_blastocyst(labels, um_per_px)

    def render_blastocyst(self, image: File, labels: Array, found: Morphology) -> list[File]:
        return render_blastocyst(image, labels, found)


@dataclass(frozen=True)
class _SharingStages(LocalStages):
    """The segmenter runs in the process at `owner`."""

    owner: str = ""

    @cached_property
    def _shared(self) -> "SharedModel":
        from stavos.networks.sharing import SharedModel

        return SharedModel(self.owner, self.models)

    def describe(self) -> Description:
        return self._shared.description

    def segment(self, crop: Crop) -> tuple[Tracking, str]:
        return self._shared.segment(crop), self.describe().model_sha256


@lru_cache(2)
def _stages(models: Models, owner: str, _changed_s: float) -> LocalStages:
    return _SharingStages(models, owner) if owner else LocalStages(models)


def local_stages(models: Models, owner: str = "") -> LocalStages:
    """Loaded once for as long as the weights on disk stay the same."""
    paths = (Path(models.heart), models.blastocyst)
    return _stages(
        models, owner, sum(path.stat().st_mtime for path in paths if path and path.exists())
    )


def analyze(
    source: Path | str | Sequence[Path] | Array,
    out: Path | str | None = None,
    *,
    name: str = "",
    model: str = "compact",
    device: str = "cpu",
    owner: str = "",
    **settings: Any,
) -> Analysis:
    """Analyse a video, a stack, a folder or list of frames, or an array; and write it to `out`.

    `settings` are the fields of `Settings`, and `guide` may be a path. `owner` is the address
    of a `model_owner`, where several processes share one GPU.
    """
    if out is not None:
        check_writable(Path(out), RECORDING_FILES)
    chosen = Settings.of(**settings)
    if isinstance(source, np.ndarray):
        recording = Recording.of_array(source, name or "array")
    else:
        paths = [Path(source)] if isinstance(source, Path | str) else list(source)
        recording = open_recording(
            parts_of(paths[0]) if len(paths) == 1 else paths, chosen.selection, name
        )
        if out is not None and not chosen.corrections:
            chosen = as_reviewed(Path(out), chosen, recording.files)
    hearts, files = analyze_hearts(
        local_stages(Models(str(model), device), owner), recording, chosen
    )
    analysis = Analysis(hearts, {one.name: one.content for one in files})
    if out is not None:
        analysis.save(out)
        if isinstance(source, Path | str):
            guide = Path(one) if isinstance(one := settings.get("guide"), Path | str) else None
            save_origin(Path(out), Origin(Path(source), str(model), chosen, guide))
    return analysis


def examine_frames(
    frames: Sequence[Array] | Array,
    times_s: Floats | float = 15.0,
    guide: tuple[int, Array] | None = None,
    model: str = "compact",
) -> Examined:
    """The first heart, with no files. `times_s` may be a rate; `guide` is a frame and its mask."""
    stamps = np.arange(len(frames)) / times_s if isinstance(times_s, float | int) else times_s
    settings = Settings()
    if guide:
        Image.fromarray(guide[1]).save(png := BytesIO(), "PNG")
        settings = Settings(guide=File("guide.png", png.getvalue()), guide_frame=guide[0])
    return examine(local_stages(Models(model)), Recording.of(frames, stamps), settings).hearts[0]
