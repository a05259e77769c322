"""summary.json, the CSV files and masks.tif."""

import csv
import hashlib
import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields
from io import BytesIO, StringIO
from typing import Any

import cv2
import numpy as np
import tifffile
from imagecodecs import zlibng_encode

from stavos import __version__
from stavos.heart.observation import Measurements, Observation, Tracking
from stavos.imaging.geometry import paste_rows
from stavos.results import Beat, Event, Heart, Summary
from stavos.settings import File, Settings

#: Of summary.json and the tables. It rises when a field changes its meaning or goes.
FORMAT_VERSION = 1
_STRIP_ROWS = 48


def as_text(text: str) -> str:
    """With an apostrophe in front of what a spreadsheet would run as a formula."""
    if text.lstrip()[:1] not in ("=", "+", "-", "@") and text[:1] not in ("\t", "\r"):
        return text
    try:
        float(text)
    except ValueError:
        return "'" + text
    return text


def _cell(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float):
        return f"{value:.8g}"
    return as_text(";".join(value) if isinstance(value, tuple) else str(value))


def table(name: str, header: Sequence[str], rows: Iterable[Iterable[Any]]) -> File:
    text = StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in (header, *rows))
    return File(name, text.getvalue().encode())


def records(name: str, kind: type, rows: Iterable[object], without: Sequence[str] = ()) -> File:
    """A column for each field of a dataclass."""
    header = [field.name for field in fields(kind) if field.name not in without]
    return table(name, header, ([getattr(row, column) for column in header] for row in rows))


def recording_tables(observation: Observation, found: Measurements) -> list[File]:
    shapes = found.shapes
    columns = {
        "frame": range(len(observation.times_s)),
        "time_s": observation.times_s,
        "area_px2": shapes.area_px2,
        "major_axis_px": shapes.major_axis_px,
        "minor_axis_px": shapes.minor_axis_px,
        "volume_px3": shapes.volume_px3,
        "confidence": shapes.confidence,
        "sta_score": observation.sta_scores
        if len(observation.sta_scores)
        else [None] * len(observation.times_s),
    }
    return [
        table("frames.csv", list(columns), zip(*columns.values(), strict=True)),
        records("beats.csv", Beat, found.beats),
        records("events.csv", Event, found.events),
    ]


def hearts_table(hearts: Sequence[Heart]) -> File:
    header = ["heart", "x_px", "y_px", *(field.name for field in fields(Summary))]
    rows = (
        [number, one.x_px, one.y_px, *vars(one.summary).values()]
        for number, one in enumerate(hearts, 1)
        if one.summary.heart_count != 0
    )
    return table("hearts.csv", header, rows)


def summary_file(summary: Summary, settings: Settings, hashes: Mapping[str, str]) -> File:
    stated = vars(settings) | {
        "guide": settings.guide and settings.guide.name,
        "guide_sha256": settings.guide and hashlib.sha256(settings.guide.content).hexdigest(),
    }
    provenance = {"version": __version__, "format": FORMAT_VERSION, **hashes, "settings": stated}
    document = json.dumps({**vars(summary), "provenance": provenance}, indent=2, allow_nan=False)
    return File("summary.json", f"{document}\n".encode())


def masks_file(observation: Observation, tracking: Tracking | None, fps: float | None) -> File:
    """Strips that the ventricle does not reach are compressed once, not in every frame."""
    height, width = observation.height_px, observation.width_px
    starts = range(0, height, _STRIP_ROWS)
    blank = {
        rows: bytes(zlibng_encode(bytes(rows * width)))
        for rows in (_STRIP_ROWS, height - starts[-1])
    }

    def strips() -> Iterator[bytes]:
        if tracking is None:
            for _ in observation.times_s:
                yield from (blank[min(_STRIP_ROWS, height - start)] for start in starts)
            return
        placements = observation.placements(tracking.masks.shape[1])
        for mask, placement in zip(tracking.masks, placements, strict=True):
            top, rows = paste_rows(mask, placement, (height, width))
            _, above, _, tall = cv2.boundingRect(rows)
            for start in starts:
                count = min(_STRIP_ROWS, height - start)
                if tall and start - tall < top + above < start + count:
                    strip, offset = np.zeros((count, width), np.uint8), top - start
                    reached = rows[max(-offset, 0) : count - offset]
                    strip[max(offset, 0) :][: len(reached)] = reached
                    yield bytes(zlibng_encode(strip.tobytes(), level=2))
                else:
                    yield blank[count]

    content, scale = BytesIO(), 1 / (observation.um_per_px or 1)
    metadata = {"axes": "TYX", "finterval": 1 / (fps or 1)}
    tifffile.imwrite(
        content,
        strips(),
        shape=(len(observation.times_s), height, width),
        dtype="uint8",
        imagej=True,
        compression="zlib",
        rowsperstrip=_STRIP_ROWS,
        resolution=(scale, scale),
        metadata=metadata | ({"unit": "um"} if observation.um_per_px else {}),
    )
    return File("masks.tif", content.getvalue())
