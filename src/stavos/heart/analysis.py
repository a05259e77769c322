"""The order of the steps, wherever they run: in this process, or behind gRPC."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from stavos.heart.chambers.guide_choice import fuller_frame, restarted
from stavos.heart.observation import (
    Crop,
    Description,
    Examined,
    Measurements,
    Observation,
    Prepared,
    Tracking,
)
from stavos.results import Heart
from stavos.settings import File, Settings

NO_MODEL = Description(0, False, "")


@dataclass(frozen=True)
class Findings:
    #: From left to right, and at least one.
    hearts: tuple[Examined, ...]
    #: Of the input, and of the networks that were used.
    hashes: dict[str, str]


class Stages[Source](Protocol):
    """`Source` is however they are handed a recording."""

    def describe(self) -> Description: ...
    def prepare(self, source: Source, settings: Settings, model: Description) -> Prepared: ...
    def segment(self, crop: Crop) -> tuple[Tracking, str]:
        """With the hash of the model that did it, which a rollout may have changed."""

    def measure(
        self, observation: Observation, tracking: Tracking | None, atrium: Tracking | None
    ) -> Measurements: ...
    def render(self, findings: Findings, settings: Settings) -> list[File]: ...


def examine[Source](stages: Stages[Source], source: Source, settings: Settings) -> Findings:
    model = NO_MODEL if settings.rhythm_only else stages.describe()
    prepared, model_sha256, hearts = stages.prepare(source, settings, model), model.model_sha256, []
    for heart in prepared.hearts:
        observation, tracking, atrium = heart.observation, None, None
        if crop := heart.crop:
            tracking, model_sha256 = stages.segment(crop)
            if (frame := fuller_frame(crop, tracking)) is not None:
                observation, crop = restarted(observation, crop, frame)
                tracking, _ = stages.segment(crop)
        if crop := heart.atrium_crop:
            atrium, _ = stages.segment(crop)
            if (frame := fuller_frame(crop, atrium)) is not None:
                atrium, _ = stages.segment(replace(crop, guide_frame=frame))
        measurements = stages.measure(observation, tracking, atrium)
        if crop and crop.proposed and not measurements.atrium:
            atrium = None
        if np.isnan(measurements.shapes.area_px2).all():  # the outline was of something else
            tracking = None
        hearts.append(Examined(observation, tracking, heart.preview, measurements, atrium))
    hashes = {
        "input_sha256": prepared.input_sha256,
        "model_sha256": model_sha256,
        "finder_sha256": prepared.finder_sha256,
    }
    return Findings(tuple(hearts), {name: one for name, one in hashes.items() if one})


def analyze_hearts[Source](
    stages: Stages[Source], source: Source, settings: Settings
) -> tuple[tuple[Heart, ...], list[File]]:
    findings = examine(stages, source, settings)
    return tuple(one.heart for one in findings.hearts), stages.render(findings, settings)
