"""Pump function: the ventricle's shape in each frame, and what it ejects in each beat."""

import cv2
import numpy as np

from stavos.arrays import Floats
from stavos.heart.observation import TRACKED, Observation, Shapes, Tracking
from stavos.heart.rhythm.beats import Beats
from stavos.imaging.geometry import axes
from stavos.results import Beat, Pumping

_NL_PER_UM3 = 1e-6


def measure_shapes(observation: Observation, tracking: Tracking | None) -> Shapes:
    if tracking is None:
        return Shapes(*np.full((4, len(observation.times_s)), np.nan))
    # Lengths are in pixel widths, whatever a pixel's height.
    stretches = observation.placements(tracking.masks.shape[1])[..., :2] * [
        [1],
        [observation.pixel_aspect],
    ]
    areas = np.array([cv2.sumElems(mask)[0] for mask in tracking.masks]) / 255
    areas *= np.abs(np.linalg.det(stretches))
    major, minor = np.array(list(map(axes, tracking.masks, stretches))).T
    # An outline that the crop or the frame cuts off is not the whole ventricle.
    rim = np.concatenate(
        [tracking.masks[:, [0, -1]], tracking.masks[:, :, [0, -1]].swapaxes(1, 2)], 1
    )
    whole = (areas > 0) & ((rim > 127).mean((1, 2)) < 0.03) & _in_frame(observation, tracking)
    return Shapes(areas, major, minor, np.where(whole, tracking.confidence, 0))


def _in_frame(observation: Observation, tracking: Tracking) -> Floats:
    size = tracking.masks.shape[1]
    y, x = np.mgrid[1:size:3, 1:size:3].reshape(2, -1)
    shares = []
    for placement, mask in zip(observation.placements(size), tracking.masks, strict=True):
        inside = mask[y, x] > 127
        across, down = placement @ [x[inside], y[inside], np.ones(np.count_nonzero(inside))]
        out = (
            (across < 0)
            | (across > observation.width_px)
            | (down < 0)
            | (down > observation.height_px)
        )
        shares.append(np.count_nonzero(out) / max(1, len(out)))
    return np.asarray(np.array(shares) < 0.02)


def pumping(shapes: Shapes, ed_frame: int, es_frame: int, um_per_px: float | None) -> Pumping:
    def fall(values: Floats) -> float:
        return float(100 * (1 - values[es_frame] / values[ed_frame]))

    volumes = shapes.volume_px3
    edv, esv = float(volumes[ed_frame]), float(volumes[es_frame])
    nl = um_per_px and um_per_px**3 * _NL_PER_UM3
    return Pumping(
        ef_percent=fall(volumes),
        fac_percent=fall(shapes.area_px2),
        fs_minor_percent=fall(shapes.minor_axis_px),
        fs_major_percent=fall(shapes.major_axis_px),
        edv_px3=edv,
        esv_px3=esv,
        sv_px3=edv - esv,
        edv_nl=nl and edv * nl,
        esv_nl=nl and esv * nl,
        sv_nl=nl and (edv - esv) * nl,
    )


def measure_beats(
    times_s: Floats, beats: Beats, shapes: Shapes | None, um_per_px: float | None
) -> list[Beat]:
    """A row for each complete cycle; with function where `shapes` was tracked throughout."""
    rows = []
    period_s = beats.period_s
    for index in np.flatnonzero(beats.whole):
        time_s, next_s = beats.times_s[index : index + 2].tolist()
        timing = time_s, next_s - time_s, 60 / (next_s - time_s)
        # Each ED is paired with the ES that follows it, on either side of this ejection.
        since_s = time_s - min(
            0.6 * period_s, 0.7 * (time_s - beats.times_s[index - 1]) if index else np.inf
        )
        until_s = time_s + min(0.6 * period_s, 0.7 * (next_s - time_s))
        first, middle, last = np.searchsorted(times_s, [since_s, time_s, until_s]).tolist()
        if (
            shapes is None
            or not first < middle < last
            or shapes.confidence[first:last].min() < TRACKED
        ):
            rows.append(Beat(*timing))
            continue
        areas = shapes.area_px2
        ed, es = (
            first + int(areas[first:middle].argmax()),
            middle + int(areas[middle:last].argmin()),
        )
        systole_s = _systole_s(times_s[ed : es + 1], areas[ed : es + 1])
        if ed == 0 or systole_s is None:  # the ventricle may have been fuller before the clip
            rows.append(Beat(*timing))
            continue
        rows.append(
            Beat(
                *timing,
                ed_frame=ed,
                es_frame=es,
                systole_s=systole_s,
                diastole_s=timing[1] - systole_s,
                confidence=float(shapes.confidence[first:last].min()),
                **vars(pumping(shapes, ed, es, um_per_px)),
            )
        )
    return rows


def _systole_s(times_s: Floats, areas: Floats) -> float | None:
    """From ED to ES, finer than a frame: the 10 to 90 % fall, scaled as for a half cosine."""
    if areas[0] <= areas[-1]:
        return None
    emptied = np.maximum.accumulate((areas[0] - areas) / (areas[0] - areas[-1]))
    start_s, end_s = np.interp([0.1, 0.9], emptied, times_s)
    return float(min((end_s - start_s) / 0.59, times_s[-1] - times_s[0]))
