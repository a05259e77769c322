"""All five services in this process, with no port and no database."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from stavos.output import RECORDING_FILES, check_writable, write_files
from stavos.results import Summary
from stavos.services.analytics.servicer import AnalyticsServicer
from stavos.services.gateway.pipeline import Pipeline, in_process
from stavos.services.renderer.servicer import RendererServicer
from stavos.services.segmenter.backend import LocalBackend, Models
from stavos.services.segmenter.servicer import SegmenterServicer
from stavos.services.sta.chambers import finder_for
from stavos.services.sta.servicer import StaServicer
from stavos.serving.limits import core_count
from stavos.serving.wire import from_message, to_message
from stavos.settings import File, Settings
from stavos.v1 import recording_pb2


@dataclass(frozen=True)
class Analysis:
    summary: Summary
    #: What `stavos analyze` writes, by name.
    files: dict[str, bytes]

    def save(self, folder: Path | str) -> None:
        write_files(Path(folder), [File(*file) for file in self.files.items()], RECORDING_FILES)


@lru_cache(2)
def _pipeline(models: Models, _changed_s: float) -> Pipeline:
    servicers = {
        "sta": StaServicer(finder_for(models.heart), None, core_count()),
        "segmenter": SegmenterServicer(LocalBackend(models)),
        "analytics": AnalyticsServicer(),
        "renderer": RendererServicer(core_count()),
    }
    return Pipeline({name: in_process(servicer) for name, servicer in servicers.items()})


def pipeline(models: Models) -> Pipeline:
    """Loaded once for as long as the weights on disk stay the same."""
    paths = (Path(models.heart), models.blastocyst)
    return _pipeline(models, sum(path.stat().st_mtime for path in paths if path and path.exists()))


def analyze(
    source: Path | str | Sequence[Path],
    out: Path | str | None = None,
    *,
    name: str = "",
    model: str = "compact",
    device: str = "cpu",
    **settings: Any,
) -> Analysis:
    """Analyse a video, a stack, a folder of frames or a list of frames, and write it to `out`.

    `settings` are the fields of `Settings`, and `guide` may be a path.
    """
    if out is not None:
        check_writable(Path(out), RECORDING_FILES)
    paths = [Path(source)] if isinstance(source, Path | str) else source
    summary, files = pipeline(Models(str(model), device)).analyze(
        recording_pb2.Source(name=name, uris=[path.absolute().as_uri() for path in paths]),
        to_message(recording_pb2.Settings, **vars(Settings.of(**settings))),
    )
    analysis = Analysis(from_message(Summary, summary), {one.name: one.content for one in files})
    if out is not None:
        analysis.save(out)
    return analysis
