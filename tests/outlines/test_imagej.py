import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from roifile import ROI_TYPE, ImagejRoi

from stavos.errors import InputError
from stavos.outlines.reading import read_outline
from tests.real import CASES

SQUARE = [[10, 10], [60, 10], [60, 60], [10, 60]]


def shared(name, **options):
    return read_outline(name, (CASES / "outlines" / name).read_bytes(), (512, 512), **options)


def labelme(points, **fields):
    document = {"shapes": [{"label": "ventricle", "points": points}], **fields}
    return read_outline("guide.json", json.dumps(document).encode(), (480, 640))


@pytest.mark.parametrize(
    ("name", "area", "tolerance"),
    [
        ("spline6.roi", 5488, 0.005),
        ("rect_80x50.roi", 4000, 0),
        ("oriented_rectangle.json", 1000, 0.07),
    ],
)
def test_areas(data, name, area, tolerance):
    assert shared(name).mask.sum() == pytest.approx(area, rel=tolerance)


def test_a_slice_is_a_frame_unless_the_recording_has_planes(data):
    assert shared("slice29_of_hyperstack.roi").frame == 28
    assert shared("slice29_of_hyperstack.roi", has_planes=True).frame == 0


@given(st.integers(30, 200), st.integers(30, 200), st.sampled_from([0, 10, 30]))
def test_rectangles_and_ovals_have_their_own_area(width, height, arc):
    def area(kind, **fields):
        roi = ImagejRoi(roitype=kind, left=7, top=9, right=7 + width, bottom=9 + height, **fields)
        return read_outline("guide.roi", roi.tobytes(), (300, 300)).mask.sum()

    rounded = width * height - (1 - np.pi / 4) * arc**2
    assert area(ROI_TYPE.RECT, rounded_rect_arc_size=arc) == pytest.approx(rounded, abs=arc)
    assert area(ROI_TYPE.OVAL) == pytest.approx(np.pi / 4 * width * height, rel=0.02)


@pytest.mark.parametrize("missing", [None, float("nan")])
def test_a_point_with_no_coordinates_is_refused(missing):
    with pytest.raises(InputError, match="no coordinates"):
        labelme([*SQUARE, [missing, missing]])


def test_sizes_stored_as_text():
    assert labelme(SQUARE, imageWidth="640", imageHeight="480").mask.sum() == 51 * 51
