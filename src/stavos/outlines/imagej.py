"""An ImageJ ROI, filled as ImageJ fills it: a pixel is inside if its centre is."""

import numpy as np
from roifile import ROI_OPTIONS, ROI_TYPE, ImagejRoi

from stavos.arrays import Array, Floats
from stavos.errors import InputError

_LINES = (ROI_TYPE.LINE, ROI_TYPE.POLYLINE, ROI_TYPE.FREELINE, ROI_TYPE.POINT, ROI_TYPE.ANGLE)
_MAX_POINTS = 100_000


def read_roi(content: bytes, shape: tuple[int, int], has_planes: bool) -> tuple[Array, int | None]:
    """The mask, and the frame that it names."""
    roi = ImagejRoi.frombytes(content)
    if roi.roitype in _LINES:
        raise InputError(f"its {roi.roitype.name.lower()} encloses no area; draw a polygon")
    paths = _paths(roi)
    points = np.concatenate(paths)
    if not np.isfinite(points).all() or len(points) > _MAX_POINTS:
        raise InputError(f"has a point with no coordinates, or more than {_MAX_POINTS} points")
    if points.min() >= 0 and (points.max(0) > 1.1 * np.array(shape[::-1])).any():
        raise InputError(f"lies outside the recording's {shape[1]} x {shape[0]} frame")
    # ImageJ counts from 1, and often takes a recording's frames for slices.
    sliced = roi.t_position <= 1 and not has_planes
    position = (sliced and roi.z_position) or roi.t_position or roi.position
    return _filled(paths, shape), position - 1 if position else None


def _paths(roi: ImagejRoi) -> list[Floats]:
    if roi.roitype == ROI_TYPE.OVAL or roi.rounded_rect_arc_size:
        whole = roi.left, roi.top, roi.right - roi.left, roi.bottom - roi.top
        box = (roi.xd, roi.yd, roi.widthd, roi.heightd) if roi.widthd else whole
        corner, size = np.array(box, float).reshape(2, 2)
        arcs = size if roi.roitype == ROI_TYPE.OVAL else np.minimum(roi.rounded_rect_arc_size, size)
        turns = (np.arange(720) + 0.5) * np.pi / 360
        circle = np.column_stack([np.cos(turns), np.sin(turns)])
        return [corner + (size + arcs * circle + (size - arcs) * np.sign(circle)) / 2]
    paths = [np.asarray(path, float) for path in roi.coordinates(multi=True)]
    return list(map(_spline, paths)) if roi.options & ROI_OPTIONS.SPLINE_FIT else paths


def _spline(knots: Floats) -> Floats:
    """ImageJ spaces the knots by the square root of the distance between them."""
    from scipy.interpolate import CubicSpline

    closed = np.vstack([knots, knots[:1]])
    along = np.append(
        0, np.sqrt(np.linalg.norm(np.diff(closed, axis=0), axis=1)).clip(1e-3).cumsum()
    )
    return np.asarray(
        CubicSpline(along, closed, bc_type="periodic")(np.linspace(0, along[-1], 1000))
    )


def _filled(paths: list[Floats], shape: tuple[int, int]) -> Array:
    """Each edge that crosses a row's centres flips the pixels to its right."""
    flips = np.zeros((shape[0], shape[1] + 1), bool)
    for path in paths:
        for (x, y), (next_x, next_y) in zip(path, np.roll(path, -1, 0), strict=True):
            rows = np.arange(*np.floor(np.sort([y, next_y]) + 0.5).clip(0, shape[0]).astype(int))
            across = x + (rows + 0.5 - y) * (next_x - x) / (next_y - y or 1)
            flips[rows, np.floor(across + 0.5).clip(0, shape[1]).astype(int)] ^= True
    return np.logical_xor.accumulate(flips, 1)[:, :-1]
