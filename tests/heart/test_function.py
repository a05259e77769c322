import csv

import numpy as np
import pytest

from stavos.heart.function import measure_beats, pumping
from stavos.heart.observation import Shapes
from stavos.heart.rhythm.counting import find_beats


@pytest.fixture
def published(data):
    columns = np.loadtxt(data / "published" / "R0039_frames.csv", delimiter=",", skiprows=1).T
    return Shapes(columns[0], columns[3], columns[2], np.ones(columns.shape[1]))


def test_the_authors_table_is_reproduced(data, published):
    with (data / "published" / "R0039_beats.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) > 15
    for row in rows:
        ours = pumping(published, int(row["dia_frame"]), int(row["sys_frame"]), None)
        for name, column in {
            "edv_px3": "diaV [px^3]",
            "esv_px3": "sysV [px^3]",
            "sv_px3": "SV(stroke volume)[px^3]",
            "ef_percent": "EF(ejection fraction)[%]",
            "fs_minor_percent": "minorFS [%]",
            "fs_major_percent": "majorFS [%]",
        }.items():
            assert getattr(ours, name) == pytest.approx(float(row[column]), rel=1e-6)


def test_the_rate_is_not_the_authors_102(published):
    times = np.arange(len(published.area_px2)) / 15
    found = find_beats(times, published.area_px2)
    # The area falls 21 times from frame 7 to frame 164. The clip's start cuts a further fall.
    assert found.rate_bpm == pytest.approx(20 * 60 * 15 / (164 - 7), abs=0.5)
    measured = [one for one in measure_beats(times, found, published, None) if one.ef_percent]
    assert len(measured) >= 18
    assert all(0 < one.es_frame - one.ed_frame < 8 and one.ef_percent > 30 for one in measured)


def test_units_and_the_sign_of_shortening():
    shapes = Shapes(np.array([4.0, 3]), np.array([200.0, 210]), np.array([100.0, 80]), np.ones(2))
    found = pumping(shapes, 0, 1, um_per_px=2)
    assert found.edv_nl == pytest.approx(4 / 3 * np.pi * 0.2 * 0.1 * 0.1 * 1000)  # mm³ to nl
    assert (found.fs_major_percent, found.fs_minor_percent) == pytest.approx((-5, 20))
    assert pumping(shapes, 0, 1, None).edv_nl is None
