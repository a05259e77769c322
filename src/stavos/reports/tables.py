"""summary.json, the CSV files and masks.tif."""

import hashlib
import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields
from io import BytesIO

import numpy as np
import tifffile

from stavos import __version__
from stavos.heart.observation import TRACKED, Examined, Measurements, Observation
from stavos.imaging.geometry import paste_rows
from stavos.results import Beat, Event, Heart, Summary
from stavos.settings import File, Settings
from stavos.storage.results import MASKS
from stavos.storage.sheets import records, table

#: Of summary.json and the tables. It rises when a field changes its meaning or goes.
FORMAT_VERSION = 1
_STRIP_ROWS = 24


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
        "atrial_area_px2": np.where(
            found.atrium.confidence >= TRACKED, found.atrium.area_px2, np.nan
        )
        if found.atrium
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
        "corrections": [one.label for one in settings.corrections],
    }
    provenance = {"version": __version__, "format": FORMAT_VERSION, **hashes, "settings": stated}
    document = json.dumps({**vars(summary), "provenance": provenance}, indent=2, allow_nan=False)
    return File("summary.json", f"{document}\n".encode())


def _deflated(pixels: bytes | memoryview) -> bytes:
    """A mask is all runs, so nothing else is sought."""
    compressor = zlib.compressobj(memLevel=2, strategy=zlib.Z_RLE)
    return compressor.compress(pixels) + compressor.flush()


def masks_file(heart: Examined, chamber: str) -> File:
    """Strips that the chamber does not reach are compressed once, not in every frame."""
    observation, tracking, fps = heart.observation, heart.trackings.get(chamber), heart.summary.fps
    height, width = observation.height_px, observation.width_px
    starts = range(0, height, _STRIP_ROWS)
    blanks = [_deflated(bytes(min(_STRIP_ROWS, height - start) * width)) for start in starts]

    def strips() -> Iterator[bytes]:
        if tracking is None:
            for _ in observation.times_s:
                yield from blanks
            return
        placements = observation.placements(tracking.masks.shape[1], chamber)
        for mask, placement in zip(tracking.masks, placements, strict=True):
            top, rows = paste_rows(mask, placement, (height, width), _STRIP_ROWS)
            for start, empty in zip(starts, blanks, strict=True):
                reached = top <= start < top + len(rows)
                yield _deflated(rows[start - top :][:_STRIP_ROWS].data) if reached else empty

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
    return File(MASKS[chamber], content.getvalue())
