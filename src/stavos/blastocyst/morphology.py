"""What embryologists measure on a blastocyst."""

import cv2
import numpy as np

from stavos.arrays import Array, Floats
from stavos.blastocyst.results import Morphology
from stavos.blastocyst.tissues import Tissue
from stavos.imaging.geometry import axes, largest_blob, sample

_RAYS = 180
_STEP_PX = 0.25
#: A layer must be met along this share of the rays for its thickness to mean anything.
_LEAST_COVER = 0.25


def measure_blastocyst(labels: Array, um_per_px: float | None) -> Morphology:
    """Diameter and area are of the whole embryo with its zona."""
    scale, unit = um_per_px or 1.0, "um" if um_per_px else "px"
    embryo = largest_blob(labels != Tissue.BACKGROUND)
    if np.count_nonzero(embryo) < 0.01 * labels.size:
        return Morphology(unit)
    labels = np.where(embryo, labels, Tissue.BACKGROUND)
    area = float(np.count_nonzero(embryo))
    zona, wall = (_thickness(labels == one, embryo) for one in (Tissue.ZONA, Tissue.TROPHECTODERM))
    mass = largest_blob(labels == Tissue.INNER_CELL_MASS)
    mass_area, (major, minor) = float(np.count_nonzero(mass)), axes(mass)
    inside = np.count_nonzero(embryo & (labels != Tissue.ZONA))
    return Morphology(
        unit=unit,
        diameter=float(2 * np.sqrt(area / np.pi)) * scale,
        area=area * scale**2,
        zona_thickness=None if zona is None else float(zona.mean()) * scale,
        zona_variation_percent=None if zona is None else float(100 * zona.std() / zona.mean()),
        icm_area=mass_area * scale**2 or None,
        icm_roundness=minor / major if major else None,
        icm_share_percent=float(100 * mass_area / inside) if mass_area else None,
        trophectoderm_thickness=None if wall is None else float(wall.mean()) * scale,
    )


def _thickness(layer: Array, embryo: Array) -> Floats | None:
    """Along each ray from the embryo's centre that meets the layer."""
    moments = cv2.moments(embryo.astype(np.uint8))
    radii = np.arange(0, 1.5 * np.sqrt(moments["m00"] / np.pi), _STEP_PX)
    angles = np.linspace(0, 2 * np.pi, _RAYS, endpoint=False)[:, None]
    x = (moments["m10"] / moments["m00"] + radii * np.cos(angles)).astype(np.float32)
    y = (moments["m01"] / moments["m00"] + radii * np.sin(angles)).astype(np.float32)
    lengths = sample(layer.astype(np.float32), x, y, cv2.BORDER_CONSTANT).sum(1) * _STEP_PX
    met = lengths[lengths > 1]
    return np.asarray(met, float) if len(met) >= _LEAST_COVER * _RAYS else None
