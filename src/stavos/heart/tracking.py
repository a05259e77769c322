"""Carry guide masks backwards and forwards through many clips at once."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import batched, chain

import numpy as np

from stavos.arrays import Array, Floats
from stavos.errors import InputError
from stavos.heart.observation import TRACKED, Crop, Tracking
from stavos.heart.passes import Model, Pass, Tensor, nearness, run_passes
from stavos.imaging.geometry import VIEWS, signed_distance, turn
from stavos.imaging.same_phase import Mixing, SamePhase
from stavos.imaging.thinning import Thinned
from stavos.runtime.process import core_count

#: The views' sides, as shares of the crop's.
_ZOOMS = (0.86, 1.0, 0.92, 1.04, 0.98, 0.88, 1.02, 0.94)
#: The most frames that make a clip's mean picture, or whose views are averaged at a time.
_MOST_MIXED = 48


def check_crop(crop: Crop, size_px: int, in_colour: bool) -> None:
    wanted = (size_px, size_px, 3 if in_colour else 1)
    if crop.frames.shape[1:] != wanted or crop.guide_mask.shape != wanted[:2]:
        raise InputError(f"the model takes crops of {wanted}, not {crop.frames.shape[1:]}")
    guides = (crop.guide_frame, *crop.blurred)
    if not 0 <= min(guides) <= max(guides) < len(crop.frames) or crop.guide_mask.max() < 128:
        raise InputError("the guide is empty, or its frame is not in the crop")
    if crop.stride < 1 or not 0 <= crop.key_frames <= 256:
        raise InputError("the stride must be at least 1, and the key frames from 0 to 256")


class _Plan:
    """The frames of one clip that go through the network.

    A network errs differently in each turned, mirrored and zoomed view. Where frames are averaged
    by phase, only key frames are visited, each in one view, and every mask is a mean of
    key frames' masks: an ensemble for less than the price of one pass.
    """

    def __init__(self, model: Model, crop: Crop) -> None:
        stride = crop.stride if model.averages_same_phase else 1
        self._model, self._crop, self._returns = model, crop, list[Pass]()
        self._thinned = Thinned(crop.frames, crop.guide_frame, stride, crop.blurred)
        frames, start = self._thinned.frames, self._thinned.kept
        self._frames, distance = (
            model.upload(frames),
            signed_distance(crop.guide_mask / np.float32(255)),
        )
        self._near, distance = nearness(distance), model.upload(distance[None])
        self._same_phase = SamePhase(frames, self._near) if model.averages_same_phase else None
        if self._same_phase:
            passes = self._dealt(self._same_phase, distance)
        else:
            ways, guide = (np.arange(start)[::-1], np.arange(start + 1, len(frames))), [start]
            passes = [
                Pass(None, way, self._rows(self._frames, way), self._frames[guide], distance)
                for way in ways
            ]
        self.passes = [one for one in passes if len(one.frames)]

    def _distance(self, mask: Array) -> Tensor:
        return self._model.upload(signed_distance(mask / np.float32(255))[None])

    def _rows(self, images: Tensor, numbers: Array) -> Tensor:
        return images[self._model.upload(numbers)]

    def _dealt(self, same_phase: SamePhase, distance: Tensor) -> list[Pass]:
        """In turn, so that similar frames fall to different views; or all to every view."""
        start, count = self._thinned.kept, self._crop.key_frames
        self._views = min(VIEWS, count // 5 or VIEWS)
        visited = same_phase.key_frames(count) if count else np.arange(len(self._frames))
        some = np.random.default_rng(0).permutation(visited)[:_MOST_MIXED]
        whole = Mixing(np.full((1, len(some)), 1 / len(some), np.float32), some)
        visited = visited[visited != start]
        needed = np.sort(visited)
        mixings = same_phase.guide(start), whole, *same_phase.average(needed)
        means = self._model.mix(mixings, self._frames)
        guide, pictures, passes = means[:1], means[2:], []
        context = self._model.join(
            [means[1:2], self._model.upload(self._near[None, ..., None])], -1
        )
        for number in range(self._views):
            own = np.sort(visited[number :: self._views]) if count else needed
            shown = self._rows(pictures, np.searchsorted(needed, own)) if count else pictures
            passes.append(
                Pass(_view(number, len(self._near)), own, shown, guide, distance, context)
            )
        return passes

    def settle(self) -> list[Pass]:
        """Once the passes have run. With every view, it gives those that lead back to the guide."""
        model, start, guide = self._model, self._thinned.kept, self._crop.guide_mask
        known = np.concatenate([[start], *(one.frames for one in self.passes)])
        seen = model.join([model.upload(guide[None]), *(one.masks for one in self.passes)])
        confidence = np.concatenate([[1.0], *(one.confidence for one in self.passes)])
        tracked = confidence >= TRACKED
        if self._same_phase and self._crop.key_frames:
            mixings, confidence = self._same_phase.spread(known, confidence)
        else:
            mixings, confidence = _over_views(known), np.bincount(known, confidence)
            confidence = confidence / np.bincount(known)
        masks = model.download(model.mix(mixings, seen))
        masks[start], confidence[start] = guide, 1
        distinct, places = np.unique(known, return_inverse=True)
        areas = np.log(_sums(masks[distinct]))[places]
        apart = np.log(model.download(_sums(seen))) - areas
        every = self._thinned.to_every_frame(masks, confidence)
        self._tracking = Tracking(*every, len(known), float(np.sqrt((apart[tracked] ** 2).mean())))
        emptiest = known[tracked][areas[tracked].argsort()[tracked.sum() // 10]]
        if (
            self._same_phase
            and self._views == VIEWS
            and self.passes
            and masks[emptiest].max() > 127
        ):
            picture = model.mix([self._same_phase.guide(emptiest)], self._frames)
            distance, out = self._distance(masks[emptiest]), self.passes[0]
            self._returns = [
                Pass(
                    _view(number, len(guide)), known[:1], out.guide, picture, distance, out.context
                )
                for number in range(VIEWS // 2)
            ]
        return self._returns

    def tracking(self) -> Tracking:
        """Once those have run too."""
        if not self._returns:
            return self._tracking
        back = self._model.download(self._model.join([one.masks for one in self._returns]))
        misses = np.log(_sums(back) / _sums(self._crop.guide_mask[None]))
        count = self._tracking.key_frame_count + len(back)
        return replace(self._tracking, key_frame_count=count, return_error=float(misses.mean()))


def _sums(masks: Tensor) -> Tensor:
    """Of each mask, with one pixel more, so that it has a logarithm."""
    return masks.sum((1, 2)) + 255


def _over_views(known: Array) -> list[Mixing]:
    """For each frame in turn, the mean of its masks. `known` is the frame of each mask."""
    order, mixings = known.argsort(), []
    for sources in np.split(order, np.bincount(known).cumsum()[_MOST_MIXED - 1 : -1 : _MOST_MIXED]):
        own = np.unique(known[sources])[:, None] == known[sources]
        mixings.append(Mixing((own / own.sum(1, keepdims=True)).astype(np.float32), sources))
    return mixings


def _view(number: int, size_px: int) -> Floats:
    """Not by quarter turns: those all meet the network's grid alike, and so share its errors."""
    linear = turn(number * np.pi * (3 - 5**0.5)) * [_ZOOMS[number] * (-1) ** number, _ZOOMS[number]]
    middle = np.full(2, (size_px - 1) / 2)
    return np.column_stack([linear, middle - linear @ middle])


def propagate(
    model: Model, crops: Sequence[Crop], check: Callable[[], None] = lambda: None
) -> list[Tracking]:
    """`check` is called between batches, and raises to stop the work."""
    # One thread could not plan clips as fast as a GPU segments them.
    with model.working(), ThreadPoolExecutor(core_count()) as pool:

        def run(each: Iterable[list[Pass]]) -> None:
            # A core gains nothing by mixing clips, and their last digits would depend on it.
            groups = list(each) if model.single_threaded else [list(chain(*each))]
            ordered = (sorted(group, key=lambda one: -len(one.frames)) for group in groups)
            size, work = model.batch_frames, partial(run_passes, model, check)
            batches = (list(some) for group in ordered for some in batched(group, size))
            list((pool.map if model.single_threaded else map)(work, batches))

        plans = list(pool.map(partial(_Plan, model), crops))
        run(plan.passes for plan in plans)
        run(pool.map(_Plan.settle, plans))
        return [plan.tracking() for plan in plans]
