"""A clock or a frame count that is burnt into the picture repeats, and is no heart."""

import cv2
import numpy as np

from stavos.arrays import Array, Floats
from stavos.heart.rhythm.beats import Beats
from stavos.imaging.geometry import Window
from stavos.imaging.steadying import predicted_changes
from stavos.recordings.footage import Footage

#: A square that holds a digit or two, as a share of the frame's shorter side.
_GLYPH = 0.06
_GLYPH_PX = 16
#: Cameras write in this share of the frame at the top or the bottom.
_MARGIN = 0.12
#: A clock keeps its time to this share, and a heart hardly does.
_EXACT = 0.01
#: How like ink the change must be, and its least jump as a share of the frame's range: in the
#: margin, and elsewhere.
_IN_MARGIN, _ELSEWHERE = (0.8, 0.08), (1.0, 0.2)
_ONLY_JUST = 0.1


def _in_margin(footage: Footage, place: Window) -> bool:
    height = footage.shape[0]
    return min(place.y_px, height - place.y_px) < _MARGIN * height


def keeps_a_clocks_time(footage: Footage, place: Window, times_s: Floats, beats: Beats) -> bool:
    """Whether beats in the margin come round as a last digit does: in ten frames or a second."""
    rounds_s = np.outer([10 * np.diff(times_s).mean(), 1], [0.5, 1])
    exact = np.abs(beats.intervals_s.mean() / rounds_s - 1).min() < _EXACT
    return bool(exact and beats.unevenness < 2 * _EXACT and _in_margin(footage, place))


def is_text(footage: Footage, place: Window, frames: Array, flat: bool) -> bool | None:
    """Whether pixels there jump between ink and ground, on and off side by side, with no wall.

    A thin, sharp wall does so too. So away from the margins, the change must be `flat` as a line.
    None if it is only just text, and could be a small, bright heart.
    """
    in_margin = _in_margin(footage, place)
    if not (in_margin or flat):
        return False
    scale = max(1, round(_GLYPH * min(footage.shape) / _GLYPH_PX))
    placement = Window(
        round(place.x_px) + 0.5, round(place.y_px) + 0.5, scale * _GLYPH_PX
    ).placement(_GLYPH_PX)
    pictures = np.stack(
        [footage.piece(index, placement, _GLYPH_PX, True) for index in frames[:200]]
    ).astype(np.float32)
    (low, high), mean, variance = (
        np.percentile(pictures, [2, 98], 0),
        pictures.mean(0),
        pictures.var(0),
    )
    # A variance reaches this bound only if there are just two values; a sine's is half of it.
    two_valued = (variance**2).sum() / ((high - mean) * (mean - low) * variance).sum().clip(1e-30)
    steps = np.diff(pictures, axis=0).reshape(-1, _GLYPH_PX)
    steps *= np.abs(steps) > 0.2 * (high - low).max()
    net, gross = (np.square(cv2.blur(one, (7, 7))).sum() for one in (steps, np.abs(steps)))
    mixed = (gross - net) / (gross + 1e-30)
    jump = (high - low).max() / (np.percentile(footage.thumbnails[0], 99) - footage.black + 1e-30)
    changes = (pictures - mean).reshape(len(pictures), -1)
    if np.square(changes @ predicted_changes(mean)).sum() > 0.6 * np.square(changes).sum():
        return False  # a sharp edge that sways
    inky, least = _IN_MARGIN if in_margin else _ELSEWHERE
    if not ((ink := two_valued + mixed / 2) > inky and mixed > 0.5 and jump > least):
        return False
    return True if ink > inky + _ONLY_JUST else None
