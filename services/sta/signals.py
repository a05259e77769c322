"""How full a part of the heart is in each frame, from its pixels alone."""

import cv2
import numpy as np

from stavos.arrays import Array, Floats
from stavos.cycle import densities

SIGNAL_PX = 32
#: A frame has lost the heart if it is this many times further from the usual picture than the
#: beat's own extremes are.
_LOST = 2.5


class Pulse:
    """Small steady crops of the heart, as densities less their means."""

    def __init__(self, crops: Array, times_s: Floats, gains: Floats) -> None:
        darkness, redness = densities(crops / gains[:, None, None, None].astype(np.float32))
        # Redness shows blood and ignores tissue, so it counts for more where there is any.
        planes = np.stack([darkness, 2 * redness], -1)
        planes = np.stack([cv2.GaussianBlur(one, (5, 5), 0.9) for one in planes])
        self._planes = planes - np.median(planes[:: -(-len(planes) // 41)], 0)
        distance = np.sqrt(np.square(self._planes[..., 0]).mean((1, 2)))
        spread = float(np.std(darkness[len(darkness) // 2]))
        limit = max(_LOST * float(np.percentile(distance, 75)), 0.6 * spread)
        #: Whether each frame shows the heart.
        self.seen: Array = distance <= limit
        self._nuisance = np.column_stack([np.ones(len(times_s)), np.log(gains)])
        self._nuisance = self._nuisance[:, : 1 + (np.log(gains).std() > 0.004)]

    def signal(self, weights: Array | None = None) -> Floats:
        """The main way in which the weighted pixels change, rising as they darken; NaN if lost."""
        weights = np.ones((SIGNAL_PX, SIGNAL_PX), np.float32) if weights is None else weights
        inside = weights > 0.2 * weights.max()
        pixels = self._planes[:, inside][self.seen] * weights[inside, None]
        pixels = pixels.reshape(len(pixels), -1)
        basis = np.linalg.qr(self._nuisance[self.seen])[0].astype(np.float32)
        pixels -= basis @ (basis.T @ pixels)
        # Steps over a few frames ignore slow drift, which would otherwise be the main change.
        lag = max(1, min(3, len(pixels) // 8))
        steps = np.concatenate([np.diff(pixels, axis=0), pixels[lag:] - pixels[:-lag]])
        steps = steps[:: -(-len(steps) // 400)]
        sizes = np.linalg.norm(steps, axis=1, keepdims=True)
        steps /= np.maximum(sizes / (np.percentile(sizes, 90) + 1e-12), 1) ** 2  # nor a jolt
        pattern = steps[np.linalg.norm(steps, axis=1).argmax()]
        for _ in range(12):
            pattern = (steps @ pattern) @ steps
            pattern /= np.linalg.norm(pattern) + 1e-30
        signal = np.full(len(self.seen), np.nan)
        signal[self.seen] = pixels @ pattern * (1 if pattern.sum() >= 0 else -1)
        return signal
