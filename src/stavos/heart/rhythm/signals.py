"""How full a part of the heart is in each frame, from its pixels alone."""

import cv2
import numpy as np

from stavos.arrays import Array, Floats
from stavos.heart.chambers.mean_beat import densities

SIGNAL_PX = 32
#: Frames have lost the heart if their detail correlates less than this with the usual picture's,
#: and they are this many times further from that picture than frames mostly are.
_LIKE, _FAR = 0.6, 2.5
#: Unlike frames that come back this often are a phase of the beat.
_RECURRING = 4


def _seen(unlike: Floats) -> Array:
    limit = max(1 - _LIKE, _FAR * float(np.percentile(unlike, 25)))
    odd = np.flatnonzero(unlike > limit)
    runs = np.split(odd, np.flatnonzero(np.diff(odd) > 1) + 1) if len(odd) else []
    usual = _FAR * np.median([len(run) for run in runs]) if len(runs) >= _RECURRING else 0
    seen = np.ones(len(unlike), bool)
    for run in runs:
        seen[run] = len(run) <= usual or unlike[run].mean() < 1.3 * limit
    return seen


class Pulse:
    """Small steady crops of the heart, as densities less their means."""

    def __init__(self, crops: Array, gains: Floats, known: int | None = None) -> None:
        """`known` is a frame that surely shows the heart."""
        darkness, redness = densities(crops / gains[:, None, None, None].astype(np.float32))
        # Redness shows blood and ignores tissue, so it counts for more where there is any.
        planes = np.stack([darkness, 2 * redness], -1)
        planes = np.stack([cv2.GaussianBlur(one, (5, 5), 0.9) for one in planes])
        # The logarithm magnifies the noise of dark places, such as the eye.
        usual = darkness[len(crops) // 2]
        trust = np.exp(-np.maximum(usual - np.median(usual), 0))[..., None]
        self._planes = trust * (planes - planes.mean(0))
        detail = np.stack([one - cv2.blur(one, (9, 9)) for one in planes[..., 0]]).reshape(
            len(crops), -1
        )
        detail /= np.linalg.norm(detail, axis=1, keepdims=True) + 1e-12
        if known is None:  # of the frames among which something moves, the most typical
            some = np.arange(0, len(crops), -(-len(crops) // 64))
            around = (planes[(some + lag) % len(crops)] for lag in (-2, 2))
            change = np.min([np.abs(planes[some] - one).mean((1, 2, 3)) for one in around], 0)
            lively = some[change >= np.percentile(change, 70)]
            known = lively[(detail[lively] @ detail[lively].T).sum(1).argmax()]
        #: Whether each frame shows the heart.
        self.seen = _seen(1 - detail @ detail[known])
        self._nuisance = np.column_stack([np.ones(len(crops)), np.log(gains)])
        self._nuisance = self._nuisance[:, : 1 + (np.log(gains).std() > 0.004)]

    def signal(self, weights: Array | None = None) -> tuple[Floats, float]:
        """The main way in which the weighted pixels change, and its share of all their change.

        It rises as they darken, and is NaN where the heart is lost.
        """
        weights = np.ones((SIGNAL_PX, SIGNAL_PX), np.float32) if weights is None else weights
        inside = weights > 0.2 * weights.max()
        pixels = self._planes[:, inside][self.seen] * weights[inside, None]
        if len(pixels) < 3:
            return np.full(len(self.seen), np.nan), 0.0
        pixels = pixels.reshape(len(pixels), -1)
        basis = np.linalg.qr(self._nuisance[self.seen])[0].astype(np.float32)
        pixels -= basis @ (basis.T @ pixels)
        # Steps over a few frames ignore slow drift, which would otherwise be the main change.
        lags = {1, max(1, min(3, len(pixels) // 8)), max(1, len(pixels) // 24)}
        steps = np.concatenate([pixels[lag:] - pixels[:-lag] for lag in sorted(lags)])
        steps = steps[:: -(-len(steps) // 400)]
        sizes = np.linalg.norm(steps, axis=1, keepdims=True)
        steps /= np.maximum(sizes / (np.percentile(sizes, 90) + 1e-12), 1) ** 2  # nor a jolt
        pattern = steps[np.linalg.norm(steps, axis=1).argmax()]
        for _ in range(12):
            pattern = (steps @ pattern) @ steps
            pattern /= np.linalg.norm(pattern) + 1e-30
        signal = np.full(len(self.seen), np.nan)
        signal[self.seen] = pixels @ pattern * (1 if pattern.sum() >= 0 else -1)
        return signal, float(np.square(steps @ pattern).sum() / (np.square(steps).sum() + 1e-30))
