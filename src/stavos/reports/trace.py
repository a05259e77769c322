"""The moving trace: what the STAVOS paper calls its ECG."""

from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

from stavos.arrays import Array, Floats
from stavos.heart.observation import TRACKED, Measurements, Observation, Shapes
from stavos.heart.rhythm.gaps import shortest_gap_s
from stavos.reports.drawing import (
    BLUE,
    GREYS,
    GRID,
    INK,
    VERMILION,
    WHITE,
    Animation,
    Palette,
    font,
    length_unit,
    padded_range,
    ticks,
)
from stavos.results import Flag

_SIZE = 720, 280
_LEFT, _TOP, _RIGHT, _BOTTOM = 74, 38, 704, 234
_FINE = 2  # drawn this much larger, then shrunk, for smooth lines


@dataclass(frozen=True)
class Trace:
    label: str
    #: NaN where the ventricle was not followed.
    values: Floats
    is_area: bool = False

    @property
    def range(self) -> tuple[float, float]:
        """An area's spans at least a fifth of it, so that a ripple does not pass for a beat."""
        around = np.nanmedian(self.values) * np.array([0.9, 1.1] if self.is_area else [])
        return padded_range(np.append(self.values, around))


def ventricle_trace(observation: Observation, found: Measurements) -> Trace | None:
    """The area where the wall was resolved, or else the pixels' signal."""
    tracked = found.shapes.confidence >= TRACKED
    if tracked.any() and Flag.VENTRICLE_UNRESOLVED not in found.summary.flags:
        return _area_trace("Ventricle", observation, found.shapes)
    if np.isfinite(observation.heart_signal).any():
        return Trace("Heart signal (no unit)", observation.heart_signal)
    return None


def atrium_trace(observation: Observation, found: Measurements) -> Trace | None:
    if found.atrium:
        return _area_trace("Atrium", observation, found.atrium)
    if len(found.atrium_beats_s) and len(observation.atrium_signal):
        return Trace("Atrium signal (no unit)", observation.atrium_signal)
    return None


def _area_trace(chamber: str, observation: Observation, shapes: Shapes) -> Trace:
    per_px, unit = length_unit(observation.um_per_px)
    areas = np.where(shapes.confidence >= TRACKED, shapes.area_px2 * per_px**2, np.nan)
    return Trace(f"{chamber} area ({unit}^2)", areas, True)


def runs(times_s: Floats, values: Floats) -> list[Floats]:
    """N x 2 stretches of a trace, broken where it is missing or frames were lost."""
    points = np.column_stack([times_s, values])[np.isfinite(values)]
    breaks = np.flatnonzero(np.diff(points[:, 0]) > shortest_gap_s(times_s)) + 1
    return [run for run in np.split(points, breaks) if len(run) > 1]


def trace_animation(
    observation: Observation, found: Measurements, trace: Trace, shown_s: Floats
) -> Animation:
    low, high = trace.range
    end_s = max(float(shown_s[-1]), 1e-3)

    def place(time_s: float, value: float) -> tuple[float, float]:
        x = _LEFT + (_RIGHT - _LEFT) * time_s / end_s
        return _FINE * x, _FINE * (_BOTTOM - (_BOTTOM - _TOP) * (value - low) / (high - low))

    empty = Image.new("RGB", (_FINE * _SIZE[0], _FINE * _SIZE[1]), WHITE)
    draw, small = ImageDraw.Draw(empty), font(13 * _FINE)
    for value in ticks(low, high):
        x, y = place(0, value)
        draw.line([(x, y), place(end_s, value)], GRID, _FINE)
        draw.text((x - 12, y), f"{value:,.6g}", INK, small, "rm")
    for time_s in ticks(0, end_s, 8):
        x, y = place(time_s, low)
        draw.line([(x, y), (x, y + 10)], INK, _FINE)
        draw.text((x, y + 14), f"{time_s:g}", INK, small, "mt")
    draw.line([place(0, high), place(0, low), place(end_s, low)], INK, _FINE)
    draw.text((place(end_s / 2, 0)[0], _FINE * (_SIZE[1] - 6)), "Time (s)", INK, small, "md")
    draw.text((_FINE * 12, _FINE * 18), trace.label, INK, font(16 * _FINE), "lm")
    summary = found.summary
    facts = (
        [f"{summary.heart_rate_bpm:.1f} bpm"] if summary.heart_rate_bpm else [summary.status.value]
    )
    facts += [] if summary.ef_percent is None else [f"EF {summary.ef_percent:.0f} %"]
    draw.text((_FINE * _RIGHT, _FINE * 18), "    ".join(facts), INK, font(16 * _FINE), "rm")

    full = empty.copy()
    draw = ImageDraw.Draw(full)
    for run in runs(observation.times_s, trace.values):
        draw.line([place(*point) for point in run.tolist()], BLUE, 2 * _FINE, "curve")
    for beat in found.beats:
        for frame, colour in ((beat.ed_frame, BLUE), (beat.es_frame, VERMILION)):
            if frame is not None and np.isfinite(trace.values[frame]):
                draw.circle(
                    place(observation.times_s[frame], trace.values[frame]), 3.5 * _FINE, colour
                )
    pictures = [np.asarray(one.reduce(_FINE)) for one in (empty, full)]
    palette = Palette(pictures[1:], 100)
    ahead, behind = map(palette.indexed, pictures)

    def until(time_s: float) -> Array:
        x = round(place(time_s, low)[0] / _FINE)
        image = np.hstack([behind[:, :x], ahead[:, x:]])
        image[_TOP : _BOTTOM + 1, x] = GREYS - 1
        return image

    return palette, map(until, shown_s.tolist())
