"""Seeded recordings with known answers: real hearts and phantoms, as other labs might film them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from benchmarks.animals import ANIMALS, Animal, animal
from benchmarks.medaka import VIDEOS
from stavos.arrays import Array, Floats
from stavos.imaging.geometry import Window, to_grey
from stavos.phantom.edits import glare, shaken, with_clock
from stavos.phantom.film import PAUSE_S, film, write_video
from stavos.phantom.trials import FLAGS, random_phantom
from stavos.recordings import open_recording

RHYTHM_FLAGS = frozenset({"pause", "irregular", "av_block", "alternans"})
#: The slowest real camera's. Below it, rates are withheld by design: a faster heart could alias.
_LEAST_FPS = 9.6
_NOISE = np.random.default_rng(0).standard_normal(1 << 23, np.float32)


@dataclass(frozen=True)
class Truth:
    """Of one heart. A beat that the clip's edge cuts may count or not, so rates have a range."""

    rates_bpm: tuple[float, float]
    flags: frozenset[str]
    possible: frozenset[str]


@dataclass(frozen=True)
class Case:
    story: str
    frames: Array
    times_s: Floats
    #: Left to right; none in a dead twin.
    hearts: tuple[Truth, ...]


def cases(seed: int, number: int) -> Iterator[Case]:
    """A living case, and its dead twin: one of its frames, filmed in the same way."""
    rng = np.random.default_rng([seed, number])
    story, tiled = [], rng.random() < 0.08
    if tiled:
        pair = [animal(name) for name in rng.choice(VIDEOS, 2, replace=False)]
        length_s = rng.uniform(4, 10)
        hearts = [_cut(rng, one, length_s) for one in pair]
        count = min(len(one.frames) for one in hearts)
        frames = np.concatenate([one.frames[:count] for one in hearts], 2)
        source = replace(hearts[0], frames=frames, times_s=hearts[0].times_s[:count])
        story.append(" beside ".join(one.name for one in pair))
    else:
        drawn = rng.random() < 0.2
        source = _phantom(rng, story) if drawn else _real(rng, story)
        hearts = [source := _framed(rng, source, story)]
    # Another camera's rate, or a heart that a drug or the cold has slowed.
    pace = 1.0 if rng.random() < 0.6 or source.name == "phantom" else rng.uniform(0.5, 1.5)
    pace = max(pace, _LEAST_FPS * float(np.median(np.diff(source.times_s))))
    pace = min(pace, source.times_s[-1] / 3)
    times_s, filming = source.times_s / pace, int(rng.integers(1 << 30))
    story.append(f"{times_s[-1]:.1f} s at {1 / np.median(np.diff(times_s)):.1f} fps")
    truths = [_truth(one, pace) for one in hearts]
    still = np.broadcast_to(source.frames[rng.integers(len(times_s))], source.frames.shape)
    for frames, alive in ((source.frames, True), (still, False)):
        told = [*story] if alive else ["dead", *story]
        rng = np.random.default_rng(filming)
        frames = _filmed(rng, frames, times_s, told)
        may_freeze = times_s[-1] > 7 and not any(one.flags for one in truths)
        if rng.random() < 0.15 and may_freeze and source.name != "phantom":
            start = int(rng.integers(5, len(frames) - 5))
            frames[start : np.searchsorted(times_s, times_s[start] + rng.uniform(0.7, 2))] = frames[
                start
            ]
            told.append(f"frozen at {start}")
        if rng.random() < 0.25:
            frames = _compressed(rng, frames, told)
        yield Case(", ".join(told), frames, times_s, tuple(truths) if alive else ())


def _truth(one: Animal, pace: float) -> Truth:
    beats_s, end_s = one.beats_s, one.times_s[-1]
    period_s = float(np.median(np.diff(beats_s)))
    spans = [
        beats_s[(beats_s > first * period_s) & (beats_s < end_s - last * period_s)]
        for first in (-0.5, 0, 0.5, 1)
        for last in (-0.5, 0, 0.5, 1)
    ]
    rates = [60 * pace / np.diff(span).mean() for span in spans if len(span) > 1]
    flags, possible = set(one.flags), set(one.possible)
    for before in np.flatnonzero(np.diff(beats_s) > 1.7 * period_s):
        start_s, stop_s = beats_s[before : before + 2]
        if stop_s > 0 and start_s < end_s:
            (flags if start_s > period_s and stop_s < end_s - period_s else possible).add("pause")
    return Truth((min(rates), max(rates)), frozenset(flags), frozenset(possible))


