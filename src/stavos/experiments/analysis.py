"""From a plate's results to its tables and report, wherever the steps run."""

from collections.abc import Callable
from typing import Protocol

from stavos.experiments.plate import Plate, Statistics, WellResult
from stavos.settings import File


class Stages(Protocol):
    def compare_wells(self, plate: Plate) -> Statistics: ...
    def render_screen(self, plate: Plate, statistics: Statistics) -> list[File]: ...


def report_screen(
    stages: Stages, plate: Plate, read: Callable[[WellResult, str], bytes]
) -> tuple[Statistics, list[File]]:
    """`read` gives one of a recording's files by its name. The report is the last file."""
    from stavos.reports.screen_tables import beats_table

    statistics = stages.compare_wells(plate)
    return statistics, [beats_table(plate, read), *stages.render_screen(plate, statistics)]
