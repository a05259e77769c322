"""Where frames are missing."""

import cv2
import numpy as np

from stavos.arrays import Array, Floats
from stavos.results import Event

#: A step this many times the usual one has lost a frame.
_LATE_STEPS = 1.75
#: A late frame or two is a camera's ordinary jitter, and no gap worth a flag.
_GAP_STEPS = 3.5
#: A late step hides a beat if it is also this share of a period.
_BLIND_PERIODS = 0.35
#: A frame with this share of the usual detail shows nothing, so it cannot show a pause.
_BLANK = 0.15


def frame_rate(times_s: Floats) -> float:
    """Frames a second, gaps aside."""
    steps = np.diff(times_s)
    return float(1 / steps[~late_steps(times_s)].mean())


def late_steps(times_s: Floats) -> Array:
    """For each step from frame to frame: whether it has lost one."""
    steps = np.diff(times_s)
    return np.asarray(steps > _LATE_STEPS * np.median(steps))


def blind_steps(times_s: Floats, period_s: float) -> Array:
    """For each step from frame to frame: whether a beat could hide in it."""
    return np.asarray(late_steps(times_s) & (np.diff(times_s) > _BLIND_PERIODS * period_s))


def shortest_gap_s(times_s: Floats) -> float:
    return _GAP_STEPS * float(np.median(np.diff(times_s)))


def frame_gaps(times_s: Floats, period_s: float = 0.0) -> list[Event]:
    steps = np.diff(times_s)
    usual = float(np.median(steps))
    lost = blind_steps(times_s, period_s) & (steps > shortest_gap_s(times_s))
    return [
        Event("frame_gap", float(times_s[i]), float(steps[i] - usual)) for i in np.flatnonzero(lost)
    ]


def blank_frames(thumbnails: Array) -> Array:
    """For each frame: whether it lost nearly all detail, as when the focus or the lamp fails."""
    detail = np.array(
        [cv2.norm(cv2.Laplacian(one.astype(np.float32), cv2.CV_32F, ksize=5)) for one in thumbnails]
    )
    return np.asarray(detail < _BLANK * np.median(detail))
