"""A model in any runtime, and how batches of turned and mirrored frames pass through it."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from stavos.arrays import Array, Floats
from stavos.imaging.geometry import invert, scale_of
from stavos.imaging.same_phase import Mixing

#: A runtime's own tensors, batch first. They stay on its device, and index as NumPy's do.
Tensor = Any
Tensors = Sequence[Tensor]

#: Shares of the crop's side beyond the guide's outline, between which the picture fades out.
_FADING = 0.08, 0.19


def nearness(distance: Floats) -> Array:
    """From `signed_distance`: 255 on the guide's chamber and around it, and 0 far away."""
    share = np.interp(-distance / len(distance), _FADING, (1, 0))
    return np.asarray(255.5 * share**2 * (3 - 2 * share), np.uint8)


class Model(Protocol):
    """The three graphs of `stavos.networks.graphs`, and what is done to images around them."""

    crop_px: int
    in_colour: bool
    #: Whether it was trained on frames averaged with those of the same phase in other beats.
    averages_same_phase: bool
    #: Whether each frame comes with two more channels: the clip's mean picture, and `nearness`.
    sees_context: bool
    takes_any_size: bool
    trained_on: tuple[str, ...]
    sha256: str
    #: How many frames are worth encoding at a time.
    batch_frames: int
    #: Whether a batch takes one core, so that several are best run side by side.
    single_threaded: bool

    def working(self) -> AbstractContextManager[None]:
        """Within it, a full device raises MemoryError."""

    def upload(self, array: Array) -> Tensor: ...
    def download(self, tensor: Tensor) -> Array: ...
    def join(self, tensors: Tensors, axis: int = 0) -> Tensor: ...
    def mix(self, mixings: Iterable[Mixing], images: Tensor) -> Tensor: ...
    def warp(self, images: Tensor, placements: Floats) -> Tensor:
        """As `stavos.imaging.geometry.resample`, with a placement for each square image."""

    def encode(self, frames: Tensor) -> Tensors: ...
    def start(self, *inputs: Tensor) -> Tensors: ...
    def step(self, *inputs: Tensor) -> Tensors: ...


@dataclass
class Pass:
    """Frames of one clip that are visited in turn, all turned and mirrored the same way."""

    #: From the view's pixels to the crop's.
    view: Floats | None
    frames: Array
    #: Of those frames; and, with one row each, the guide, its signed distance and its context.
    pictures: Tensor
    guide: Tensor
    distance: Tensor
    context: Tensor = None
    #: For each frame, once the pass has run. The masks are turned back.
    masks: Tensor = None
    confidence: Any = None


def run_passes(model: Model, check: Callable[[], None], passes: list[Pass]) -> None:
    """Longest first, so that the passes still running are always the first rows of a batch."""
    lengths, everyone = np.array([len(one.frames) for one in passes]), np.arange(len(passes))
    views = np.array([one.view for one in passes if one.view is not None])
    backs = np.array([invert(one) for one in views])

    def turned(images: Tensor, placements: Floats, owners: Array) -> Tensor:
        return model.warp(images, placements[owners]) if len(placements) else images

    def of_all(name: str) -> Tensor:
        return model.join([getattr(one, name) for one in passes])

    contexts = turned(of_all("context"), views, everyone) if model.sees_context else None

    def encoded(pictures: Tensor, owners: Array) -> Tensors:
        seen = turned(pictures, views, owners)
        return model.encode(
            seen if contexts is None else model.join([seen, contexts[model.upload(owners)]], -1)
        )

    scales = np.array([scale_of(one) for one in views] or [1], np.float32).reshape(-1, 1, 1)
    distance = turned(of_all("distance"), views, everyone) / model.upload(scales)
    fixed = [*encoded(of_all("guide"), everyone), distance[:, None]]
    state, pictures, firsts = model.start(*fixed), of_all("pictures"), lengths.cumsum() - lengths
    stride, visited, masks, confidences = model.batch_frames // len(passes), [], [], []
    for first in range(0, lengths[0], stride):
        check()
        steps, owners = np.nonzero(first + np.arange(stride)[:, None] < lengths)
        visited.append(firsts[owners] + first + steps)
        # Only matching and decoding depend on the frame before, so encoding runs ahead.
        features, done = encoded(pictures[model.upload(visited[-1])], owners), 0
        for count in np.bincount(steps).tolist():
            current = [feature[done : done + count] for feature in features]
            rest = [tensor[:count] for tensor in (*fixed, *state)]
            mask, confidence, *state = model.step(*current, *rest)
            masks.append(turned(mask, backs, everyone[:count]))
            confidences.append(confidence)
            done += count
    order = np.concatenate(visited).argsort()
    all_masks = model.join(masks)[model.upload(order)]
    scores = model.download(model.join(confidences))[order]
    for one, start, stop in zip(passes, firsts, firsts + lengths, strict=True):
        one.masks, one.confidence = all_masks[start:stop], scores[start:stop]
