"""Small SVG charts for the reports. They hold numbers and escaped text only."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from markupsafe import Markup, escape

from stavos.arrays import Floats
from stavos.reports.drawing import ticks

_LEFT, _TOP, _RIGHT, _BOTTOM = 62, 24, 12, 40


def css(colour: Sequence[int]) -> str:
    return "#{:02x}{:02x}{:02x}".format(*colour)


@dataclass
class Chart:
    width: int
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
        extent = [self.width - _LEFT - _RIGHT, _TOP + _BOTTOM - self.height]
        shares = (np.reshape(points, (-1, 2)) - low) / np.maximum(high - low, 1e-12)
        placed: list[list[float]] = np.round(
            shares * extent + [_LEFT, self.height - _BOTTOM], 1
        ).tolist()
        return placed

    def line(self, points: Floats, colour: Sequence[int], dashed: bool = False) -> None:
        path = " ".join(f"{x},{y}" for x, y in self._place(points))
        dashes = ' stroke-dasharray="4 4"' if dashed else ""
        self._marks.append(f'<polyline points="{path}" stroke="{css(colour)}"{dashes}/>')

    def dots(self, points: Floats, colour: Sequence[int]) -> None:
        circles = "".join(f'<circle cx="{x}" cy="{y}" r="3"/>' for x, y in self._place(points))
        self._marks.append(f'<g fill="{css(colour)}" fill-opacity=".8">{circles}</g>')

    def band(self, start: float, end: float, colour: Sequence[int], label: str = "") -> None:
        corners = np.column_stack([np.clip([start, end], *self.x_range), self.y_range[::-1]])
        (left, top), (right, bottom) = self._place(corners)
        self._marks.append(
            f'<rect x="{left}" y="{top}" width="{max(right - left, 3):.1f}" '
            f'height="{bottom - top:.1f}" fill="{css(colour)}" fill-opacity=".25"/>'
            f'<text x="{left + 3}" y="{top + 12}">{escape(label)}</text>'
        )

    def svg(self) -> Markup:
        parts, bottom = [], self.height - _BOTTOM
        for value in ticks(*self.y_range):
            _, y = self._place(np.array([0, value]))[0]
            parts.append(f'<path class="grid" d="M{_LEFT} {y}H{self.width - _RIGHT}"/>')
            parts.append(f'<text x="{_LEFT - 6}" y="{y + 4}" text-anchor="end">{value:,.7g}</text>')
        labels = self.x_ticks or {one: f"{one:g}" for one in ticks(*self.x_range, self.width // 90)}
        for value, label in labels.items():
            x, _ = self._place(np.array([value, 0]))[0]
            parts.append(f'<path class="axis" d="M{x} {bottom}v4"/>')
            parts.append(
                f'<text x="{x}" y="{bottom + 17}" text-anchor="middle">{escape(label)}</text>'
            )
        return Markup(
            f'<svg viewBox="0 0 {self.width} {self.height}" role="img" '
            f'aria-label="{escape(self.y_label)}">{"".join(parts + self._marks)}'
            f'<path class="axis" d="M{_LEFT} {_TOP}V{bottom}H{self.width - _RIGHT}"/>'
            f'<text class="title" x="4" y="13">{escape(self.y_label)}</text>'
            f'<text x="{(_LEFT + self.width) / 2}" y="{self.height - 4}" text-anchor="middle">'
            f"{escape(self.x_label)}</text></svg>"
        )
