"""Where something beats, if anything does."""

import cv2
import numpy as np

from stavos.arrays import Array, Floats
from stavos.imaging.geometry import Window, pixel_grid
from stavos.imaging.steadying import SteadyView

#: A stretch holds a whole beat of the slowest heart, and little drift.
_STRETCH_S = 3.5
_MOST_STRETCHES = 24
_FRAMES_A_STRETCH = 32
_BLUR = 1.2
#: The share of white noise's variance that survives that blur.
_BLURRED_NOISE = 1 / (4 * np.pi * _BLUR**2)
#: A beat changes the light by at least this share, and its variance is this many times the noise's.
_FAINTEST = 0.002
_ABOVE_NOISE = 2.5
#: Compression changes a still picture by up to this share of white, all over it. A change that
#: faint counts only if its variance is this many times that in most of the frame.
_FAINT, _STANDS_OUT = 0.01, 6
#: What steadying leaves of a motion, in thumbnail pixels.
_RESIDUAL_MOTION = 0.1
#: An embryo has this contrast between sizes of about 2 and 8 % of the frame, over this share of it.
_EMBRYO_CONTRAST = 0.012
_EMBRYO_SHARE = 0.012


def find_activity(view: SteadyView, times_s: Floats) -> tuple[Window, bool] | None:
    """The window, in thumbnail pixels, around the one place that changes more than noise does.

    With it, whether that change is so faint that compression alone could have made it.
    """
    count = int(np.clip((times_s[-1] - times_s[0]) // _STRETCH_S, 1, max(1, len(times_s) // 8)))
    starts = np.union1d(np.linspace(0, len(times_s), count, endpoint=False).astype(int), view.jolts)
    stretches = [one for one in np.split(np.arange(len(times_s)), starts) if len(one) > 4]
    stretches = stretches or [np.arange(len(times_s))]
    lamp = np.log(view.gains)
    changes, noises, sizes, residuals = [], [], [], []
    for stretch in stretches[:: -(-len(stretches) // _MOST_STRETCHES)]:
        # Uneven picks, so that no rate falls in step with them.
        picks = np.sort(np.random.default_rng(0).permutation(stretch)[:_FRAMES_A_STRETCH])
        frames = view.frames(picks)
        # Saturated pixels do not follow the lamp, so dividing by it makes them flicker.
        nuisance = [np.ones(len(picks)), times_s[picks] - times_s[picks].mean()]
        nuisance += [lamp[picks]] if lamp.std() > 0.004 else []
        basis = np.linalg.qr(np.column_stack(nuisance))[0].astype(np.float32)
        flat = frames.reshape(len(picks), -1)
        residual = (flat - basis @ (basis.T @ flat)).reshape(frames.shape)
        smooth = np.stack([cv2.GaussianBlur(one, (7, 7), _BLUR) for one in residual])
        changes.append(np.square(smooth).mean(0))
        noises.append(np.square(residual - smooth).mean(0))
        sizes.append(len(picks))
        residuals.append(smooth)
    change, noise = (np.average(one, 0, sizes).astype(np.float32) for one in (changes, noises))

    region = cv2.erode(view.shared_region().astype(np.uint8), np.ones((5, 5), np.uint8)) > 0
    if not region.any():
        return None
    # Compression makes noise smooth, so the quieter parts of the frame set a floor too.
    floor = np.maximum(
        1.4 * _BLURRED_NOISE * cv2.blur(noise, (5, 5)), np.percentile(change[region], 30)
    )
    if view.moving:
        floor = floor + _RESIDUAL_MOTION**2 * cv2.GaussianBlur(_slope2(view.reference), (7, 7), 1)
    excess = np.where(region, np.maximum(change - _ABOVE_NOISE * floor, 0), 0).astype(np.float32)
    if not (cv2.blur(excess, (3, 3)) > np.maximum(floor, (_FAINTEST / 2) ** 2)).any():
        return None

    # Edges that the heart tugs at, such as an oil drop's, can outshine it, but they are thin.
    tugged = cv2.GaussianBlur(_slope2(view.reference), (7, 7), _BLUR)
    strength = np.sqrt(excess / (1 + tugged / (4 * np.mean(tugged) + 1e-12)))
    strength = cv2.GaussianBlur(strength, (0, 0), 0.02 * max(strength.shape))
    hottest = np.unravel_index((excess * (strength > 0.35 * strength.max())).argmax(), excess.shape)
    faint = bool(2 * view.reference[hottest] * np.sqrt(change[hottest]) < _FAINT)
    if faint and change[hottest] < _STANDS_OUT * np.percentile(change[region], 80):
        return None
    liveliest = residuals[int(np.argmax([one[hottest] for one in changes]))]
    if _is_whole_frame_change(liveliest, liveliest[:, *hottest], view.reference, region):
        return None
    _, parts = cv2.connectedComponents((strength > 0.35 * strength.max()).astype(np.uint8))
    heaviest = 1 + np.bincount(parts.ravel(), strength.ravel() ** 2)[1:].argmax()
    moments = cv2.moments((strength * (parts == heaviest)).astype(np.float32))
    radius = np.sqrt((moments["mu20"] + moments["mu02"]) / moments["m00"])
    centre = moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]
    return Window(*centre, max(float(5.5 * radius), 8.0)), faint


def _slope2(image: Array) -> Array:
    along = (cv2.Sobel(image, cv2.CV_32F, *axis, scale=1 / 8) for axis in ((1, 0), (0, 1)))
    return np.asarray(next(along) ** 2 + next(along) ** 2)


def _is_whole_frame_change(residuals: Array, course: Array, still: Array, region: Array) -> bool:
    """Whether what follows this time course is the stage, the focus or the lamp, and no heart.

    Those change the whole picture in ways that the picture itself predicts.
    """
    still = cv2.GaussianBlur(still, (7, 7), _BLUR)
    x, y = pixel_grid(*still.shape)
    along_y, along_x = np.gradient(still)
    rigid = [along_x, along_y, x * along_y - y * along_x]
    optical = [
        np.ones_like(still),
        still,
        x * still,
        y * still,
        cv2.Laplacian(still, cv2.CV_32F),
    ]
    region = region & np.pad(np.ones(np.subtract(region.shape, 6), bool), 3)
    # Two patterns from separate frames: their product holds the change and none of the noise.
    halves = (np.tensordot(course[half::2], residuals[half::2], 1)[region] for half in (0, 1))
    targets = np.column_stack(list(halves)).astype(float)

    def fit(shapes: list[Array]) -> tuple[float, float]:
        """The shares of the change that these explain, and of the frame that they touch."""
        design = np.column_stack([shape[region] for shape in shapes]).astype(float)
        fitted = design @ np.linalg.lstsq(design, targets)[0]
        size = np.abs(fitted[:, 0] - np.median(fitted[:, 0]))
        explained = fitted.prod(1).sum() / max(targets.prod(1).sum(), 1e-30)
        return float(explained), float(np.mean(size > 0.1 * size.max()))

    explained, touched = fit(rigid + optical)
    # A lone chamber on a plain ground also predicts its own change, but only in its own place.
    return fit(rigid)[0] > 0.5 or (explained > 0.7 and touched > 0.15)


def holds_embryo(view: SteadyView) -> bool:
    """Whether there is more in view than dust, shading and the well's rim."""
    count = len(view.gains)
    picks = range(0, count, -(-count // 32))
    still = view.frames(picks).mean(0)
    size = max(still.shape)
    fine, coarse = (cv2.GaussianBlur(still, (0, 0), share * size) for share in (0.008, 0.025))
    # Twice, because the view holds the square root of light.
    contrast = 2 * np.abs(fine - coarse)
    # Noise alone gives contrast too, but not the same in both halves of the clip.
    halves = [view.frames(picks[half::2]).mean(0) for half in (0, 1)]
    chance = float(cv2.GaussianBlur(halves[0] - halves[1], (0, 0), 0.008 * size).std())
    detail = (contrast > max(_EMBRYO_CONTRAST, min(4 * chance, 0.1))).astype(np.uint8)
    _, parts, stats, _ = cv2.connectedComponentsWithStats(detail)
    x, y = pixel_grid(*still.shape)
    middle = np.hypot(x - x.mean(), y - y.mean()) < 0.25 * min(still.shape)
    spans = stats[:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]].max(1)
    rim = (spans > 0.6 * min(still.shape)) & ~np.isin(np.arange(len(stats)), parts[middle])
    areas = np.where(rim | (spans < 0.1 * size), 0, stats[:, cv2.CC_STAT_AREA])[1:]
    return bool(areas.sum() > _EMBRYO_SHARE * still.size)
