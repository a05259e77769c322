"""Carry guide masks backwards and forwards through many clips at once."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, repeat
from typing import Any, Protocol

import cv2
import numpy as np

from stavos.arrays import Array, Floats
from stavos.errors import InputError
from stavos.heart.observation import TRACKED, Crop, Tracking
from stavos.imaging.geometry import VIEWS, invert, resample, scale_of, signed_distance, turn
from stavos.imaging.same_phase import SamePhase
from stavos.imaging.thinning import Thinned
from stavos.runtime.process import core_count

#: The views' sides, as shares of the crop's.
_ZOOMS = (0.86, 1.0, 0.92, 1.04, 0.98, 0.88, 1.02, 0.94)
#: A runtime's own tensors, batch first.
Tensors = Sequence[Any]


class Model(Protocol):
    """The three graphs of `stavos.networks.graphs`, in some runtime."""

    crop_px: int
    in_colour: bool
    #: Whether it was trained on frames averaged with those of the same phase in other beats.
    averages_same_phase: bool
    takes_any_size: bool
    trained_on: tuple[str, ...]
    sha256: str
    #: How many frames are worth encoding at a time.
    batch_frames: int
    #: Whether a batch takes one core, so that several are best run side by side.
    single_threaded: bool

    def upload(self, array: Array) -> Any: ...
    def download(self, tensors: Tensors) -> Array: ...
    def encode(self, frames: Any) -> Tensors: ...
    def start(self, *inputs: Any) -> Tensors: ...
    def step(self, *inputs: Any) -> Tensors: ...


def check_crop(crop: Crop, size_px: int, in_colour: bool) -> None:
    wanted = (size_px, size_px, 3 if in_colour else 1)
    if crop.frames.shape[1:] != wanted or crop.guide_mask.shape != wanted[:2]:
        raise InputError(f"the model takes crops of {wanted}, not {crop.frames.shape[1:]}")
    guides = (crop.guide_frame, *crop.blurred)
    if not 0 <= min(guides) <= max(guides) < len(crop.frames) or crop.guide_mask.max() < 128:
        raise InputError("the guide is empty, or its frame is not in the crop")
    if crop.stride < 1 or not 0 <= crop.key_frames <= 256:
        raise InputError("the stride must be at least 1, and the key frames from 0 to 256")


@dataclass
class _Pass:
    """Frames of one clip that are visited in turn, all turned and mirrored the same way."""

    #: From the view's pixels to the crop's.
    view: Floats | None
    frames: Array
    #: Of those frames, of the guide, and its outline's signed distance: all in this view.
    pictures: Array
    guide: Array
    distance: Array
    #: A mask in this view and a confidence, for each frame visited so far.
    masks: list[Array] = field(default_factory=list)
    confidence: list[float] = field(default_factory=list)

    def upright(self) -> Array:
        return np.stack(self.masks) if self.view is None else _warp(self.masks, invert(self.view))


class _Plan:
    """The frames of one clip that go through the network.

    A network errs differently in each turned, mirrored and zoomed view. Where frames are averaged
    by phase, only key frames are visited, each in one view, and every mask is a mean of
    key frames' masks: an ensemble for less than the price of one pass.
    """

    def __init__(self, crop: Crop, averages_same_phase: bool) -> None:
        stride = crop.stride if averages_same_phase else 1
        self._crop, self._thinned = (
            crop,
            Thinned(crop.frames, crop.guide_frame, stride, crop.blurred),
        )
        frames, start = self._thinned.frames, self._thinned.kept
        self._same_phase = SamePhase(frames) if averages_same_phase else None
        self._views, self._returns = min(VIEWS, crop.key_frames // 5 or VIEWS), list[_Pass]()
        distance = signed_distance(crop.guide_mask / np.float32(255))[None]
        if self._same_phase is None:
            numbers, ways = np.arange(len(frames)), (np.s_[start::-1], np.s_[start:])
            passes = [
                _Pass(None, numbers[way][1:], frames[way][1:], frames[start], distance)
                for way in ways
            ]
        else:
            passes = list(self._dealt(self._same_phase, distance))
        self.passes = [one_pass for one_pass in passes if len(one_pass.frames)]

    def _dealt(self, same_phase: SamePhase, distance: Array) -> Iterator[_Pass]:
        """In turn, so that similar frames fall to different views; or all to every view."""
        frames, start, count = self._thinned.frames, self._thinned.kept, self._crop.key_frames
        visited = same_phase.key_frames(count) if count else np.arange(len(frames))
        visited = visited[visited != start]
        needed, self._guide = np.union1d(visited, [start]), same_phase.guide(frames, start)
        means = same_phase.average(frames, needed)
        for number in range(self._views):
            own = np.sort(visited[number :: self._views]) if count else visited
            pictures = means[np.searchsorted(needed, own)]
            yield _viewed(number, own, pictures, self._guide, distance)

    def settle(self) -> list[_Pass]:
        """Once the passes have run. With every view, it gives those that lead back to the guide."""
        start, guide = self._thinned.kept, self._crop.guide_mask
        known = np.concatenate([[start], *(one_pass.frames for one_pass in self.passes)])
        seen = np.concatenate([guide[None], *(one_pass.upright() for one_pass in self.passes)])
        confidence = np.concatenate([[1.0], *(one_pass.confidence for one_pass in self.passes)])
        tracked = confidence >= TRACKED
        if self._same_phase and self._crop.key_frames:
            masks, confidence = self._same_phase.spread(known, seen, confidence)
            masks[start], confidence[start] = guide, 1
        else:
            own = np.split(known.argsort(), np.bincount(known).cumsum()[:-1])
            masks = np.stack([seen[some].mean(0).round().astype(np.uint8) for some in own])
            confidence = np.array([confidence[some].mean() for some in own])
        areas = _log_areas(masks[known])
        disagreement = float(np.sqrt(np.square(_log_areas(seen) - areas)[tracked].mean()))
        every = self._thinned.to_every_frame(masks, confidence)
        self._tracking = Tracking(*every, len(known), disagreement)
        emptiest = known[tracked][areas[tracked].argsort()[tracked.sum() // 10]]
        if self._same_phase and self._views == VIEWS and masks[emptiest].max() > 127:
            picture = self._same_phase.guide(self._thinned.frames, emptiest)
            distance = signed_distance(masks[emptiest] / np.float32(255))[None]
            self._returns = [
                _viewed(number, known[:1], self._guide[None], picture, distance)
                for number in range(VIEWS // 2)
            ]
        return self._returns

    def tracking(self) -> Tracking:
        """Once those have run too."""
        back = [one.upright()[0] for one in self._returns] or [self._crop.guide_mask]
        misses = _log_areas(back) - _log_areas([self._crop.guide_mask])
        count = self._tracking.key_frame_count + len(self._returns)
        return replace(self._tracking, key_frame_count=count, return_error=float(misses.mean()))


def _log_areas(masks: Iterable[Array]) -> Floats:
    return np.log([cv2.sumElems(one)[0] + 255 for one in masks])


def _viewed(number: int, frames: Array, pictures: Array, guide: Array, distance: Array) -> _Pass:
    seen = _warp([guide, *pictures], view := _view(number, len(guide)))
    return _Pass(view, frames, seen[1:], seen[0], _warp(distance, view) / scale_of(view))


def _view(number: int, size_px: int) -> Floats:
    """Not by quarter turns: those all meet the network's grid alike, and so share its errors."""
    linear = turn(number * np.pi * (3 - 5**0.5)) * [_ZOOMS[number] * (-1) ** number, _ZOOMS[number]]
    middle = np.full(2, (size_px - 1) / 2)
    return np.column_stack([linear, middle - linear @ middle])


