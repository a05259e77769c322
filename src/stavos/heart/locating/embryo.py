"""Whether there is an embryo in a picture in which nothing beats."""

import cv2
import numpy as np

from stavos.arrays import Array
from stavos.imaging.geometry import pixel_grid
from stavos.imaging.steadying import SteadyView

#: An embryo has this contrast between sizes of about 2 and 8 % of the frame, over this share of it.
_EMBRYO_CONTRAST = 0.008
_EMBRYO_SHARE = 0.012
#: A clock, a label or a scale bar lies within this share of the frame from its top or bottom.
_MARGIN = 0.22


def holds_embryo(view: SteadyView) -> bool | None:
    """Whether there is more in view than dust, labels, shading and the well's rim.

    None if the picture is too faint to say.
    """
    count = len(view.gains)
    picks = range(0, count, -(-count // 32))
    still = view.frames(picks).mean(0)
    size = max(still.shape)
    fine, coarse = (cv2.GaussianBlur(still, (0, 0), share * size) for share in (0.008, 0.025))
    # Twice, because the view holds the square root of light.
    contrast = 2 * np.abs(fine - coarse)
    # Noise alone gives contrast too, but not the same in both halves of the clip.
    halves = [view.frames(picks[half::2]).mean(0) for half in (0, 1)]
    # Its SD is taken from a median, which a ticking clock does not raise.
    chance = 1.48 * np.median(np.abs(cv2.GaussianBlur(halves[0] - halves[1], (0, 0), 0.008 * size)))
    plain, faint = (
        _share(contrast > max(share * _EMBRYO_CONTRAST, min(times * chance, 0.1)))
        for share, times in ((1, 4), (0.7, 2))
    )
    return plain > _EMBRYO_SHARE or (None if faint > 4 * _EMBRYO_SHARE else False)


def _share(detail: Array) -> float:
    """Of the frame, without the parts that are specks, labels or the rim."""
    _, parts, stats, _ = cv2.connectedComponentsWithStats(detail.view(np.uint8))
    x, y = pixel_grid(*detail.shape)
    middle = np.hypot(x - x.mean(), y - y.mean()) < 0.25 * min(detail.shape)
    spans = stats[:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]].max(1)
    rim = (spans > 0.6 * min(detail.shape)) & ~np.isin(np.arange(len(stats)), parts[middle])
    tops, heights = stats[:, [cv2.CC_STAT_TOP, cv2.CC_STAT_HEIGHT]].T / len(detail)
    label = (tops + heights < _MARGIN) | (tops > 1 - _MARGIN)
    areas = np.where(
        rim | label | (spans < 0.1 * max(detail.shape)), 0, stats[:, cv2.CC_STAT_AREA]
    )[1:]
    return float(areas.sum() / detail.size)