def _phantom(rng: np.random.Generator, story: list[str]) -> Animal:
    phantom = random_phantom(int(rng.integers(1 << 30)))
    if phantom.condition in ("dead", "empty"):
        weak = phantom.condition == "dead" and 60 * phantom.fps / phantom.rate_bpm > 6
        phantom = replace(phantom, condition="healthy", weak_beats=0.6 if weak else 1)
    drawn = film(replace(phantom, noise=0))
    flags = FLAGS.get(phantom.condition, set()) | (
        {"alternans"} if phantom.weak_beats < 1 else set()
    )
    possible = set()
    if phantom.condition == "pause" and PAUSE_S * phantom.rate_bpm / 60 < 0.75:
        flags, possible = set(), {"pause", "irregular"}  # a pause is 0.7 of a period or more
    story.append(
        f"phantom {phantom.seed} {phantom.condition}" + " alternans" * ("alternans" in flags)
    )
    window = Window.around(drawn.masks[0], 2.2)
    heart_px = np.array([window.x_px, window.y_px, window.side_px])
    return Animal(
        "phantom",
        drawn.frames,
        drawn.times_s,
        drawn.beats_s,
        heart_px,
        flags=frozenset(flags) & RHYTHM_FLAGS,
        possible=frozenset(possible),
    )


def _real(rng: np.random.Generator, story: list[str]) -> Animal:
    one, event = animal(rng.choice(ANIMALS)), rng.random()
    story.append(one.name)
    if event < 0.1 and one.name not in ("snail.mp4", "N0076"):
        return _paused(rng, _cut(rng, one, rng.uniform(5, 9)), story)
    if event < 0.45 and one.name.startswith("R"):  # seen from below, the chambers lie apart
        return _cut(rng, _blocked(rng, one, story), 10)
    one = _cut(rng, one, float(np.exp(rng.uniform(np.log(3), np.log(12)))))
    if rng.random() < 0.2 and np.median(np.diff(one.beats_s)) / np.median(np.diff(one.times_s)) > 9:
        story.append("every second frame")
        return replace(one, frames=one.frames[::2], times_s=one.times_s[::2])
    return one


def _cut(rng: np.random.Generator, one: Animal, length_s: float) -> Animal:
    count = min(len(one.times_s), int(np.searchsorted(one.times_s, length_s)) + 2)
    kept = np.s_[(start := int(rng.integers(len(one.times_s) - count + 1))) : start + count]
    start_s = one.times_s[start]
    return replace(
        one,
        frames=one.frames[kept],
        times_s=one.times_s[kept] - start_s,
        beats_s=one.beats_s - start_s,
    )


def _paused(rng: np.random.Generator, one: Animal, story: list[str]) -> Animal:
    count, step_s = len(one.frames), float(np.median(np.diff(one.times_s)))
    at, held = int(count * rng.uniform(0.35, 0.65)), round(rng.uniform(1, 2.5) / step_s)
    story.append(f"paused at {at} for {held}")
    order = np.r_[:at, [at] * held, at:count]
    steps_s = np.insert(np.diff(one.times_s), at, [step_s] * held)
    return replace(
        one,
        frames=one.frames[order],
        times_s=np.append(0, steps_s.cumsum()),
        beats_s=one.beats_s + held * step_s * (one.beats_s > one.times_s[at]),
    )


def _blocked(rng: np.random.Generator, one: Animal, story: list[str]) -> Animal:
    """The ventricle stays full through every second beat, or through one, and the rest goes on."""
    fullest = np.searchsorted(one.times_s, one.beats_s - one.lead_s - 1e-6)
    single = rng.random() < 0.5
    skipped = [int(rng.integers(7, 13))] if single else list(range(1, len(fullest) - 1, 2))
    story.append("one blocked beat" if single else "2:1 block")
    inside = cv2.GaussianBlur(cv2.dilate(one.ventricle, np.ones((7, 7))), (0, 0), 2)[..., None]
    frames = one.frames.copy()
    for beat in skipped:
        during = np.s_[fullest[beat] : fullest[beat + 1]]
        frames[during] = inside * frames[fullest[beat]] + (1 - inside) * frames[during]
    end = len(frames) if single else fullest[skipped[-1] + 1]
    return replace(
        one,
        frames=frames[:end],
        times_s=one.times_s[:end],
        beats_s=np.delete(one.beats_s, skipped),
        flags=frozenset({"av_block"}),
    )


