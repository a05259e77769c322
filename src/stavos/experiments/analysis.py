"""From a plate's results to its tables and report, wherever the steps run."""

from typing import Protocol

from stavos.experiments.plate import Plate, Statistics
from stavos.settings import File


class Stages(Protocol):
    def compare_wells(self, plate: Plate) -> Statistics: ...
    def render_screen(self, plate: Plate, statistics: Statistics) -> list[File]: ...


def report_screen(stages: Stages, plate: Plate) -> list[File]:
    return stages.render_screen(plate, stages.compare_wells(plate))
