"""Carry guide masks backwards and forwards through many clips at once."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from stavos.arrays import Array
from stavos.averaging import average_twins
from stavos.clip import Crop, Tracking
from stavos.errors import InputError
from stavos.geometry import signed_distance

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
    if not 0 <= crop.guide_frame < len(crop.frames) or crop.guide_mask.max() < 128:
        raise InputError("the guide is empty, or its frame is not in the crop")


def propagate(
    model: Model, crops: Sequence[Crop], check: Callable[[], None] = lambda: None
) -> list[Tracking]:
    """`check` is called between batches, and raises to stop the work.

    Each direction of each clip is a lane, and both start from the guide's state. Lanes are sorted
    longest first, so those still running are always the first rows of the batch.
    """
    results = []
    lanes: list[tuple[int, range]] = []
    for number, crop in enumerate(crops):
        count = len(crop.frames)
        results.append(Tracking(np.empty(crop.frames.shape[:3], np.uint8), np.ones(count)))
        results[-1].masks[crop.guide_frame] = crop.guide_mask
        ways = range(crop.guide_frame - 1, -1, -1), range(crop.guide_frame + 1, count)
        lanes += [(number, way) for way in ways if way]
    if not lanes:
        return results
    if model.averages_twins:
        crops = [replace(crop, frames=average_twins(crop.frames)) for crop in crops]
    lanes.sort(key=lambda lane: -len(lane[1]))
    guides = [crops[number] for number, _ in lanes]
    guide = model.encode(model.upload(np.stack([one.frames[one.guide_frame] for one in guides])))
    distances = [signed_distance(one.guide_mask / np.float32(255))[None] for one in guides]
    fixed = [*guide, model.upload(np.stack(distances))]
    state = model.start(*fixed)

    stride = max(1, model.batch_frames // len(lanes))
    for first in range(0, len(lanes[0][1]), stride):
        check()
        steps = [
            [(number, way[step]) for number, way in lanes if step < len(way)]
            for step in range(first, min(first + stride, len(lanes[0][1])))
        ]
        visited = [place for step in steps for place in step]
        # Only matching and decoding depend on the frame before, so encoding runs ahead.
        frames = np.stack([crops[number].frames[frame] for number, frame in visited])
        features = model.encode(model.upload(frames))
        masks, confidences, done = [], [], 0
        for step in steps:
            current = [feature[done : done + len(step)] for feature in features]
            running = [tensor[: len(step)] for tensor in (*fixed, *state)]
            mask, confidence, *state = model.step(*current, *running)
            masks.append(mask)
            confidences.append(confidence)
            done += len(step)
        found = zip(visited, model.download(masks), model.download(confidences), strict=True)
        for (number, frame), mask, confidence in found:
            results[number].masks[frame], results[number].confidence[frame] = mask, confidence
    return results
