"""A screen's data. protos/stavos/v1/screen.proto describes the fields."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from stavos.errors import InputError
from stavos.results import Status, Summary

ROWS, COLUMNS = "ABCDEFGHIJKLMNOP", 24
#: What a screen compares, with the names that its report shows.
METRICS = {
    "heart_rate_bpm": "Heart rate (bpm)",
    "ef_percent": "Ejection fraction (%)",
    "fs_minor_percent": "Fractional shortening (%)",
    "edv_px3": "End-diastolic volume (px³)",
    "sv_px3": "Stroke volume (px³)",
    "arrhythmia_index": "Arrhythmia index",
    "edv_nl": "End-diastolic volume (nl)",
    "sv_nl": "Stroke volume (nl)",
    "atrial_fac_percent": "Atrial area change (%)",
    "av_delay_ms": "AV delay (ms)",
}
#: These have rows in the tables only if some heart has them.
OPTIONAL_METRICS = ("edv_nl", "sv_nl", "atrial_fac_percent", "av_delay_ms")
#: A stopped heart's rate, shortening and output are truly zero.
ZERO_IN_ARREST = ("heart_rate_bpm", "ef_percent", "fs_minor_percent", "sv_px3", "sv_nl")
FALSE_DISCOVERY_RATE = 0.05
#: There is said to be no effect only if one of this share is ruled out, at this confidence.
NO_EFFECT, NO_EFFECT_CONFIDENCE = 0.25, 0.995
#: Compared as shares of a group's embryos.
FINDINGS = {"arrest": "Arrest", "pause": "Pause", "block": "AV block"}
Q10_REFERENCE_C = 28.0
#: Embryos that differ in these columns of a map are never pooled.
BACKGROUNDS = ("line", "genotype", "strain", "stage")
EXCLUSIONS = ("exclude", "excluded", "exclusion")


def well_name(text: str) -> str | None:
    """`A01` for `A1`, `a01` or `A001`; None for what is no well of a 384-well plate."""
    found = re.fullmatch(r"([A-P])[ _-]?0{0,2}([1-9]\d?)", text.strip().upper())
    return f"{found[1]}{int(found[2]):02}" if found and int(found[2]) <= COLUMNS else None


def well_cell(well: str) -> tuple[int, int]:
    """Row and column, from 0."""
    return ROWS.index(well[0]), int(well[1:]) - 1


def plate_shape(wells: list[str]) -> tuple[int, int]:
    """The smallest standard plate that has these wells."""
    cells = [well_cell(well) for well in wells]
    shapes = (2, 3), (3, 4), (4, 6), (6, 8), (8, 12), (16, 24)
    return next(s for s in shapes if all(row < s[0] and column < s[1] for row, column in cells))


@dataclass(frozen=True)
class Place:
    name: str
    well: str = ""
    position: int | None = None
    loop: int | None = None
    order: int | None = None
    plate: str = ""


@dataclass(frozen=True)
class WellResult:
    place: Place
    source: str
    guide: str
    summary: Summary
    heart: int | None = 1
    #: What a reviewer did, and the reason if that was to exclude it.
    reviewed: str = ""
    excluded: str = ""


@dataclass(frozen=True)
class Treatment:
    well: str
    compound: str = ""
    dose: float | None = None
    role: str = "sample"
    extras: tuple[str, ...] = ()
    plate: str = ""
    file: str = ""
    loop: int | None = None


@dataclass(frozen=True)
class PlateMap:
    treatments: tuple[Treatment, ...] = ()
    extra_columns: tuple[str, ...] = ()
    dose_unit: str = ""

    def cells(self, treatment: Treatment | None, *headings: str) -> list[str]:
        """Those that it has filled in under the map's own columns of these names."""
        pairs = zip(self.extra_columns, treatment.extras if treatment else (), strict=False)
        return [cell for column, cell in pairs if column.lower() in headings and cell]


