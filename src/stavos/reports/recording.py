"""Every file of one recording's result."""

import base64
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from PIL.Image import Image

from stavos.arrays import Floats
from stavos.heart.observation import Examined
from stavos.heart.preview import media_frames
from stavos.reports import pages
from stavos.reports.gifs import gifs
from stavos.reports.heart3d import heart3d_frames
from stavos.reports.mmode import mmode_png
from stavos.reports.overlay import overlay_frames
from stavos.reports.tables import hearts_table, masks_file, recording_tables, summary_file
from stavos.reports.trace import trace_frames, ventricle_trace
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
        drawing = _animations(heart) if settings.media else {}
        encoding = {name: pool.submit(gifs, *one) for name, one in drawing.items()}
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


def _animations(heart: Examined) -> dict[str, tuple[Iterator[Image], Floats, int]]:
    """Each with its frames' times, and how many of them the page loops."""
    observation, found = heart.observation, heart.measurements
    frames = media_frames(observation.times_s)
    shown_s = observation.times_s[frames]
    animations = {"overlay": (overlay_frames(heart, frames), shown_s, len(frames))}
    if trace := ventricle_trace(observation, found):
        animations["trace"] = trace_frames(observation, found, trace, shown_s), shown_s, len(frames)
    if found.summary.ef_percent is not None:
        # A whole number of beats keeps the page small and the loop seamless.
        period_s = float(np.median([beat.interval_s for beat in found.beats]))
        count = max(
            1, int(np.abs(shown_s - max(1, min(2, shown_s[-1] // period_s)) * period_s).argmin())
        )
        animations["heart3d"] = heart3d_frames(observation, found.shapes, frames), shown_s, count
    return animations
