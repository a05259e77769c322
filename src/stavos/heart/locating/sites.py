"""Places worth a closer look, the strongest first."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from stavos.arrays import Array
from stavos.heart.locating.periodicity import CELL, Maps, pooled
from stavos.imaging.geometry import Window, pixel_grid, reduction
from stavos.imaging.steadying import SteadyView

#: No beat changes the square root of light by less than this: half a grey level in 255.
FAINTEST = 0.0005
#: A site ends where the change falls to this share of its peak.
_EDGE = 0.35
#: A window's side, in radii of gyration of its site: the heart, and a margin.
_SIDE_RADII = 5.5
#: A line of burnt-in text is about this share of the frame tall, and so many parts of it are read.
_LINE, _MOST_GLYPHS = 0.06, 6
#: Change that does not repeat counts if its power is this many times that of most of the frame.
_STANDS_OUT = 6


@dataclass(frozen=True)
class Site:
    #: In the thumbnail.
    window: Window
    #: Booleans over the cells.
    cells: Array
    #: The greatest power there.
    power: float
    period_s: float | None


class Sites:
    """What repeats comes first. Then comes what only changes, as a very uneven heart does."""

    def __init__(
        self, maps: Maps, view: SteadyView, is_text: Callable[[Window, bool], bool | None]
    ) -> None:
        """`is_text` is told a place, and whether the change there is as flat as a line."""
        self._maps, self._is_text = maps, is_text
        self._readings = list[bool | None]()
        self._given: Window | None = None
        inside = cv2.erode(
            view.shared_region().astype(np.float32), np.ones((5, 5), np.uint8), borderValue=0
        )
        self._open = (pooled(inside) > 0.9) & ~maps.fixed
        #: Where the picture ends, and what a shift brings into view looks like a change.
        self.rim = pooled(inside) <= 0.9
        #: The cells that are no text.
        self.real = np.ones_like(self._open)
        slopes = (
            cv2.Sobel(view.reference, cv2.CV_32F, *axis, scale=1 / 8) for axis in ((1, 0), (0, 1))
        )
        self.edges = edges = pooled(np.square(list(slopes)).sum(0))
        # Edges that the heart tugs at, such as an oil drop's, can outshine it.
        self._damping = 1 + edges / (4 * edges.mean() + 1e-12)
        usual = np.percentile(maps.changing, 60) + (view.moving * 0.1) ** 2 * edges
        self._layers = [maps.repeating, np.maximum(maps.changing - _STANDS_OUT * usual, 0)]

    def close(self, cells: Array) -> None:
        self._open &= ~cells

    @property
    def may_hide_heart(self) -> bool:
        """Whether something was left out as text that is not surely text."""
        return None in self._readings

    @property
    def textured(self) -> Array:
        return np.asarray((self.edges >= np.median(self.edges)) & self.real)

    @property
    def searched(self) -> Array:
        """The textured cells; or those in the window that was given, if it holds any."""
        given = self.textured & self.within(self._given) if self._given else self.textured
        return np.asarray(given if given.any() else self.textured)

    @property
    def possible(self) -> Array:
        """The cells in which the heart could lie."""
        cells = self.real & ~self.rim & ~self._maps.fixed
        return np.asarray(cells & self.within(self._given) if self._given else cells)

    def within(self, window: Window, sides: float = 1.0) -> Array:
        """The cells in the circle that fills a window of the thumbnail, or so many times that."""
        x, y = (CELL * axis + (CELL - 1) / 2 for axis in pixel_grid(*self.edges.shape))
        radius = max(sides * window.side_px / 2, CELL)
        return np.asarray(np.hypot(x - window.x_px, y - window.y_px) < radius)

    def only(self, window: Window) -> None:
        """Take all within a window, and nothing else, as one site."""
        self._given = window
        self.close(~self.within(window))

    def only_repeating(self) -> None:
        del self._layers[1:]

    def next(self) -> Site | None:
        for layer in self._layers:
            while (power := layer * (self._open & (layer > FAINTEST**2))).any():
                y, x = np.unravel_index(power.argmax(), power.shape)
                top, left = max(0, y - 2), max(0, x - 2)  # it may peak in the frame's rim
                near = (layer * self.real)[top : y + 3, left : x + 3]
                y, x = np.add(np.unravel_index(near.argmax(), near.shape), (top, left))
                tall = 2 + round(_LINE * min(power.shape))
                place, flat = (
                    Window(x, y, 1).through(reduction(CELL)),
                    _height(layer, y, x) <= 2 * tall,
                )
                text = len(self._readings) < _MOST_GLYPHS and self._is_text(place, flat)
                if text is not False:
                    self._readings.append(text)
                    self.real[max(0, y - tall) : y + tall + 1] = False
                    self.close(~self.real)
                    continue
                site = self._site(power, layer is self._maps.repeating)
                self.close(cv2.dilate(site.cells.astype(np.uint8), np.ones((3, 3), np.uint8)) > 0)
                return site
        return None

    def _site(self, power: Array, repeats: bool) -> Site:
        strength = cv2.GaussianBlur(np.sqrt(power / self._damping), (0, 0), 0.02 * max(power.shape))
        strength *= self._open
        _, parts = cv2.connectedComponents((strength > _EDGE * strength.max()).astype(np.uint8))
        cells = parts == 1 + np.bincount(parts.ravel(), strength.ravel() ** 2)[1:].argmax()
        cells = _nearer_peak(strength, cells)
        moments = cv2.moments((strength * cells).astype(np.float32))
        radius = np.sqrt(abs(moments["mu20"] + moments["mu02"]) / moments["m00"])
        centre = moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]
        window = Window(*centre, _SIDE_RADII * max(float(radius), 1)).through(reduction(CELL))
        if self._given:
            window, cells = self._given, strength > _EDGE * strength.max()
        order = np.argsort(self._maps.period_s[cells])
        middle = np.searchsorted(total := power[cells][order].cumsum(), total[-1] / 2)
        period_s = float(self._maps.period_s[cells][order][middle]) if repeats else None
        return Site(window, cells, max(float(power[cells].max()), FAINTEST**2), period_s)


def _height(power: Array, y: int, x: int) -> int:
    """In cells, of all that changes strongly and hangs together with that cell."""
    strong = (power >= _EDGE**2 * power[y, x]).astype(np.uint8)
    _, parts, boxes, _ = cv2.connectedComponentsWithStats(strong)
    return int(boxes[parts[y, x], cv2.CC_STAT_HEIGHT])


def _nearer_peak(strength: Array, cells: Array) -> Array:
    """Where a thin bridge, such as a vessel, joins two far peaks: the side of the stronger."""
    high = (cells & (strength > 1.6 * _EDGE * strength[cells].max())).astype(np.uint8)
    _, parts, stats, centres = cv2.connectedComponentsWithStats(high)
    first, *rest = 1 + np.argsort(-np.bincount(parts.ravel(), strength.ravel() ** 2)[1:])
    if not rest:
        return cells
    radii = np.sqrt(stats[[first, rest[0]], cv2.CC_STAT_AREA] / np.pi)
    if (
        radii[1] < radii[0] / 3
        or np.linalg.norm(centres[first] - centres[rest[0]]) < 4.5 * radii.max()
    ):
        return cells
    x, y = pixel_grid(*cells.shape)
    near, far = (np.hypot(x - centre[0], y - centre[1]) for centre in centres[[first, rest[0]]])
    return np.asarray(cells & (near < far))
