"""Pump function: the ventricle's shape in each frame, and what it ejects in each beat."""

from dataclasses import fields
from statistics import fmean, median

import cv2
import numpy as np

from stavos.arrays import Array, Floats
from stavos.heart.interval import WIDEST, half_width
from stavos.heart.observation import TRACKED, Observation, Shapes, Tracking
from stavos.heart.rhythm.beats import Beats
from stavos.imaging.geometry import axes, scale_of
from stavos.results import Beat, Pumping

_NL_PER_UM3 = 1e-6


def measure_shapes(
    observation: Observation, tracking: Tracking | None, chamber: str = "ventricle"
) -> Shapes:
    if tracking is None:
        return Shapes(*np.full((4, len(observation.times_s)), np.nan))
    # Lengths are in pixel widths, whatever a pixel's height.
    placements = observation.placements(tracking.masks.shape[1], chamber)
    stretches = placements[..., :2] * [[1], [observation.pixel_aspect]]
    areas = np.array([cv2.sumElems(mask)[0] for mask in tracking.masks]) / 255
    areas *= np.abs(np.linalg.det(stretches))
    major, minor = np.array(list(map(axes, tracking.masks, stretches))).T
    # An outline that the crop or the frame cuts off is not the whole chamber.
    rim = np.concatenate(
        [tracking.masks[:, [0, -1]], tracking.masks[:, :, [0, -1]].swapaxes(1, 2)], 1
    )
    whole = (
        (areas > 0)
        & ((rim > 127).mean((1, 2)) < 0.03)
        & _in_frame(observation, placements, tracking.masks)
    )
    return Shapes(areas, major, minor, np.where(whole, tracking.confidence, 0))


def _in_frame(observation: Observation, placements: Floats, masks: Array) -> Array:
    """Whether next to none of each mask lies past the frame's edge, or against it."""
    size, limits = masks.shape[1], np.array([[observation.width_px], [observation.height_px]]) - 1
    y, x = np.mgrid[1:size:3, 1:size:3].reshape(2, -1)
    margin = scale_of(placements[0]) * size / 64
    corners = placements @ np.array([[0, size, 0, size], [0, 0, size, size], [1, 1, 1, 1]])
    whole = ((corners > margin) & (corners < limits - margin)).all((1, 2))
    for index in np.flatnonzero(~whole):
        inside = masks[index, y, x] > 127
        places = placements[index] @ [x[inside], y[inside], np.ones(np.count_nonzero(inside))]
        out = ((places < margin) | (places > limits - margin)).any(0)
        whole[index] = np.count_nonzero(out) < 0.03 * len(out)
    return np.asarray(whole)


def pumping(shapes: Shapes, ed_frame: int, es_frame: int, um_per_px: float | None) -> Pumping:
    def fall(values: Floats) -> float:
        return float(100 * (1 - values[es_frame] / values[ed_frame]))

    volumes = shapes.volume_px3
    edv, esv = float(volumes[ed_frame]), float(volumes[es_frame])
    edd, esd = shapes.minor_axis_px[[ed_frame, es_frame]].tolist()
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
        edd_px=edd,
        esd_px=esd,
        edd_um=um_per_px and edd * um_per_px,
        esd_um=um_per_px and esd * um_per_px,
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


def mean_function(
    tracking: Tracking, beats: list[Beat], rate_bpm: float
) -> dict[str, float | None]:
    """Means over the beats that were tracked, if they are no rarity and the EF is sure enough."""
    measured = [beat for beat in beats if beat.ef_percent is not None]
    if len(measured) < max(min(2, len(beats) - 1), 0.25 * len(beats)) or not measured:
        return {}
    if 2 * (half := half_width(tracking, measured)) > WIDEST:
        return {}
    means: dict[str, float | None] = {}
    for name in (*(field.name for field in fields(Pumping)), "systole_s", "diastole_s"):
        values = [getattr(beat, name) for beat in measured]
        centre = median if name.endswith("_s") else fmean  # a pause is no usual diastole
        means[name] = None if None in values else float(centre(values))
    efs = np.array([beat.ef_percent for beat in measured], float)
    ef = float(efs.mean())
    return means | {
        "ef_low_percent": max(ef - half, min(ef, 0.0)),
        "ef_high_percent": min(ef + half, 100.0),
        "cardiac_output_nl_min": means["sv_nl"] and means["sv_nl"] * rate_bpm,
        "ef_sd_percent": float(efs.std(ddof=1)) if len(efs) > 1 else None,
        "measured_beat_count": len(measured),
    }
