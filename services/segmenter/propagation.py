"""Carry guide masks backwards and forwards through many clips at once."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from stavos.arrays import Array
from stavos.averaging import Twins
from stavos.clip import Crop, Tracking
from stavos.errors import InputError
from stavos.geometry import VIEWS, from_view, signed_distance, to_view

#: Enough that every view and guide has a part in each mask.
_MASK_TWINS = 24
#: A runtime's own tensors, batch first.
Tensors = Sequence[Any]


class Model(Protocol):
    """The three graphs of `stavos.networks.graphs`, in some runtime."""

    crop_px: int
    in_colour: bool
    #: Whether it was trained on frames averaged with their twins in other beats.
    averages_twins: bool
    takes_any_size: bool
    trained_on: tuple[str, ...]
    sha256: str
    #: How many frames are worth encoding at a time.
    batch_frames: int

    def upload(self, array: Array) -> Any: ...
    def download(self, tensors: Tensors) -> Array: ...
    def encode(self, frames: Any) -> Tensors: ...
    def start(self, *inputs: Any) -> Tensors: ...
    def step(self, *inputs: Any) -> Tensors: ...


def check_crop(crop: Crop, size_px: int, in_colour: bool) -> None:
    wanted = (size_px, size_px, 3 if in_colour else 1)
    if crop.frames.shape[1:] != wanted or crop.guide_mask.shape != wanted[:2]:
        raise InputError(f"the model takes crops of {wanted}, not {crop.frames.shape[1:]}")
    guides = (crop.guide_frame, *crop.alternates)
    if not 0 <= min(guides) <= max(guides) < len(crop.frames) or crop.guide_mask.max() < 128:
        raise InputError("the guide is empty, or its frame is not in the crop")


class _Lane(NamedTuple):
    """Frames of one clip that are visited in turn, all turned and mirrored the same way."""

    clip: int
    view: int
    guide: int
    frames: Array


def _lanes(clip: int, crop: Crop, views: int) -> list[_Lane]:
    lanes, rng, guides = [], np.random.default_rng(0), (crop.guide_frame, *crop.alternates)
    for way in (
        np.arange(crop.guide_frame)[::-1],
        np.arange(crop.guide_frame + 1, len(crop.frames)),
    ):
        # Dealt at random, so that no rate falls in step with the views.
        dealt = rng.permuted(np.tile(np.arange(views), (len(way) // views + 1, 1)), axis=1).ravel()
        lanes += [
            _Lane(clip, view, guides[view % len(guides)], way[dealt[: len(way)] == view])
            for view in range(views)
        ]
    return [lane for lane in lanes if len(lane.frames)]


def propagate(
    model: Model, crops: Sequence[Crop], check: Callable[[], None] = lambda: None
) -> list[Tracking]:
    """`check` is called between batches, and raises to stop the work.

    A network errs differently in each of the eight views of a square. Where frames are averaged
    with their twins, each frame is seen in one view and its mask is averaged with its twins' too:
    an ensemble for the price of one pass. The views also share out the guide's alternates.
    """
    results = [
        Tracking(np.empty(one.frames.shape[:3], np.uint8), np.ones(len(one.frames)))
        for one in crops
    ]
    twins = [Twins(crop.frames) for crop in crops if model.averages_twins]
    if twins:
        crops = [
            replace(crop, frames=one.average(crop.frames))
            for crop, one in zip(crops, twins, strict=True)
        ]
    lanes = [
        lane
        for clip, crop in enumerate(crops)
        for lane in _lanes(clip, crop, VIEWS if twins else 1)
    ]
    for lane, frame, mask, confidence in _run(model, crops, lanes, check) if lanes else ():
        results[lane.clip].masks[frame] = from_view(mask, lane.view)
        results[lane.clip].confidence[frame] = confidence
    for clip, (crop, result) in enumerate(zip(crops, results, strict=True)):
        result.masks[crop.guide_frame] = crop.guide_mask
        if twins:
            result.masks[:] = twins[clip].average(result.masks, _MASK_TWINS)
            result.masks[crop.guide_frame] = crop.guide_mask
    return results


def _run(
    model: Model, crops: Sequence[Crop], lanes: list[_Lane], check: Callable[[], None]
) -> Iterator[tuple[_Lane, int, Array, float]]:
    """Every lane starts from the guide's state."""

    def encode(places: list[tuple[_Lane, int]]) -> Tensors:
        frames = [to_view(crops[lane.clip].frames[frame], lane.view) for lane, frame in places]
        return model.encode(model.upload(np.stack(frames)))

    distances = [signed_distance(crop.guide_mask / np.float32(255)) for crop in crops]
    # Longest first, so that the lanes still running are always the first rows of a batch.
    lanes = sorted(lanes, key=lambda lane: -len(lane.frames))
    for start in range(0, len(lanes), model.batch_frames):
        batch = lanes[start : start + model.batch_frames]
        guide = encode([(lane, lane.guide) for lane in batch])
        outlines = np.stack([to_view(distances[lane.clip], lane.view)[None] for lane in batch])
        fixed = [*guide, model.upload(outlines)]
        state, length, stride = (
            model.start(*fixed),
            len(batch[0].frames),
            model.batch_frames // len(batch),
        )
        for first in range(0, length, stride):
            check()
            steps = [
                [(lane, int(lane.frames[step])) for lane in batch if step < len(lane.frames)]
                for step in range(first, min(first + stride, length))
            ]
            visited = [place for step in steps for place in step]
            # Only matching and decoding depend on the frame before, so encoding runs ahead.
            features, masks, confidences, done = encode(visited), [], [], 0
            for step in steps:
                current = [feature[done : done + len(step)] for feature in features]
                running = [tensor[: len(step)] for tensor in (*fixed, *state)]
                mask, confidence, *state = model.step(*current, *running)
                masks.append(mask)
                confidences.append(confidence)
                done += len(step)
            found = zip(visited, model.download(masks), model.download(confidences), strict=True)
            yield from ((*place, mask, confidence) for place, mask, confidence in found)
