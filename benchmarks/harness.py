"""Real videos, changed versions of them, and an analysis of frames that are already in memory."""

import csv
import os
from dataclasses import dataclass
from functools import cache, lru_cache
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image

from stavos.arrays import Array, Floats
from stavos.clip import Clip, Measurements, Tracking
from stavos.geometry import Window, axes, paste, pixel_grid, sample
from stavos.outlines import read_outline
from stavos.recordings import open_recording
from stavos.recordings.footage import Footage
from stavos.recordings.recording import Frame, Recording
from stavos.results import Summary
from stavos.services.analytics.verdict import measure
from stavos.services.segmenter.models import load_model
from stavos.services.segmenter.propagation import Model, propagate
from stavos.services.sta.chambers import Finder, finder_for
from stavos.services.sta.prepare import prepare
from stavos.settings import File, Settings

DATA = Path(os.environ.get("STAVOS_DATA", Path(__file__).parents[2] / "shared" / "data"))
VIDEOS = ("N0072", "N0076", "N0080", "N0084", "N0094", "R0016", "R0038")
OUTLINED = ("N0072", "N0076", "N0080", "R0016", "R0038")
FPS = 15.0


@cache
def reference(name: str) -> dict[str, str]:
    with (DATA / "medaka" / "reference.csv").open() as file:
        return next(row for row in csv.DictReader(file) if row["video"] == name)


@lru_cache(2)
def video(name: str) -> Array:
    recording = open_recording(DATA / "medaka" / f"{name}.avi")
    return np.stack([frame.pixels for frame in recording.frames()])


def outline(name: str, phase: str) -> tuple[int, Array]:
    """The frame and the mask of `ed` or `es`."""
    frame = int(reference(name)[f"{phase}_frame"])
    file = File.read(DATA / "medaka" / "outlines" / f"{name}_{frame}.json")
    return frame, read_outline(file.name, file.content, (480, 640)).mask


@dataclass(frozen=True)
class Result:
    clip: Clip
    tracking: Tracking | None
    found: Measurements

    @property
    def summary(self) -> Summary:
        return self.found.summary

    def mask(self, frame: int) -> Array:
        shape = self.clip.height_px, self.clip.width_px
        if self.tracking is None:
            return np.zeros(shape, bool)
        soft = self.tracking.masks[frame]
        return paste(soft, self.clip.placements(len(soft))[frame], shape) > 0


@cache
def _networks(model: str) -> tuple[Finder, Model]:
    return finder_for(model), load_model(model)


def footage_of(frames: Array | list[Array], times_s: Floats | None = None) -> Footage:
    stamps = np.arange(len(frames)) / FPS if times_s is None else times_s
    return Footage(Recording("memory", lambda: map(Frame, frames, stamps.tolist())))


def analyse(
    frames: Array | list[Array],
    times_s: Floats | None = None,
    guide: tuple[int, Array] | None = None,
    model: str = "compact",
) -> Result:
    settings = Settings()
    if guide:
        Image.fromarray(guide[1]).save(png := BytesIO(), "PNG")
        settings = Settings(guide=File("guide.png", png.getvalue()), guide_frame=guide[0])
    finder, network = _networks(model)
    found = prepare(
        footage_of(frames, times_s), settings, finder, network.crop_px, network.in_colour
    )
    tracking = propagate(network, [found.crop])[0] if found.crop else None
    return Result(found.clip, tracking, measure(found.clip, tracking))


def warped_beats(frame: Array, mask: Array, ef_percent: float) -> tuple[Array, Array, float]:
    """Four beats of ten frames made from one still; their masks; and those masks' own EF.

    The ventricle shrinks evenly, and the motion fades out over one more radius.
    """
    window, (x, y) = Window.around(mask, 0.5), pixel_grid(*mask.shape)
    x, y = x - window.x_px, y - window.y_px
    frames, masks = [], []
    for step in range(10):
        size = 1 - (1 - (1 - ef_percent / 100) ** (1 / 3)) * np.sin(np.pi * step / 10) ** 2
        beyond = np.maximum(np.hypot(x, y) / window.side_px / size - 1.4, 0)
        stretch = (1 + (1 / size - 1) * np.exp(-(beyond**2) / 2)).astype(np.float32)
        places = window.x_px + x * stretch, window.y_px + y * stretch
        frames.append(sample(frame, *places))
        masks.append(sample(mask.astype(np.float32), *places))
    volumes = [major * minor**2 for major, minor in map(axes, masks)]
    noisy = with_noise(np.stack(frames * 4), 2)
    return noisy, np.stack(masks * 4) > 0.5, 100 * (1 - volumes[5] / volumes[0])


def with_noise(frames: Array, spread: float) -> Array:
    rng = np.random.default_rng(0)
    noisy = (one + spread * rng.standard_normal(one.shape, np.float32) for one in frames)
    return np.stack([np.clip(one + 0.5, 0, 255).astype(np.uint8) for one in noisy])
