"""Outlines as people save them: LabelMe, ImageJ ROIs and mask images."""

import base64
import json
import re
import zipfile
from dataclasses import dataclass, replace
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
CHAMBERS = ("ventricle", "atrium")
#: A guide that is one point says only where the heart is: within a disc of this share of the frame.
PLACE, _PLACE_SHARE = "place", 0.04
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
    name: str, content: bytes, shape: tuple[int, int], has_planes: bool = False
) -> Outline:
    """The ventricle's."""
    if outline := read_guide(name, content, shape, has_planes).get("ventricle"):
        return outline
    raise InputError(f"guide {name}: has no outline named 'ventricle'")


def read_guide(
    name: str, content: bytes, shape: tuple[int, int], has_planes: bool = False
) -> dict[str, Outline]:
    """The `ventricle`, the `atrium`, both, or a `place`; for frames of `shape` (height, width)."""
    suffix = PurePath(name).suffix.lower()
    try:
        if suffix not in SUFFIXES:
            raise InputError("not an outline; give LabelMe JSON, an ImageJ ROI or a mask image")
        if len(content) > MAX_SMALL_FILE_BYTES:
            raise InputError(f"is past the limit of {MAX_SMALL_FILE_BYTES:,} bytes")
        if suffix == ".json":
            outlines = _labelme(json.loads(content), shape)
        elif suffix in (".roi", ".zip"):
            from stavos.outlines.imagej import read_roi

            rois = _rois(content) if suffix == ".zip" else {"ventricle": content}
            outlines = {
                key: Outline(*read_roi(one, shape, has_planes)) for key, one in rois.items()
            }
        else:
            outlines = {"ventricle": Outline(_mask_image(content, shape))}
        areas = [np.count_nonzero(one.mask) for one in outlines.values()]
        if min(areas, default=0) < _MIN_AREA_PX2:
            raise InputError("is empty: its outline encloses no area inside the frame")
        if max(areas) > 0.9 * shape[0] * shape[1]:
            raise InputError("covers the whole frame")
    except InputError as error:
        raise InputError(f"guide {name}: {error}") from error
    except Exception as error:  # each parser has its own errors for a damaged file
        raise InputError(f"guide {name}: cannot be read as {suffix}") from error
    named = parse_guide_name(name).frame
    return {
        chamber: replace(one, frame=named) if one.frame is None else one
        for chamber, one in outlines.items()
    }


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


def _pick(names: list[str]) -> dict[str, list[int]]:
    """Each chamber's shapes. The only shape is the ventricle, unless it names another chamber."""
    plain = [name.strip().lower() for name in names]
    named = {
        chamber: [index for index, name in enumerate(plain) if name == chamber]
        for chamber in CHAMBERS
        if chamber in plain
    }
    # Beside an atrium, a shape of another name may be a ventricle that would go unused.
    if not names or "ventricle" in named or set(plain) == {"atrium"}:
        return named
    if len(names) == 1 and not re.search("atri|bulb", plain[0]):
        return {"ventricle": [0]}
    raise InputError(
        f"name the outline to use 'ventricle' or 'atrium'; it has {', '.join(names[:12])}"
    )


def _labelme(document: dict[str, Any], shape: tuple[int, int]) -> dict[str, Outline]:
    height, width = document.get("imageHeight") or shape[0], document.get("imageWidth") or shape[1]
    _check_shape((round(float(height)), round(float(width))), shape)
    shapes, embedded = document["shapes"], document.get("imageData")
    picture = _picture(base64.b64decode(embedded), shape) if embedded else None
    frame, outlines = parse_guide_name(document.get("imagePath") or "").frame, {}
    is_place = [one.get("shape_type") for one in shapes] == ["point"]
    picked = {PLACE: [0]} if is_place else _pick([str(one.get("label")) for one in shapes])
    for chamber, indexes in picked.items():
        mask = np.any([_labelme_shape(shapes[index], shape) for index in indexes], 0)
        own = shapes[indexes[0]].get("frame")
        outlines[chamber] = Outline(mask, *((frame, picture) if own is None else (int(own), None)))
    return outlines


def _labelme_shape(one: dict[str, Any], shape: tuple[int, int]) -> Array:
    kind, points = one.get("shape_type"), np.array(one["points"], float)
    if not np.isfinite(points).all():
        raise InputError("has a point with no coordinates; draw the outline again")
    if kind == "mask":
        patch = _picture(base64.b64decode(one["mask"])) > 0
        shift = np.column_stack([np.eye(2), np.floor(points.min(0))])
        return np.asarray(cv2.warpAffine(patch.astype(np.uint8), shift, shape[::-1]) > 0)
    if kind == "circle":
        points = _ellipse(points[0], np.full(2, np.linalg.norm(points[1] - points[0])))
    elif kind == "point" and str(one.get("label")).strip().lower() not in CHAMBERS:
        points = _ellipse(points[0], np.full(2, max(3, _PLACE_SHARE * min(shape))))
    elif kind == "rectangle":
        points = _box(points.min(0), points.max(0))
    elif kind not in ("polygon", "oriented_rectangle", None):
        raise InputError(f"its {kind} encloses no area; draw a polygon")
    return fill_polygon(points, shape)


def _rois(content: bytes) -> dict[str, bytes]:
    with zipfile.ZipFile(BytesIO(content)) as archive:
        members = [
            one
            for one in archive.infolist()
            if one.filename.lower().endswith(".roi") and "._" not in one.filename
        ]
        if sum(one.file_size for one in members) > MAX_SMALL_FILE_BYTES:
            raise InputError(f"unpacks past the limit of {MAX_SMALL_FILE_BYTES:,} bytes")
        if not members:
            raise InputError("holds no ROI")
        chosen = _pick([PurePath(one.filename).stem for one in members])
        return {chamber: archive.read(members[first]) for chamber, (first, *_) in chosen.items()}
