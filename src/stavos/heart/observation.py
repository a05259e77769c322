"""What passes between the stages. protos/stavos/v1/observation.proto describes the fields."""

from dataclasses import dataclass, field
from enum import StrEnum, auto

import numpy as np

from stavos.arrays import Array, Floats
from stavos.heart.rhythm.beats import NO_BEATS, Beats
from stavos.imaging.geometry import Window, compose, paste
from stavos.results import Beat, Event, Heart, Summary

#: Below this expected IoU a frame's outline is not used.
TRACKED = 0.6


def _nothing() -> Floats:
    return np.empty(0)


class Activity(StrEnum):
    BEATING = auto()
    UNCLEAR = auto()
    STILL = auto()
    MURKY = auto()
    EMPTY = auto()


@dataclass(frozen=True)
class Observation:
    """One heart, or a recording in which none was found."""

    name: str
    times_s: Floats
    height_px: int
    width_px: int
    activity: Activity
    poses: Floats
    um_per_px: float | None = None
    temperature_c: float | None = None
    truncated: bool = False
    frozen_frames: tuple[int, ...] = ()
    heart_count: int | None = None
    x_px: float | None = None
    y_px: float | None = None
    moved: bool = False
    ventricle: Beats = NO_BEATS
    atrium: Beats = NO_BEATS
    alternans: bool = False
    heart_signal: Floats = field(default_factory=_nothing)
    atrium_signal: Floats = field(default_factory=_nothing)
    sta_scores: Floats = field(default_factory=_nothing)
    guide_frame: int | None = None
    guide_confidence: float = 0.0
    guide_beats: bool = False
    outlined: bool = True
    pixel_aspect: float = 1.0

    def placements(self, size_px: int, zoom: float = 1.0) -> Floats:
        """T x 2 x 3, for a crop of `size_px` that is `zoom` times as wide as the segmenter's."""
        return compose(self.poses.reshape(-1, 2, 3), Window(0, 0, zoom).placement(size_px))


@dataclass(frozen=True)
class Crop:
    #: T x S x S x (1 or 3), and S x S.
    frames: Array
    guide_frame: int
    guide_mask: Array
    alternates: tuple[int, ...] = ()


@dataclass(frozen=True)
class Tracking:
    #: T x S x S.
    masks: Array
    confidence: Floats
    #: How many frames the network saw. The other masks are means of theirs.
    key_frame_count: int


@dataclass(frozen=True)
class Preview:
    #: Square pictures, and their frames' numbers.
    jpegs: tuple[bytes, ...]
    indexes: Array
    zoom: float


@dataclass(frozen=True)
class PreparedHeart:
    observation: Observation
    crop: Crop | None
    preview: Preview


@dataclass(frozen=True)
class Prepared:
    #: From left to right, and at least one.
    hearts: tuple[PreparedHeart, ...]
    input_sha256: str
    finder_sha256: str


@dataclass(frozen=True)
class Description:
    """Of the segmenter's model."""

    crop_px: int
    crop_in_colour: bool
    model_sha256: str
    segments_blastocysts: bool = False


@dataclass(frozen=True)
class Shapes:
    area_px2: Floats
    major_axis_px: Floats
    minor_axis_px: Floats
    confidence: Floats

    @property
    def volume_px3(self) -> Floats:
        """The fitted ellipse, turned about its major axis."""
        return np.asarray(np.pi / 6 * self.major_axis_px * self.minor_axis_px**2)


@dataclass(frozen=True)
class Measurements:
    summary: Summary
    shapes: Shapes
    beats: tuple[Beat, ...] = ()
    events: tuple[Event, ...] = ()
    ventricle_beats_s: Floats = field(default_factory=_nothing)
    atrium_beats_s: Floats = field(default_factory=_nothing)


@dataclass(frozen=True)
class Examined:
    """All that is known of one heart."""

    observation: Observation
    tracking: Tracking | None
    preview: Preview
    measurements: Measurements

    @property
    def heart(self) -> Heart:
        return Heart(self.observation.x_px, self.observation.y_px, self.summary)

    @property
    def summary(self) -> Summary:
        return self.measurements.summary

    def mask(self, frame: int) -> Array:
        """The ventricle in one whole frame, as booleans."""
        seen = self.observation
        shape = seen.height_px, seen.width_px
        if self.tracking is None:
            return np.zeros(shape, bool)
        soft = self.tracking.masks[frame]
        return paste(soft, seen.placements(len(soft))[frame], shape) > 0