def _warp(images: Iterable[Array], placement: Floats) -> Array:
    return np.stack([resample(one, placement, len(one)).reshape(one.shape) for one in images])


def propagate(
    model: Model, crops: Sequence[Crop], check: Callable[[], None] = lambda: None
) -> list[Tracking]:
    """`check` is called between batches, and raises to stop the work."""
    # One thread could not plan clips as fast as a GPU segments them.
    with ThreadPoolExecutor(core_count()) as pool:

        def run(each: Iterable[list[_Pass]]) -> None:
            # Longest first, so that the passes still running are always the first rows of a batch.
            passes = sorted(chain(*each), key=lambda one: -len(one.frames))
            size = model.batch_frames
            batches = (passes[start : start + size] for start in range(0, len(passes), size))
            list((pool.map if model.single_threaded else map)(partial(_run, model, check), batches))

        plans = list(pool.map(_Plan, crops, repeat(model.averages_same_phase)))
        run(plan.passes for plan in plans)
        run(pool.map(_Plan.settle, plans))
        return [plan.tracking() for plan in plans]


def _run(model: Model, check: Callable[[], None], passes: list[_Pass]) -> None:
    """Every pass starts from its guide's state."""
    guide = model.encode(model.upload(np.stack([one_pass.guide for one_pass in passes])))
    fixed = [*guide, model.upload(np.stack([one_pass.distance for one_pass in passes]))]
    state, length = model.start(*fixed), len(passes[0].frames)
    stride = model.batch_frames // len(passes)
    for first in range(0, length, stride):
        check()
        steps = {
            step: [one_pass for one_pass in passes if step < len(one_pass.frames)]
            for step in range(first, min(first + stride, length))
        }
        # Only matching and decoding depend on the frame before, so encoding runs ahead.
        pictures = [
            one_pass.pictures[step] for step, running in steps.items() for one_pass in running
        ]
        features = model.encode(model.upload(np.stack(pictures)))
        masks, confidences, done = [], [], 0
        for count in map(len, steps.values()):
            current = [feature[done : done + count] for feature in features]
            rest = [tensor[:count] for tensor in (*fixed, *state)]
            mask, confidence, *state = model.step(*current, *rest)
            masks.append(mask)
            confidences.append(confidence)
            done += count
        for one_pass, mask, confidence in zip(
            chain(*steps.values()), model.download(masks), model.download(confidences), strict=True
        ):
            one_pass.masks.append(mask)
            one_pass.confidence.append(confidence)
