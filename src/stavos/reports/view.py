"""What the viewer shows of one heart. Its report holds it as JSON, which the review page reads."""

import base64
import json
import re
from itertools import pairwise
from typing import Any

import numpy as np
from markupsafe import Markup

from stavos.arrays import Floats
from stavos.heart.observation import TRACKED, Examined
from stavos.heart.preview import stretches
from stavos.imaging.geometry import Window, compose, invert
from stavos.imaging.jpeg import from_jpeg
from stavos.outlines.writing import polygon_of
from stavos.reports.charts import Chart
from stavos.reports.drawing import BLUE, INK, ORANGE, PURPLE, VERMILION, padded_range
from stavos.reports.trace import Trace, atrium_trace, runs, ventricle_trace
from stavos.results import Flag

View = dict[str, Any]
_EVENT_COLOURS = {"pause": VERMILION, "arrest": VERMILION, "av_block": PURPLE, "premature": ORANGE}
FLAG_SENTENCES = {
    Flag.MOVED: "The embryo moved, or its heart was out of sight for a while.",
    Flag.TRUNCATED: "The file breaks off; the frames before the break were used.",
    Flag.FRAME_GAP: "Frames are missing or repeated; intervals across the gap are left out.",
}


def event_name(kind: str) -> str:
    return {"av_block": "AV block", "premature": "early beat"}.get(kind, kind.replace("_", " "))


def view_of(heart: Examined) -> View:
    seen, preview, found = heart.observation, heart.preview, heart.measurements
    size, shown = len(from_jpeg(preview.jpegs[0])), stretches(seen, preview.start)
    jpegs = dict(zip(preview.indexes.tolist(), preview.jpegs, strict=True))
    frames = sorted({frame for _, some in shown for frame in some.tolist()})
    placements, outlines = preview.placements(seen, size), {frame: {} for frame in frames}  # type: ignore[var-annotated]
    for chamber, tracking in heart.trackings.items():
        own = seen.placements(tracking.masks.shape[1], chamber)
        for frame in frames:
            polygon = polygon_of(
                tracking.masks[frame], compose(invert(placements[frame]), own[frame])
            )
            outlines[frame][chamber] = polygon.round(1).tolist()
    traces = [
        ("ventricle", ventricle_trace(seen, found), found.ventricle_beats_s),
        ("atrium", atrium_trace(seen, found), found.atrium_beats_s),
    ]
    middle = (size - 1) / 2
    return {
        "size": [size, size],
        "frame_size": [seen.width_px, seen.height_px],
        "window": list(vars(Window(middle, middle, size).through(placements[frames[0]])).values()),
        "place": [seen.x_px, seen.y_px],
        "times": seen.times_s.round(4).tolist(),
        "pictures": {
            frame: "data:image/jpeg;base64," + base64.b64encode(jpegs[frame]).decode()
            for frame in frames
        },
        "outlines": outlines,
        "doubted": np.flatnonzero(found.shapes.confidence < TRACKED).tolist(),
        "has_mmode": bool(heart.tracking),
        "stills": _stills(heart, shown[0][1].tolist()),
        "stretches": [
            {"label": event_name(kind) or "usual beats", "frames": some.tolist()}
            for kind, some in shown
        ],
        "beats": [[one.ed_frame, one.es_frame] for one in found.beats if one.es_frame],
        "events": [vars(one) | {"label": event_name(one.kind)} for one in found.events],
        "traces": [_trace(*one) for one in traces if one[1]],  # type: ignore[arg-type]
    }


def _stills(heart: Examined, frames: list[int]) -> list[dict[str, Any]]:
    if heart.summary.ef_percent is None:
        frame = frames[len(frames) // 8]
        return [{"label": f"At {heart.observation.times_s[frame]:.2f} s", "frame": frame}]
    areas = heart.measurements.shapes.area_px2
    full = max(frames[: len(frames) // 2 + 1], key=areas.__getitem__)
    empty = min(frames[frames.index(full) :], key=areas.__getitem__)
    return [{"label": "End-diastole", "frame": full}, {"label": "End-systole", "frame": empty}]


def _trace(chamber: str, trace: Trace, beats_s: Floats) -> dict[str, Any]:
    return {
        "chamber": chamber,
        "label": trace.label.replace("^2", "²").replace("(um", "(µm"),
        "values": [float(f"{one:.5g}") if one == one else None for one in trace.values.tolist()],
        "range": trace.range,
        "beats": beats_s.round(4).tolist(),
    }


def view_in(report: bytes) -> View | None:
    found = re.search(rb'<script type="application/json" id="view">(.*?)</script>', report, re.S)
    return dict(json.loads(found[1])) if found else None


def trace_charts(view: View) -> list[Markup]:
    times_s, charts = np.array(view["times"], float), []
    for trace in view["traces"]:
        low, high = map(float, trace["range"])
        chart, named = Chart(120, (0, times_s[-1]), (low, high), "Time (s)", trace["label"]), set()
        for event in view["events"]:
            name = "" if event["kind"] in named else event["label"]
            named.add(event["kind"])
            end_s = event["time_s"] + event["duration_s"]
            chart.band(event["time_s"], end_s, _EVENT_COLOURS.get(event["kind"], INK), name)
        values, beats_s = np.array(trace["values"], float), np.array(trace["beats"], float)
        for run in runs(times_s, values):
            chart.line(run, BLUE if trace["chamber"] == "ventricle" else ORANGE)
            within_s = beats_s[(beats_s >= run[0, 0]) & (beats_s <= run[-1, 0])]
            chart.dots(np.column_stack([within_s, np.interp(within_s, *run.T)]), INK)
        charts.append(chart.svg())
    return charts


def poincare_chart(heart: Examined) -> Markup | None:
    beats = heart.measurements.beats
    pairs = 1000 * np.array(
        [
            (beat.interval_s, following.interval_s)
            for beat, following in pairwise(beats)
            if abs(beat.time_s + beat.interval_s - following.time_s) < 1e-6
        ]
    )
    if not len(pairs):
        return None
    # A fixed share of the interval, so that a steady heart looks steady.
    span = padded_range(np.append(pairs, np.median(pairs) * np.array([0.8, 1.2])))
    chart = Chart(240, span, span, "Interval (ms)", "Next interval (ms)")
    chart.line(np.column_stack([span, span]), INK, dashed=True)
    chart.dots(pairs, BLUE)
    return chart.svg()
