"""Outlines as people save them: LabelMe, ImageJ ROIs and mask images."""

import base64
import json
import re
import zipfile
from dataclasses import dataclass
from io import BytesIO
from pathlib import PurePath
from typing import Any

import cv2
import numpy as np
from PIL import Image

from stavos.arrays import Array, Floats
from stavos.errors import InputError
from stavos.outlines.names import parse_guide_name
from stavos.recordings.recording import MAX_FRAME_PIXELS
from stavos.settings import MAX_SMALL_FILE_BYTES

SUFFIXES = (".json", ".roi", ".zip", ".png", ".tif", ".tiff", ".bmp", ".jpg", ".jpeg")
#: An outline smaller than this is a slip of the mouse.
_MIN_AREA_PX2 = 16


@dataclass(frozen=True)
class Outline:
    #: H x W booleans.
    mask: Array
    #: The frame that the file names, if it does.
    frame: int | None = None
    #: The grey picture that it was drawn on, if the file embeds it.
    picture: Array | None = None


def read_outline(
    name: str,
    content: bytes,
    shape: tuple[int, int],
    label: str = "ventricle",
    has_planes: bool = False,
) -> Outline:
    """One chamber's outline, for frames of `shape` (height, width)."""
    suffix = PurePath(name).suffix.lower()
    try:
        if suffix not in SUFFIXES:
            raise InputError("not an outline; give LabelMe JSON, an ImageJ ROI or a mask image")
        if len(content) > MAX_SMALL_FILE_BYTES:
            raise InputError(f"is past the limit of {MAX_SMALL_FILE_BYTES:,} bytes")
        if suffix == ".json":
            outline = _labelme(json.loads(content), shape, label)
        elif suffix in (".roi", ".zip"):
            from stavos.outlines.imagej import read_roi

            roi = _only_roi(content, label) if suffix == ".zip" else content
            outline = Outline(*read_roi(roi, shape, has_planes))
        else:
            outline = Outline(_mask_image(content, shape))
        area = np.count_nonzero(outline.mask)
        if area < _MIN_AREA_PX2:
            raise InputError("is empty: its outline encloses no area inside the frame")
        if area > 0.9 * outline.mask.size:
            raise InputError("covers the whole frame")
    except InputError as error:
        raise InputError(f"guide {name}: {error}") from error
    except Exception as error:  # each parser has its own errors for a damaged file
        raise InputError(f"guide {name}: cannot be read as {suffix}") from error
    frame = parse_guide_name(name).frame if outline.frame is None else outline.frame
    return Outline(outline.mask, frame, outline.picture)


def _check_shape(found: tuple[int, int], shape: tuple[int, int]) -> None:
    if found != shape:
        raise InputError(
            f"is for a {found[1]} x {found[0]} frame, and the recording is {shape[1]} x {shape[0]}"
        )


def _picture(content: bytes, shape: tuple[int, int] | None = None) -> Array:
    with Image.open(BytesIO(content), formats=("PNG", "JPEG", "BMP", "TIFF")) as image:
        if shape:
            _check_shape((image.height, image.width), shape)
        if image.height * image.width > MAX_FRAME_PIXELS:
            raise InputError("holds a picture larger than any frame")
        if getattr(image, "n_frames", 1) > 1:
            raise InputError("is a stack; give the mask of one frame")
        if image.mode == "P":
            return np.asarray(image)
        if len(image.getbands()) > 1:
            colour = np.asarray(image.convert("RGBA"), np.float32)
            return np.asarray(colour[..., :3].mean(-1) * colour[..., 3] / 255)
        return np.asarray(image)


def _mask_image(content: bytes, shape: tuple[int, int]) -> Array:
    values = _picture(content, shape).astype(np.float32)
    top = values.max()
    mask = values > top / 2
    between = np.count_nonzero((values > 0.2 * top) & (values < 0.8 * top))
    if between > 0.2 * np.count_nonzero(mask):
        raise InputError("is not a mask: it must hold two values, such as 0 and 255")
    if min(mask[[0, -1]].mean(), mask[:, [0, -1]].mean()) > 0.5:
        raise InputError("is inverted: the ventricle must be white on black")
    return np.asarray(mask)


