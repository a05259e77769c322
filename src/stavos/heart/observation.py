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
    STALLED = auto()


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
    #: Those that repeat the one before, or show nothing.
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
    atrium_poses: Floats = field(default_factory=_nothing)
    guide_polygon: Floats = field(default_factory=_nothing)

    def placements(self, size_px: int, chamber: str = "ventricle") -> Floats:
        """T x 2 x 3, for that chamber's crop at this size."""
        poses = self.poses if chamber == "ventricle" else self.atrium_poses
        return compose(poses.reshape(-1, 2, 3), Window(0, 0, 1).placement(size_px))


@dataclass(frozen=True)
class Crop:
    #: T x S x S x (1 or 3), and S x S.
    frames: Array
    guide_frame: int
    guide_mask: Array
    #: Of each 256 frames. At 0 the network sees every frame in every view.
    key_frames: int = 40
    #: How many frames in a row are averaged into one, and the frames that are out of focus.
    stride: int = 1
    blurred: tuple[int, ...] = ()
    #: Whether the guide is the finder's outline of the full chamber, and not a user's.
    proposed: bool = False


@dataclass(frozen=True)
class Tracking:
    #: T x S x S.
    masks: Array
    confidence: Floats
    #: How many frames the network saw. The other masks are means of theirs.
    key_frame_count: int
    #: By what share the area in one view differs from the mean of several.
    disagreement: float = 0.0
    #: By what share the guide's area is missed, when the emptiest outline is carried back to it.
    return_error: float = 0.0


@dataclass(frozen=True)
class Preview:
    #: Square pictures, and their frames' numbers.
    jpegs: tuple[bytes, ...]
    indexes: Array
    #: Their centre and side, in the terms of the ventricle's crop as a square of side 1.
    window: Window
    #: The frame from which the page shows its usual beats.
    start: int
    #: A cut along the ventricle's minor axis, with a column for each frame.
    mmode: Array | None = None

    def placements(self, observation: Observation, size_px: int) -> Floats:
        return compose(observation.poses.reshape(-1, 2, 3), self.window.placement(size_px))


@dataclass(frozen=True)
class PreparedHeart:
    observation: Observation
    crop: Crop | None
    preview: Preview
    atrium_crop: Crop | None = None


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
    #: None where the atrium is hidden.
    atrium: Shapes | None = None


@dataclass(frozen=True)
class Examined:
    """All that is known of one heart."""

    observation: Observation
    tracking: Tracking | None
    preview: Preview
    measurements: Measurements
    atrium_tracking: Tracking | None = None

    @property
    def heart(self) -> Heart:
        return Heart(self.observation.x_px, self.observation.y_px, self.summary)

    @property
    def summary(self) -> Summary:
        return self.measurements.summary

    @property
    def trackings(self) -> dict[str, Tracking]:
        """Of the chambers that were outlined."""
        both = {"ventricle": self.tracking, "atrium": self.atrium_tracking}
        return {chamber: one for chamber, one in both.items() if one}

    def mask(self, frame: int, chamber: str = "ventricle") -> Array:
        """In one whole frame, as booleans."""
        seen = self.observation
        shape = seen.height_px, seen.width_px
        if chamber not in self.trackings:
            return np.zeros(shape, bool)
        soft = self.trackings[chamber].masks[frame]
        return paste(soft, seen.placements(len(soft), chamber)[frame], shape) > 0
