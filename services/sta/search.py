"""Where something beats, if anything does."""

import cv2
import numpy as np

from stavos.arrays import Array, Floats
from stavos.geometry import Window, pixel_grid
from stavos.services.sta.steadying import SteadyView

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
#: What steadying leaves of a motion, in thumbnail pixels.
_RESIDUAL_MOTION = 0.1
#: An embryo has this contrast between sizes of about 2 and 8 % of the frame, over this share of it.
_EMBRYO_CONTRAST = 0.012
_EMBRYO_SHARE = 0.012


def find_activity(view: SteadyView, times_s: Floats) -> Window | None:
    """The window, in thumbnail pixels, around the one place that changes more than noise does."""
    count = int(np.clip((times_s[-1] - times_s[0]) // _STRETCH_S, 1, max(1, len(times_s) // 8)))
    stretches = np.array_split(np.arange(len(times_s)), count)
    lamp = np.log(view.gains)
    changes, noises = [], []
    for stretch in stretches[:: -(-count // _MOST_STRETCHES)]:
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
    change, noise = np.mean(changes, 0), np.mean(noises, 0)

    region = cv2.erode(view.shared_region().astype(np.uint8), np.ones((5, 5), np.uint8)) > 0
    if not region.any():
        return None
    # A heart's own speckle is no noise, so the camera's is taken from the whole frame.
    floor = max(
        _BLURRED_NOISE * np.percentile(noise[region], 60), np.percentile(change[region], 30)
    )
    floor = floor + 0.1 * _BLURRED_NOISE * cv2.blur(noise, (5, 5))
    if view.moving:
        floor = floor + _RESIDUAL_MOTION**2 * cv2.GaussianBlur(_slope2(view.reference), (7, 7), 1)
    excess = np.where(region, np.maximum(change - _ABOVE_NOISE * floor, 0), 0).astype(np.float32)
    if cv2.blur(excess, (3, 3)).max() < max(float(np.median(floor)), (_FAINTEST / 2) ** 2):
        return None

    # Edges that the heart tugs at, such as an oil drop's, can outshine it, but they are thin.
    tugged = cv2.GaussianBlur(_slope2(view.reference), (7, 7), _BLUR)
    strength = np.sqrt(excess / (1 + tugged / (4 * np.mean(tugged) + 1e-12)))
    strength = cv2.GaussianBlur(strength, (0, 0), 0.02 * max(strength.shape))
    _, parts = cv2.connectedComponents((strength > 0.35 * strength.max()).astype(np.uint8))
    heaviest = 1 + np.bincount(parts.ravel(), strength.ravel() ** 2)[1:].argmax()
    moments = cv2.moments((strength * (parts == heaviest)).astype(np.float32))
    radius = np.sqrt((moments["mu20"] + moments["mu02"]) / moments["m00"])
    centre = moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]
    return Window(*centre, max(float(5.5 * radius), 8.0))


def _slope2(image: Array) -> Array:
    along = (cv2.Sobel(image, cv2.CV_32F, *axis, scale=1 / 8) for axis in ((1, 0), (0, 1)))
    return np.asarray(next(along) ** 2 + next(along) ** 2)


def is_whole_frame_change(view: SteadyView, signal: Floats) -> bool:
    """Whether what follows this signal is the stage, the focus or the lamp, and no heart.

    Those change the whole picture in ways that the picture itself predicts.
    """
    seen = np.flatnonzero(np.isfinite(signal))
    picks = np.sort(np.random.default_rng(0).permutation(seen)[:96])
    course = (signal[picks] - signal[picks].mean()).astype(np.float32)
    frames = view.frames(picks)
    pattern, still = (
        cv2.GaussianBlur(image, (7, 7), _BLUR)
        for image in (np.tensordot(course, frames, 1), frames.mean(0))
    )
    x, y = pixel_grid(*still.shape)
    along_y, along_x = np.gradient(still)
    shapes = [np.ones_like(still), still, 1 / still, along_x, along_y, x * along_y - y * along_x]
    shapes.append(cv2.Laplacian(still, cv2.CV_32F))
    region = view.shared_region()
    region[:3], region[-3:], region[:, :3], region[:, -3:] = False, False, False, False
    design, target = np.column_stack([shape[region] for shape in shapes]), pattern[region]
    fitted = design @ np.linalg.lstsq(design, target)[0]
    # A lone chamber on a plain ground also predicts its own change, but only in its own place.
    spread = np.mean(np.abs(fitted - np.median(fitted)) > 0.1 * np.abs(fitted).max())
    explained = 1 - np.square(target - fitted).sum() / (np.square(target).sum() + 1e-30)
    rigid = design[:, 3:6] @ np.linalg.lstsq(design[:, 3:6], target)[0]
    return bool(
        (explained > 0.6 and spread > 0.2) or np.square(rigid).sum() > 0.5 * target @ target
    )


def holds_embryo(view: SteadyView) -> bool:
    """Whether there is more in view than dust, shading and the well's rim."""
    count = len(view.gains)
    still = view.frames(range(0, count, -(-count // 32))).mean(0)
    size = max(still.shape)
    fine, coarse = (cv2.GaussianBlur(still, (0, 0), share * size) for share in (0.008, 0.025))
    # Twice, because the view holds the square root of light.
    detail = (2 * np.abs(fine - coarse) > _EMBRYO_CONTRAST).astype(np.uint8)
    _, parts, stats, _ = cv2.connectedComponentsWithStats(detail)
    x, y = pixel_grid(*still.shape)
    middle = np.hypot(x - x.mean(), y - y.mean()) < 0.25 * min(still.shape)
    spans = stats[:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]].max(1)
    rim = (spans > 0.6 * min(still.shape)) & ~np.isin(np.arange(len(stats)), parts[middle])
    areas = np.where(rim | (spans < 0.1 * size), 0, stats[:, cv2.CC_STAT_AREA])[1:]
    return bool(areas.sum() > _EMBRYO_SHARE * still.size)
