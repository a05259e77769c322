"""The order of the steps, wherever they run: in this process, or behind gRPC."""

from dataclasses import dataclass
from typing import Protocol, TypeVar

import numpy as np

from stavos.arrays import Array
from stavos.heart.observation import Crop, Description, Measurements, Prepared, Tracking
from stavos.imaging.geometry import paste
from stavos.results import Summary
from stavos.settings import File, Settings

#: However the stages are handed a recording.
Source = TypeVar("Source")
_Taken = TypeVar("_Taken", contravariant=True)


@dataclass(frozen=True)
class Findings:
    prepared: Prepared
    tracking: Tracking | None
    measurements: Measurements
    model_sha256: str

    @property
    def summary(self) -> Summary:
        return self.measurements.summary

    def mask(self, frame: int) -> Array:
        """The ventricle in one whole frame, as booleans."""
        seen = self.prepared.observation
        shape = seen.height_px, seen.width_px
        if self.tracking is None:
            return np.zeros(shape, bool)
        soft = self.tracking.masks[frame]
        return paste(soft, seen.placements(len(soft))[frame], shape) > 0

    @property
    def hashes(self) -> dict[str, str]:
        return {
            "input_sha256": self.prepared.input_sha256,
            "model_sha256": self.model_sha256,
            "finder_sha256": self.prepared.finder_sha256,
        }


class Stages(Protocol[_Taken]):
    def describe(self) -> Description: ...
    def prepare(self, source: _Taken, settings: Settings, model: Description) -> Prepared: ...
    def segment(self, crop: Crop) -> tuple[Tracking, str]:
        """With the hash of the model that did it, which a rollout may have changed."""

    def measure(self, prepared: Prepared, tracking: Tracking | None) -> Measurements: ...
    def render(self, findings: Findings, settings: Settings) -> list[File]: ...


def examine(stages: Stages[Source], source: Source, settings: Settings) -> Findings:
    model = stages.describe()
    prepared = stages.prepare(source, settings, model)
    tracking, sha256 = (
        stages.segment(prepared.crop) if prepared.crop else (None, model.model_sha256)
    )
    return Findings(prepared, tracking, stages.measure(prepared, tracking), sha256)


def analyze_heart(
    stages: Stages[Source], source: Source, settings: Settings
) -> tuple[Summary, list[File]]:
    findings = examine(stages, source, settings)
    return findings.summary, stages.render(findings, settings)
