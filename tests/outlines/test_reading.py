import base64
import json
import zipfile
from io import BytesIO

import numpy as np
import pytest
from PIL import Image
from roifile import ImagejRoi

from stavos.errors import InputError
from stavos.imaging.geometry import iou
from stavos.outlines.reading import read_outline

SHAPE = (60, 80)
BOX = np.zeros(SHAPE, bool)
BOX[10:41, 20:61] = True
CORNERS = [[20, 10], [60, 10], [60, 40], [20, 40]]
#: ImageJ's whole numbers are the corners of pixels, and LabelMe's their centres.
EDGES = np.array([[20, 10], [61, 10], [61, 41], [20, 41]])


def png(pixels, mode=None):
    image = Image.fromarray(pixels)
    (image.convert(mode) if mode else image).save(content := BytesIO(), "PNG")
    return content.getvalue()


def labelme(*shapes, **fields):
    shapes = [
        {"label": "ventricle", "shape_type": "polygon", "points": CORNERS} | one for one in shapes
    ]
    document = {"shapes": shapes, "imageData": None, "imageHeight": 60, "imageWidth": 80}
    return json.dumps(document | fields).encode()


def roi_set(*names):
    with zipfile.ZipFile(content := BytesIO(), "w") as archive:
        for name in names:
            roi = ImagejRoi.frompoints(EDGES + (0 if name == "Ventricle" else 9), t=6)
            archive.writestr(f"{name}.roi", roi.tobytes())
    return content.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", labelme({})),
        (
            "a.JSON",
            b"\xef\xbb\xbf"
            + labelme(
                {"label": " VENTRICLE"}, {"label": "atrium", "points": [[0, 0], [9, 0], [0, 9]]}
            ),
        ),
        ("a.json", labelme({"label": "1"})),
        ("a.json", labelme({"shape_type": "rectangle", "points": [[60, 40], [20, 10]]})),
        (
            "a.json",
            labelme(
                {
                    "shape_type": "mask",
                    "points": [[20, 10], [60, 40]],
                    "mask": base64.b64encode(png(BOX[10:41, 20:61])).decode(),
                }
            ),
        ),
        ("a.png", png(BOX.astype(np.uint8))),
        ("a.PNG", png(255 * BOX.astype(np.uint8), "RGBA")),
        ("a.png", png(BOX.astype(np.uint16) * 65535)),
        ("a.roi", ImagejRoi.frompoints(EDGES).tobytes()),
        ("RoiSet.zip", roi_set("atrium", "Ventricle")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_form_gives_the_same_mask(name, content):
    assert np.array_equal(read_outline(name, content, SHAPE).mask, BOX)


def test_circle():
    mask = read_outline(
        "a.json", labelme({"shape_type": "circle", "points": [[40, 30], [52, 46]]}), SHAPE
    ).mask
    assert iou(mask, np.hypot(*np.ogrid[-30:30, -40:40]) <= 20.3) > 0.97


def test_the_frame_that_a_guide_names():
    assert read_outline("N0072_28.json", labelme({}), SHAPE).frame == 28
    assert read_outline("N0072.json", labelme({}), SHAPE).frame is None
    assert read_outline("fixed.json", labelme({}, imagePath="N0072_31.png"), SHAPE).frame == 31
    assert read_outline("RoiSet.zip", roi_set("Ventricle"), SHAPE).frame == 6


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json", labelme(), "is empty"),
        ("a.json", labelme({}, imageWidth=640), "is for a 640 x 60 frame"),
        ("a.json", labelme({"label": "bulbus"}), "name the outline"),
        ("a.json", labelme({"shape_type": "linestrip"}), "encloses no area"),
        ("a.json", b"[" * 100_000, "cannot be read"),
        ("a.png", png(np.zeros(SHAPE, np.uint8)), "is empty"),
        ("a.png", png(BOX[:50]), "is for a 80 x 50 frame"),
        ("a.png", png(~BOX), "white on black"),
        ("a.png", png(np.arange(4800, dtype=np.uint16).reshape(SHAPE)), "not a mask"),
        ("a.txt", b"", "not an outline"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_guide_names_its_cause(name, content, cause):
    with pytest.raises(InputError, match=cause):
        read_outline(name, content, SHAPE)


def test_real_imagej_files(data):
    def read(name):
        return read_outline(name, (data / "formats" / name).read_bytes(), (2048, 2048)).mask

    for name in ("freehand.roi", "oval.roi", "polygon.roi"):
        roi, (rows, columns) = ImagejRoi.fromfile(data / "formats" / name), np.nonzero(read(name))
        box = (columns.min(), rows.min(), columns.max(), rows.max())
        assert box == pytest.approx((roi.left, roi.top, roi.right, roi.bottom), abs=2)
    with pytest.raises(InputError, match="polyline encloses no area"):
        read("polyline.roi")
    with pytest.raises(
        InputError, match=r"name the outline to use 'ventricle' or 'atrium'; it has 01, 02, 03, 04"
    ):
        read("RoiSet.zip")


def test_the_authors_outline_matches_their_mask(data):
    drawn, mask = (
        read_outline(name, (data / "published" / name).read_bytes(), (480, 640))
        for name in ("R0039_37.json", "R0039_37_mask.png")
    )
    assert iou(drawn.mask, mask.mask) > 0.98
    assert (drawn.frame, mask.frame, drawn.picture.shape) == (37, 37, (480, 640))
