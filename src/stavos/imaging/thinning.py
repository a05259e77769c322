"""The frames of a clip that are worth outlining, and masks for the others from theirs."""

import numpy as np

from stavos.arrays import Array, Floats
from stavos.imaging.same_phase import appearances

_MOST_COMPARED = 256


class Thinned:
    """Without the frames that are out of focus, and with a fast camera's averaged in runs.

    At a high frame rate, the frames before and after are the best evidence of where the wall is.
    """

    def __init__(self, frames: Array, kept: int, stride: int, blurred: tuple[int, ...]) -> None:
        """Frame `kept` stays whatever it looks like."""
        self._all, self._blurred = frames, np.setdiff1d(np.array(blurred, int), [kept])
        self._numbers = np.setdiff1d(np.arange(kept % stride, len(frames), stride), self._blurred)
        self.kept, self.frames = int(np.searchsorted(self._numbers, kept)), frames
        if len(self._numbers) < len(frames):
            offsets = np.arange(-(stride // 2), stride // 2 + 1)
            weights = np.minimum(1, stride / 2 + 0.5 - np.abs(offsets)) / stride
            runs = (frames[(self._numbers + one).clip(0, len(frames) - 1)] for one in offsets)
            means = sum(np.float32(weight) * run for weight, run in zip(weights, runs, strict=True))
            self.frames = np.asarray(np.round(means), np.uint8)

    def to_every_frame(self, masks: Array, confidence: Floats) -> tuple[Array, Floats]:
        """A blurred frame has the mask of the frame that is most like it, and no confidence."""
        if self.frames is self._all:
            return masks, confidence
        every = np.arange(len(self._all))
        places = np.interp(every, self._numbers, np.arange(len(masks)))
        some = np.arange(0, len(masks), -(-len(masks) // _MOST_COMPARED))
        for blurred in np.array_split(self._blurred, 1 + len(self._blurred) // _MOST_COMPARED):
            pictures = appearances(np.concatenate([self.frames[some], self._all[blurred]]))
            sharp = pictures[: len(some)]
            likeness = pictures[len(some) :] @ sharp.T - np.square(sharp).sum(1) / 2
            places[blurred] = some[likeness.argmax(1)]
        filled = np.empty((len(every), *masks.shape[1:]), np.uint8)
        for target, place in zip(filled, places.tolist(), strict=True):
            before, share = int(place), np.float32(place % 1)
            target[:] = (1 - share) * masks[before] + share * masks[before + bool(share)] + 0.5
        confidence = np.interp(every, self._numbers, confidence)
        confidence[self._blurred] = 0
        return filled, confidence
