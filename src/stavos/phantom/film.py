"""A phantom recording, and what a right analysis says of it."""

from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Literal

import av
import numpy as np

from stavos.arrays import Array, Floats
from stavos.imaging.geometry import pixel_grid
from stavos.phantom.styles import Style, random_scene
from stavos.phantom.timing import Cycle

Condition = Literal[
    "healthy", "pause", "arrest", "block", "dropped", "premature", "jump", "gap", "dead", "empty"
]
PAUSE_S = 2.0


@dataclass(frozen=True)
class Phantom:
    seed: int = 0
    rate_bpm: float = 120.0
    ef_percent: float = 45.0
    #: `block` is 2:1 AV block, and `dropped` one blocked beat. Events come half way through.
    condition: Condition = "healthy"
    fps: float = 15.0
    length_s: float = 8.0
    width_px: int = 320
    height_px: int = 240
    #: The full ventricle's radius.
    radius_px: float = 36.0
    #: In grey levels of 255.
    noise: float = 2.0
    contrast: float = 1.0
    #: From -1, a bold wall, to 1, a wall that hardly shows.
    faint: float = -1.0
    in_colour: bool = True
    #: The SD of the intervals, as a share of the period.
    variability: float = 0.01
    #: Every second beat of the ventricle contracts by this share of the others. Below 1: alternans.
    weak_beats: float = 1.0
    style: Style = "medaka"


DEMO = Phantom(seed=6, rate_bpm=108, fps=25, length_s=6, width_px=480, height_px=360, radius_px=60)
DEMO_UM_PER_PX = 1.0


@dataclass(frozen=True)
class Film:
    #: uint8 T x H x W (x 3), and T x H x W booleans.
    frames: Array
    masks: Array
    times_s: Floats
    #: When the ventricle is half way through each ejection that the frames span.
    beats_s: Floats
    ef_percent: float
    atrium_masks: Array
    #: From half way through the atrium's emptying to half way through the ventricle's.
    av_delay_s: float

    @property
    def rate_bpm(self) -> float | None:
        return float(60 / np.diff(self.beats_s).mean()) if len(self.beats_s) > 2 else None


def film(phantom: Phantom) -> Film:
    rng = np.random.default_rng(phantom.seed)
    scene = random_scene(rng, phantom.ef_percent, phantom.style, faint=phantom.faint)
    is_medaka = phantom.style == "medaka"
    cycle, reach = Cycle.random(rng, not is_medaka), 4.5 if is_medaka else 6
    period_s, middle_s = 60 / phantom.rate_bpm, phantom.length_s / 2
    times_s = np.arange(round(phantom.length_s * phantom.fps)) / phantom.fps
    if phantom.condition == "gap":
        times_s[times_s > middle_s] += PAUSE_S
    atrial_s, ventricular_s = _beat_times(rng, phantom, times_s[-1])
    states = cycle.contractions(times_s, period_s, atrial_s, ventricular_s)
    states[np.searchsorted(ventricular_s, times_s) % 2 == 1, 0] *= phantom.weak_beats

    x, y = pixel_grid(phantom.height_px, phantom.width_px)
    room = np.maximum(
        np.array([phantom.width_px, phantom.height_px]) / 2 / phantom.radius_px - 2.8, 0
    )
    shift = rng.uniform(-1, 1, 2) * np.minimum(room, 2)
    offset = (shift if is_medaka else (shift / 2 + scene.chambers[1].centre / 2)).tolist()
    x, y = (
        (x - x.mean()) / phantom.radius_px + offset[0],
        (y - y.mean()) / phantom.radius_px + offset[1],
    )
    brightest = 99.9 if scene.dark_ground else 99
    exposure = 225 / np.percentile(scene.draw(states[0], x, y, rng), brightest)

    def expose(light: Array) -> Array:
        light = 140 + (light * np.float32(exposure) - 140) * np.float32(phantom.contrast)
        grey = np.array([0.299, 0.587, 0.114], np.float32)
        return np.asarray(light if phantom.in_colour else light @ grey)

    still = expose(scene.draw(states[0], x, y, rng))
    if phantom.condition == "empty":
        shading = 190 - 30 * (x**2 + y**2) / (x**2 + y**2).max()
        still = np.broadcast_to(shading.T, still.T.shape).T
    frames = np.empty((len(times_s), *still.shape), np.uint8)
    masks = np.zeros((2, *frames.shape[:3]), bool)
    jumped = False
    for index, state in enumerate(states):
        if phantom.condition == "jump" and times_s[index] > middle_s and not jumped:
            jumped, x, y = True, x - offset[0] - 0.7, y - offset[1] + 0.4
            still = expose(scene.draw(state, x, y, rng))
        light = still + np.float32(phantom.noise) * rng.standard_normal(still.shape, np.float32)
        if phantom.condition not in ("dead", "empty"):  # only the heart's surroundings change
            near = np.ix_(np.abs(y[:, 0]) < reach, np.abs(x[0]) < reach)
            light[near] += expose(scene.draw(state, x[near], y[near], rng)) - still[near]
            for chamber in (0, 1):
                coverage = scene.coverage(chamber, state[chamber], x[near], y[near], 0.01)
                masks[chamber, index][near] = coverage > 0.5
        frames[index] = np.clip(light + 0.5, 0, 255)

    ejections_s = ventricular_s + period_s * cycle.systole / 2
    shown_s = ejections_s[(ejections_s > 0) & (ejections_s < times_s[-1])]
    delay_s = period_s * (cycle.lead + (cycle.systole - cycle.atrial_systole) / 2)
    return Film(frames, masks[0], times_s, shown_s, scene.ef_percent, masks[1], delay_s)


