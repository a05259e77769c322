"""The order of the assay's steps, wherever they run."""

from typing import Protocol

from stavos.arrays import Array
from stavos.blastocyst.results import Morphology
from stavos.settings import File


class Stages(Protocol):
    def label_blastocyst(self, image: File) -> Array: ...
    def measure_blastocyst(self, labels: Array, um_per_px: float | None) -> Morphology: ...
    def render_blastocyst(self, image: File, labels: Array, found: Morphology) -> list[File]: ...


def analyze_blastocyst(
    stages: Stages, image: File, um_per_px: float | None
) -> tuple[Morphology, list[File]]:
    labels = stages.label_blastocyst(image)
    morphology = stages.measure_blastocyst(labels, um_per_px)
    return morphology, stages.render_blastocyst(image, labels, morphology)