@dataclass(frozen=True)
class Design:
    by: tuple[str, ...] = ()
    control: str = ""
    baseline_loop: int | None = None

    @classmethod
    def of(
        cls, by: str | Sequence[str] = (), control: object = None, baseline_loop: int | None = None
    ) -> "Design":
        """As users give it: `by` may be one column, or several with commas between them."""
        names = ",".join([by] if isinstance(by, str) else by).split(",")
        columns = dict.fromkeys(" ".join(one.lower().split()) for one in names if one.strip())
        return cls(tuple(columns), "" if control is None else str(control).strip(), baseline_loop)


@dataclass(frozen=True)
class Plate:
    """An experiment: one plate, or several."""

    name: str
    wells: tuple[WellResult, ...] = ()
    plate_map: PlateMap = PlateMap()
    q10: float | None = None
    design: Design = Design()
    #: What analysed the recordings.
    release: str = ""
    model_sha256: str = ""

    def __post_init__(self) -> None:
        if self.q10 is not None and not 1 <= self.q10 <= 5:
            raise InputError(f"--q10 must be from 1 to 5, not {self.q10:g}")
        mapped = ["compound", "dose", "role"] * bool(self.plate_map.treatments)
        known = ["folder", "plate", *mapped, *map(str.lower, self.plate_map.extra_columns)]
        if unknown := [one for one in self.design.by if one not in known]:
            listed = ", ".join(dict.fromkeys(known))
            raise InputError(f"--by {unknown[0][:40]}: is no column; there are {listed}")


@dataclass(frozen=True)
class Score:
    name: str
    metric: str
    percent_of_vehicle: float | None = None
    robust_z: float | None = None
    change_percent: float | None = None
    q10_corrected: float | None = None
    heart: int | None = 1


@dataclass(frozen=True)
class Group:
    compound: str
    dose: float | None
    role: str
    loop: int | None
    metric: str
    well_count: int
    embryo_count: int
    measured_count: int
    arrest_share: float | None = None
    pause_share: float | None = None
    block_share: float | None = None
    mean: float | None = None
    sd: float | None = None
    percent_of_vehicle: float | None = None
    robust_z: float | None = None
    ssmd: float | None = None
    z_prime: float | None = None
    change_percent: float | None = None
    p_value: float | None = None
    q_value: float | None = None
    hit: bool | None = None
    background: str = ""
    group: str = ""
    is_control: bool = False
    plate_count: int = 1
    effect_percent: float | None = None
    effect_low_percent: float | None = None
    effect_high_percent: float | None = None
    test: str = ""
    note: str = ""


@dataclass(frozen=True)
class DoseResponse:
    compound: str
    metric: str
    loop: int | None
    embryo_count: int
    ec50: float | None = None
    ec50_low: float | None = None
    ec50_high: float | None = None
    hill: float | None = None
    baseline: float | None = None
    plateau: float | None = None
    note: str = ""
    doses: tuple[float, ...] = ()
    responses: tuple[float, ...] = ()
    background: str = ""
    plate_count: int = 1
    has_effect: bool | None = None


@dataclass(frozen=True)
class Statistics:
    scores: tuple[Score, ...] = ()
    groups: tuple[Group, ...] = ()
    curves: tuple[DoseResponse, ...] = ()
    warnings: tuple[str, ...] = ()


def well_results(
    place: Place, source: str, guide: str, summaries: Sequence[Summary]
) -> list[WellResult]:
    """A row for each of a recording's hearts, or one row if it has none."""
    if summaries[0].status in (Status.EMPTY, Status.FAILED):
        return [WellResult(place, source, guide, summaries[0], None)]
    return [WellResult(place, source, guide, one, heart) for heart, one in enumerate(summaries, 1)]


def in_plate_order(wells: Iterable[WellResult]) -> tuple[WellResult, ...]:
    def key(one: WellResult) -> tuple[str, int, int, str]:
        return one.place.well, one.place.position or 0, one.place.loop or 0, one.place.name

    return tuple(sorted(wells, key=key))
