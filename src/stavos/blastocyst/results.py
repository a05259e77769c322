"""What the assay finds. docs/blastocyst.md defines each field."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Morphology:
    """Of a blastocyst. Lengths are in `unit` (um or px), and areas in its square."""

    unit: str
    diameter: float | None = None
    area: float | None = None
    zona_thickness: float | None = None
    zona_variation_percent: float | None = None
    icm_area: float | None = None
    icm_roundness: float | None = None
    icm_share_percent: float | None = None
    trophectoderm_thickness: float | None = None