def fill_polygon(points: Floats, shape: tuple[int, int]) -> Array:
    mask = np.zeros(shape, np.uint8)
    fixed = np.round(np.clip(points, -1e5, 1e5) * 16).astype(np.int32)
    if len(points) > 2 and cv2.contourArea(cv2.convexHull(fixed)) > 0:
        cv2.fillPoly(mask, [fixed], 1, shift=4)
    return mask.astype(bool)


def _ellipse(centre: Floats, radii: Floats) -> Floats:
    turn = np.linspace(0, 2 * np.pi, 90, endpoint=False)
    return np.asarray(centre + radii * np.column_stack([np.cos(turn), np.sin(turn)]))


def _box(first: Floats, second: Floats) -> Floats:
    return np.array([first, (second[0], first[1]), second, (first[0], second[1])])


def _pick(names: list[str], label: str) -> list[int]:
    """The shapes called `label`; or the only shape, unless it names another chamber."""
    named = [index for index, name in enumerate(names) if name.strip().lower() == label]
    if named or not names:
        return named
    if len(names) == 1 and label == "ventricle" and not re.search("atri|bulb", names[0].lower()):
        return [0]
    raise InputError(f"name the outline to use '{label}'; it has {', '.join(names[:12])}")


def _labelme(document: dict[str, Any], shape: tuple[int, int], label: str) -> Outline:
    height, width = document.get("imageHeight") or shape[0], document.get("imageWidth") or shape[1]
    _check_shape((round(float(height)), round(float(width))), shape)
    shapes = document["shapes"]
    mask = np.zeros(shape, bool)
    for index in _pick([str(one.get("label")) for one in shapes], label):
        kind, points = shapes[index].get("shape_type"), np.array(shapes[index]["points"], float)
        if not np.isfinite(points).all():
            raise InputError("has a point with no coordinates; draw the outline again")
        if kind == "mask":
            patch = _picture(base64.b64decode(shapes[index]["mask"])) > 0
            shift = np.column_stack([np.eye(2), np.floor(points.min(0))])
            mask |= cv2.warpAffine(patch.astype(np.uint8), shift, shape[::-1]) > 0
            continue
        if kind == "circle":
            points = _ellipse(points[0], np.full(2, np.linalg.norm(points[1] - points[0])))
        elif kind == "rectangle":
            points = _box(points.min(0), points.max(0))
        elif kind not in ("polygon", "oriented_rectangle", None):
            raise InputError(f"its {kind} encloses no area; draw a polygon")
        mask |= fill_polygon(points, shape)
    embedded = document.get("imageData")
    picture = _picture(base64.b64decode(embedded), shape) if embedded else None
    return Outline(mask, parse_guide_name(document.get("imagePath") or "").frame, picture)


def _only_roi(content: bytes, label: str) -> bytes:
    with zipfile.ZipFile(BytesIO(content)) as archive:
        members = [
            one
            for one in archive.infolist()
            if one.filename.lower().endswith(".roi") and "._" not in one.filename
        ]
        if sum(one.file_size for one in members) > MAX_SMALL_FILE_BYTES:
            raise InputError(f"unpacks past the limit of {MAX_SMALL_FILE_BYTES:,} bytes")
        chosen = _pick([PurePath(one.filename).stem for one in members], label)
        if not chosen:
            raise InputError("holds no ROI")
        return archive.read(members[chosen[0]])


def labelme_document(mask: Array, picture_name: str, png: bytes) -> bytes:
    """A LabelMe file with the picture embedded and few enough points to correct by hand."""
    contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    shapes = [
        {
            "label": "ventricle",
            "points": contour[np.linspace(0, len(contour), 32, endpoint=False, dtype=int), 0]
            .astype(float)
            .tolist(),
            "group_id": None,
            "shape_type": "polygon",
            "flags": {},
        }
        for contour in sorted(contours, key=cv2.contourArea)[-1:]
    ]
    document = {
        "version": "5.0.1",
        "flags": {},
        "shapes": shapes,
        "imagePath": picture_name,
        "imageData": base64.b64encode(png).decode(),
        "imageHeight": mask.shape[0],
        "imageWidth": mask.shape[1],
    }
    return json.dumps(document, indent=1).encode()
