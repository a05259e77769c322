"""Every file of one recording's result."""

import base64
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import partial

import numpy as np

from stavos.heart.observation import Examined
from stavos.heart.preview import media_frames
from stavos.reports import pages
from stavos.reports.drawing import Animation
from stavos.reports.gifs import gifs
from stavos.reports.heart3d import heart3d_animation
from stavos.reports.mmode import mmode_png
from stavos.reports.overlay import overlay_animation
from stavos.reports.tables import hearts_table, masks_file, recording_tables, summary_file
from stavos.reports.trace import trace_animation, ventricle_trace
from stavos.reports.view import FLAG_SENTENCES, poincare_chart, trace_charts, view_of
from stavos.settings import File, Settings
from stavos.storage.results import heart_folder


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
    """A picture of what was not measured is left out."""
    observation, found, embedded = heart.observation, heart.measurements, {}
    with ThreadPoolExecutor(3) as pool:
        encoding = _gifs(pool, heart) if settings.media else {}
        files, view = recording_tables(observation, found), view_of(heart)
        if observation.outlined:
            files += [masks_file(heart, "ventricle"), masks_file(heart, "atrium")]
        if heart.tracking and heart.preview.mmode is not None:
            files.append(File("mmode.png", mmode_png(observation, heart.preview.mmode)))
            embedded["mmode"] = files[-1].content
        files += [File(f"{name}.gif", one.result()[0]) for name, one in encoding.items()]
    if "heart3d" in encoding:
        embedded["heart3d"] = encoding["heart3d"].result()[1]
    page = pages.report(
        "recording.html",
        name=observation.name,
        heart=number,
        summary=found.summary,
        sentences=FLAG_SENTENCES,
        view=view,
        embedded={name: base64.b64encode(one).decode() for name, one in embedded.items()},
        traces=trace_charts(view),
        poincare=poincare_chart(heart),
        guide=settings.guide,
        hashes=hashes,
    )
    return [*files, page, summary_file(found.summary, settings, hashes)]


def _gifs(pool: Executor, heart: Examined) -> dict[str, Future[tuple[bytes, bytes]]]:
    """Each whole, and as much of it as the page loops."""
    observation, found = heart.observation, heart.measurements
    frames = media_frames(observation.times_s)
    shown_s = observation.times_s[frames]

    def start(
        draw: Callable[[], Animation], loop: int = len(frames)
    ) -> Future[tuple[bytes, bytes]]:
        return pool.submit(lambda: gifs(draw(), shown_s, loop))

    started = {"overlay": start(partial(overlay_animation, heart, frames))}
    if trace := ventricle_trace(observation, found):
        started["trace"] = start(partial(trace_animation, observation, found, trace, shown_s))
    if found.summary.ef_percent is not None:
        # A whole number of beats keeps the page small and the loop seamless.
        period_s = float(np.median([beat.interval_s for beat in found.beats]))
        loop_s = max(1, min(2, shown_s[-1] // period_s)) * period_s
        draw = partial(heart3d_animation, observation, found.shapes, frames)
        started["heart3d"] = start(draw, max(1, int(np.abs(shown_s - loop_s).argmin())))
    return started
