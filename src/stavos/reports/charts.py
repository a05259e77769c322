"""Small SVG charts for the pages. They hold numbers and escaped text only.

Places are percentages, so a chart fills any width and its text keeps its size.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from markupsafe import Markup, escape

from stavos.arrays import Floats
from stavos.reports.drawing import ticks


def css(colour: Sequence[int]) -> str:
    return "#{:02x}{:02x}{:02x}".format(*colour)


@dataclass
class Chart:
    height: int
    x_range: tuple[float, float]
    y_range: tuple[float, float]
    x_label: str
    y_label: str
    #: Tick labels by place; round numbers by default.
    x_ticks: dict[float, str] | None = None
    _marks: list[str] = field(default_factory=list)

    def _place(self, points: Floats) -> list[list[float]]:
        low, high = np.transpose([self.x_range, self.y_range])
        shares = (np.reshape(points, (-1, 2)) - low) / np.maximum(high - low, 1e-12)
        placed: list[list[float]] = np.round(shares * [100, -100] + [0, 100], 2).tolist()
        return placed

    def line(self, points: Floats, colour: Sequence[int], dashed: bool = False) -> None:
        path = " ".join(f"{x},{y}" for x, y in self._place(points))
        dashes = ' stroke-dasharray="4 4"' if dashed else ""
        self._marks.append(
            '<svg viewBox="0 0 100 100" preserveAspectRatio="none">'
            f'<polyline points="{path}" stroke="{css(colour)}"{dashes}/></svg>'
        )

    def dots(self, points: Floats, colour: Sequence[int]) -> None:
        circles = "".join(f'<circle cx="{x}%" cy="{y}%" r="3"/>' for x, y in self._place(points))
        self._marks.append(f'<g fill="{css(colour)}" fill-opacity=".8">{circles}</g>')

    def band(self, start: float, end: float, colour: Sequence[int], label: str = "") -> None:
        corners = np.column_stack([np.clip([start, end], *self.x_range), self.y_range])
        (left, _), (right, _) = self._place(corners)
        self._marks.append(
            f'<rect x="{left}%" width="{max(right - left, 0.4):.2f}%" height="100%" '
            f'fill="{css(colour)}" fill-opacity=".25"/>'
            f'<text x="{left}%" dx="3" y="12">{escape(label)}</text>'
        )

    def svg(self) -> Markup:
        parts = []
        for value in ticks(*self.y_range, 3):
            _, y = self._place(np.array([0, value]))[0]
            parts.append(
                f'<line class="grid" x2="100%" y1="{y}%" y2="{y}%"/>'
                f'<text x="-6" y="{y}%" dy="4" text-anchor="end">{value:,.7g}</text>'
            )
        labels = self.x_ticks or {one: f"{one:g}" for one in ticks(*self.x_range, 5)}
        for value, label in labels.items():
            x, _ = self._place(np.array([value, 0]))[0]
            parts.append(
                f'<line class="axis" x1="{x}%" x2="{x}%" y1="100%" y2="{self.height + 4}"/>'
                f'<text x="{x}%" y="100%" dy="17" text-anchor="middle">{escape(label)}</text>'
            )
        return Markup(
            f'<div class="chart"><b>{escape(self.y_label)}</b>'
            f'<svg height="{self.height}" role="img" aria-label="{escape(self.y_label)}">'
            f"{''.join(parts + self._marks)}"
            '<line class="axis" y2="100%"/><line class="axis" x2="100%" y1="100%" y2="100%"/>'
            f"</svg><i>{escape(self.x_label)}</i></div>"
        )
