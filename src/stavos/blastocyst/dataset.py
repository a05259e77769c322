"""The blastocyst data set's layout, and a split that keeps a patient on one side."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from stavos.arrays import Array
from stavos.blastocyst.tissues import Tissue, read_grey
from stavos.errors import InputError
from stavos.recordings.names import files_in
from stavos.settings import File

_MASKS = {"ZP": Tissue.ZONA, "TE": Tissue.TROPHECTODERM, "ICM": Tissue.INNER_CELL_MASS}
TEST_SHARE = 0.2


@dataclass(frozen=True)
class Example:
    file: File
    grey: Array
    labels: Array

    @property
    def fingerprint(self) -> str:
        """Weights record these, not names, which may identify patients."""
        return hashlib.sha256(self.grey.tobytes()).hexdigest()[:16]


def _folder(data: Path, name: str) -> Path:
    for path in data.iterdir() if data.is_dir() else ():
        if path.name.lower() == name.lower() and path.is_dir():
            return path
    raise InputError(f"{data}: has no {name} folder; it needs Images, GT_ZP, GT_TE and GT_ICM")


def read_examples(data: Path) -> list[Example]:
    """All of them, checked, so that a fault shows before training starts."""
    images = files_in(_folder(data, "Images"))
    if not images:
        raise InputError(f"{data}: its Images folder holds no image")
    masks = {
        kind: {one.stem.lower(): one for one in files_in(_folder(data, f"GT_{kind}"))}
        for kind in _MASKS
    }
    examples = []
    for path in images:
        file = File.read(path)
        grey = read_grey(file)
        labels = np.zeros(grey.shape, np.uint8)
        for kind, tissue in _MASKS.items():
            wanted = f"{path.stem} {kind}_Mask"
            if (found := masks[kind].get(wanted.lower())) is None:
                raise InputError(f"GT_{kind}/{wanted}.bmp: is missing, for {path.name}")
            mask = read_grey(File.read(found))
            if mask.shape != grey.shape:
                raise InputError(
                    f"GT_{kind}/{found.name}: is {mask.shape[1]} x {mask.shape[0]}, and "
                    f"{path.name} is {grey.shape[1]} x {grey.shape[0]}"
                )
            labels[mask > mask.max() // 2] = tissue
        examples.append(Example(file, grey, _with_blastocoel(labels)))
    return examples


def _with_blastocoel(labels: Array) -> Array:
    """What the zona's ring encloses and no mask claims. The hull closes a ring that is open."""
    filled = np.zeros_like(labels)
    contours, _ = cv2.findContours(labels, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    cv2.drawContours(filled, contours, -1, 1, cv2.FILLED)
    if contours and np.count_nonzero(filled) < 1.1 * np.count_nonzero(labels):
        cv2.fillConvexPoly(filled, cv2.convexHull(np.concatenate(contours)), 1)
    return np.where((filled > 0) & (labels == 0), Tissue.BLASTOCOEL, labels).astype(np.uint8)


def patient_of(name: str) -> str:
    """Names that differ only by an a/b or left/right ending probably share a patient."""
    return re.sub(r"([ _-]*(left|right)|(?<![a-z])[ _-]*[a-d])+$", "", Path(name).stem.lower())


def split(examples: list[Example], seed: int) -> tuple[list[Example], list[Example]]:
    """For training, and for testing."""
    patients = sorted({patient_of(one.file.name) for one in examples})
    order = np.random.default_rng(seed).permutation(patients)
    left_out = set(order[: round(TEST_SHARE * len(patients))].tolist())
    tested = [patient_of(one.file.name) in left_out for one in examples]
    pairs = list(zip(examples, tested, strict=True))
    return [one for one, test in pairs if not test], [one for one, test in pairs if test]
