"""Every file of one recording's result."""

import base64
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from markupsafe import Markup

from stavos.heart.observation import Examined, Measurements, Observation
from stavos.reports import pages
from stavos.reports.charts import Chart
from stavos.reports.drawing import (
    BLUE,
    INK,
    ORANGE,
    PURPLE,
    VERMILION,
    padded_range,
)
from stavos.reports.gifs import gifs
from stavos.reports.heart3d import heart3d_frames
from stavos.reports.overlay import overlay_frames
from stavos.reports.tables import hearts_table, masks_file, recording_tables, summary_file
from stavos.reports.trace import Trace, runs, trace_frames, ventricle_trace
from stavos.settings import File, Settings
from stavos.storage.results import heart_folder

_EVENT_COLOURS = {"pause": VERMILION, "arrest": VERMILION, "av_block": PURPLE, "premature": ORANGE}


def render_recording(
    hearts: Sequence[Examined], settings: Settings, hashes: Mapping[str, str]
) -> list[File]:
    """The first heart's files, with the others' in folders. Its summary.json is last."""
    files = [hearts_table([one.heart for one in hearts])]
    for number, heart in reversed(list(enumerate(hearts, 1))):
        own = _heart_files(heart, number, settings, hashes)
        files += [File(heart_folder(number) + one.name, one.content) for one in own]
    return files


def _heart_files(
    heart: Examined, number: int, settings: Settings, hashes: Mapping[str, str]
) -> list[File]:
    """A GIF of what was not measured is left out."""
    observation, tracking, preview, found = (
        heart.observation,
        heart.tracking,
        heart.preview,
        heart.measurements,
    )
    shown_s, trace = observation.times_s[preview.indexes], ventricle_trace(observation, found)
    # The page loops a whole number of beats, which keeps it small and the loop seamless.
    period_s = float(np.median([beat.interval_s for beat in found.beats])) if found.beats else 1.0
    beats = max(1, min(2, (shown_s[-1] - shown_s[0]) // period_s))
    count = max(1, int(np.abs(shown_s - shown_s[0] - beats * period_s).argmin()))

    animations = {"overlay": overlay_frames(observation, preview, tracking, found.shapes)}
    if settings.media and trace:
        animations["trace"] = trace_frames(observation, found, trace, shown_s)
    if settings.media and found.summary.ef_percent is not None:
        animations["heart3d"] = heart3d_frames(observation, found.shapes, preview.indexes)
    # Without media, only the page's loop is drawn.
    drawn_s = shown_s if settings.media else shown_s[:count]
    with ThreadPoolExecutor(len(animations)) as pool:
        encoding = pool.map(lambda frames: gifs(frames, drawn_s, count), animations.values())
        files = recording_tables(observation, found)
        if observation.outlined:
            files.append(masks_file(observation, tracking, found.summary.fps))
        encoded = dict(zip(animations, encoding, strict=True))
    if settings.media:
        files += [File(f"{name}.gif", whole) for name, (whole, _) in encoded.items()]
    loops = {name: base64.b64encode(loop).decode() for name, (_, loop) in encoded.items()}
    page = pages.report(
        "recording.html",
        name=observation.name,
        heart=number,
        place=(observation.x_px, observation.y_px),
        summary=found.summary,
        events=found.events,
        loops=loops,
        traces=_traces(observation, found, trace),
        poincare=_poincare(found),
        guide=settings.guide,
        hashes=hashes,
    )
    return [*files, page, summary_file(found.summary, settings, hashes)]


def _traces(observation: Observation, found: Measurements, ventricle: Trace | None) -> list[Markup]:
    shown = [(ventricle, BLUE, found.ventricle_beats_s)] if ventricle else []
    if len(found.atrium_beats_s) and len(observation.atrium_signal):
        atrium = Trace("Atrium signal (no unit)", observation.atrium_signal)
        shown.append((atrium, ORANGE, found.atrium_beats_s))
    charts = []
    for trace, colour, beats_s in shown:
        label = trace.label.replace("^2", "²").replace("(um", "(µm")
        chart = Chart(
            900, 200, (0, observation.times_s[-1]), padded_range(trace.values), "Time (s)", label
        )
        named = set()
        for event in found.events:
            name = "" if event.kind in named else event.kind.replace("_", " ").replace("av", "AV")
            named.add(event.kind)
            chart.band(
                event.time_s,
                event.time_s + event.duration_s,
                _EVENT_COLOURS.get(event.kind, INK),
                name,
            )
        for run in runs(observation.times_s, trace.values):
            chart.line(run, colour)
        known = np.isfinite(trace.values)
        levels = np.interp(beats_s, observation.times_s[known], trace.values[known])
        chart.dots(np.column_stack([beats_s, levels]), INK)
        charts.append(chart.svg())
    return charts


def _poincare(found: Measurements) -> Markup | None:
    pairs = 1000 * np.array(
        [
            (beat.interval_s, following.interval_s)
            for beat, following in zip(found.beats, found.beats[1:], strict=False)
            if abs(beat.time_s + beat.interval_s - following.time_s) < 1e-6
        ]
    )
    if not len(pairs):
        return None
    # A fixed share of the interval, so that a steady heart looks steady.
    span = padded_range(np.append(pairs, np.median(pairs) * np.array([0.8, 1.2])))
    chart = Chart(330, 320, span, span, "Interval (ms)", "Next interval (ms)")
    chart.line(np.column_stack([span, span]), INK, dashed=True)
    chart.dots(pairs, BLUE)
    return chart.svg()