def _beat_times(rng: np.random.Generator, phantom: Phantom, end_s: float) -> tuple[Floats, Floats]:
    """Of the atrium and of the ventricle."""
    period_s = 60 / phantom.rate_bpm
    intervals = period_s * (
        1 + phantom.variability * rng.standard_normal(int(end_s / period_s) + 6)
    )
    beats = np.cumsum(intervals) - period_s * (3 + rng.random())
    middle = int(np.searchsorted(beats, phantom.length_s / 2))
    match phantom.condition:
        case "pause":
            beats[middle:] += PAUSE_S
        case "arrest":
            beats = beats[:middle]
        case "premature":
            beats[middle] -= 0.3 * period_s
        case "block":
            return beats, beats[::2]
        case "dropped":
            return beats, np.delete(beats, middle)
        case "dead" | "empty":
            beats = beats[:0]
    return beats, beats


def write_video(
    path: Path,
    frames: Array,
    times_s: Floats,
    codec: str = "mjpeg",
    options: dict[str, str] | None = None,
) -> None:
    """In the container that `path` names, with each frame at its own time."""
    step_s = float(np.median(np.diff(times_s)))
    rate = Fraction(1 / step_s).limit_denominator(1000)
    # AVI counts time in whole frames.
    tick = 1 / rate if path.suffix.lower() == ".avi" else Fraction(1, 1000)
    if codec == "libx264":  # or its bytes differ from run to run
        options = {"x264-params": "cpu-independent=1", **(options or {})}
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, rate, options)
        assert isinstance(stream, av.VideoStream)
        # x264 gives other bytes on another number of threads.
        stream.codec_context.thread_count = 1
        stream.codec_context.height, stream.codec_context.width = frames.shape[1:3]
        stream.time_base = stream.codec_context.time_base = tick
        stream.codec_context.pix_fmt = {"mjpeg": "yuvj420p", "ffv1": "bgr0"}.get(codec, "yuv420p")
        if codec in ("mjpeg", "mpeg4"):
            stream.codec_context.qmin = stream.codec_context.qmax = 3
        for pixels, time_s in zip(frames, times_s, strict=True):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24" if pixels.ndim == 3 else "gray")
            frame.pts, frame.time_base = round(time_s / tick), tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