def _framed(rng: np.random.Generator, one: Animal, story: list[str]) -> Animal:
    """Cropped close, shrunk, or lost in a large still picture; and turned."""
    frames, (x, y, width), way = one.frames, one.heart_px, rng.random()
    if one.name == "phantom":  # these come in every size already
        return one
    if way < 0.25:
        reach = width * rng.uniform(0.4, 0.9)
        rows, columns = (np.s_[max(0, int(at - reach)) : int(at + reach)] for at in (y, x))
        frames = frames[:, rows, columns]
        story.append(f"cropped to {2 * reach / width:.1f} hearts")
    elif way < 0.55:
        width_px = float(np.exp(rng.uniform(np.log(15), np.log(0.8 * width))))
        size = [max(16, round(side * width_px / width)) for side in frames.shape[2:0:-1]]
        frames = np.stack([cv2.resize(one, size, interpolation=cv2.INTER_AREA) for one in frames])
        story.append(f"heart of {width_px:.0f} px")
        if way < 0.4:
            ground = cv2.resize(animal("N0080").frames[0], (400, 320))
            ground = ground if frames.ndim == 4 else to_grey(ground)
            left, top = (
                rng.integers(max(1, room - side))
                for room, side in zip((400, 320), size, strict=True)
            )
            large = np.repeat(ground[None], len(frames), 0)
            part = large[:, top : top + size[1], left : left + size[0]]
            part[:] = frames[:, : part.shape[1], : part.shape[2]]
            frames = large
            story.append("in a large frame")
    return replace(one, frames=np.rot90(frames, int(rng.integers(4)), (1, 2)))


def _filmed(rng: np.random.Generator, frames: Array, times_s: Floats, story: list[str]) -> Array:
    count, shape = len(frames), frames.shape[1:3]
    pictures = [np.ascontiguousarray(one) for one in frames]
    if frames.ndim == 4 and rng.random() < 0.5:
        pictures = [to_grey(one) for one in pictures]
        story.append("grey")
    if rng.random() < 0.15:
        size_px, periodic = rng.uniform(0.2, 2), rng.random() < 0.5
        turns = 2 * np.pi * rng.uniform(0.8, 4) * times_s[:, None] + rng.uniform(0, 7, 2)
        path = np.sin(turns) if periodic else rng.standard_normal((count, 2))
        pictures = shaken(pictures, size_px * path)
        story.append(f"{'swaying' if periodic else 'shaken'} by {size_px:.1f} px")
    gain, offset, noise = 1.0, 0.0, float(np.exp(rng.uniform(0, np.log(6))))
    if (way := rng.random()) < 0.3:
        gain = rng.uniform(0.25, 0.7)
        offset, noise = (0, noise * gain**0.5) if way < 0.15 else (150 * (1 - gain), noise)
        story.append(f"{'dim' if way < 0.15 else 'contrast'} {gain:.2f}")
    elif way < 0.37:
        gain, offset = -1, 255
        story.append("negative")
    story.append(f"noise {noise:.1f}")
    lamp, dazzle = np.ones(count), 0.0
    if rng.random() < 0.12:
        lamp += rng.uniform(0.005, 0.03) * np.sin(2 * np.pi * rng.uniform(0.7, 4) * times_s)
        story.append("flicker")
    if rng.random() < 0.12:
        dazzle = rng.uniform(1, 6)
        story.append(f"glare {dazzle:.1f}")
    filmed, patches = np.empty((count, *pictures[0].shape), np.uint8), glare(rng, count, shape)
    for target, picture, light in zip(filmed, pictures, lamp.tolist(), strict=True):
        grain = _NOISE[rng.integers(len(_NOISE) - picture.size) :][: picture.size]
        grain = np.float32(noise) * grain.reshape(picture.shape) + np.float32(light * offset)
        if dazzle:
            grain += (dazzle * next(patches)).reshape(*shape, *[1] * (picture.ndim - 2))
        target[:] = cv2.addWeighted(picture, gain * light, grain, 1, 0, dtype=cv2.CV_8U)
    if rng.random() < 0.12 and min(shape) >= 120:
        story.append("clock")
        return with_clock(filmed, times_s, rng)
    return filmed


def _compressed(rng: np.random.Generator, frames: Array, story: list[str]) -> Array:
    codec = str(rng.choice(["mjpeg", "mpeg4", "libx264"]))
    story.append(codec)
    even = frames[:, : frames.shape[1] // 2 * 2, : frames.shape[2] // 2 * 2]
    with TemporaryDirectory() as folder:
        options = {"preset": "veryfast", "g": str(rng.choice([12, 30, 250]))}
        write_video(
            path := Path(folder, "case.mkv"),
            np.ascontiguousarray(even),
            np.arange(len(even)) / 25,
            codec,
            options if codec == "libx264" else None,
        )
        return np.stack([frame.pixels for frame in open_recording(path).frames()])
