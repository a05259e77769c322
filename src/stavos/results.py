"""What an analysis finds. docs/results.md defines each field; None was not measured."""

from dataclasses import dataclass
from enum import StrEnum, auto


class Status(StrEnum):
    BEATING = auto()
    NO_BEAT = auto()
    EMPTY = auto()
    UNRELIABLE = auto()
    FAILED = auto()


class Flag(StrEnum):
    PAUSE = auto()
    IRREGULAR = auto()
    AV_BLOCK = auto()
    MOVED = auto()
    FRAME_GAP = auto()
    TRUNCATED = auto()
    UNDERSAMPLED = auto()
    VENTRICLE_UNRESOLVED = auto()
    ALTERNANS = auto()
    SEVERAL_HEARTS = auto()


@dataclass(frozen=True)
class Pumping:
    """Pump function. Shortening keeps its sign: a wall that bulges reads below zero."""

    ef_percent: float | None = None
    fac_percent: float | None = None
    fs_minor_percent: float | None = None
    fs_major_percent: float | None = None
    edv_px3: float | None = None
    esv_px3: float | None = None
    sv_px3: float | None = None
    edv_nl: float | None = None
    esv_nl: float | None = None
    sv_nl: float | None = None
    edd_px: float | None = None
    esd_px: float | None = None
    edd_um: float | None = None
    esd_um: float | None = None


@dataclass(frozen=True)
class _Timing:
    status: Status
    reason: str
    flags: tuple[Flag, ...] = ()
    frame_count: int | None = None
    fps: float | None = None
    um_per_px: float | None = None
    temperature_c: float | None = None
    guide_frame: int | None = None
    heart_rate_bpm: float | None = None
    atrial_rate_bpm: float | None = None
    beat_count: int | None = None
    pause_count: int | None = None
    longest_interval_s: float | None = None
    sdnn_ms: float | None = None
    rmssd_ms: float | None = None
    arrhythmia_index: float | None = None
    timing_noise_ms: float | None = None
    longest_pause_s: float | None = None
    longest_pause_time_s: float | None = None
    blocked_beat_count: int | None = None
    systole_s: float | None = None
    diastole_s: float | None = None


@dataclass(frozen=True)
class Summary(Pumping, _Timing):
    cardiac_output_nl_min: float | None = None
    ef_sd_percent: float | None = None
    measured_beat_count: int | None = None
    heart_count: int | None = None
    ef_low_percent: float | None = None
    ef_high_percent: float | None = None
    atrial_area_px2: float | None = None
    atrial_area_um2: float | None = None
    atrial_fac_percent: float | None = None
    av_delay_ms: float | None = None


@dataclass(frozen=True)
class Heart:
    """One of a recording's hearts. It has no place where none was located."""

    x_px: float | None
    y_px: float | None
    summary: Summary


@dataclass(frozen=True)
class _Cycle:
    time_s: float
    interval_s: float
    heart_rate_bpm: float
    ed_frame: int | None = None
    es_frame: int | None = None
    systole_s: float | None = None
    diastole_s: float | None = None
    confidence: float | None = None


@dataclass(frozen=True)
class Beat(Pumping, _Cycle):
    """One complete cycle of the ventricle."""


@dataclass(frozen=True)
class Event:
    kind: str
    time_s: float
    duration_s: float
