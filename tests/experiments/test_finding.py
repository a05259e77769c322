import numpy as np
import pytest
import tifffile

from stavos.errors import InputError
from stavos.experiments.finding import find_recordings
from stavos.recordings import open_recording
from stavos.recordings.footage import Footage
from stavos.settings import File
from stavos.storage.output import write_files
from tests.real import CASES


def found(root, names, **options):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text('{"shapes": []}' if "camera" not in name else "{}")
    return {one.place.name: one for one in find_recordings(root, **options)}


@pytest.mark.parametrize(
    ("names", "wells"),
    [
        (["A1.avi", "a02.MP4", "run7_P024.avi", "._A3.avi", "Thumbs.db"], ["A01", "A02", "P24"]),
        (["P1_A01_d3.avi", "P1_B07_d3.avi"], ["A01", "B07"]),
        (
            [f"{well}/f{index}.png" for well in ("B2", "Well C10") for index in range(6)],
            ["B02", "C10"],
        ),
        ([f"{well}_{index}.png" for well in ("A01", "A02") for index in range(6)], ["A01", "A02"]),
        (["day/H12/movie.avi", "day/H11/movie.avi"], ["H11", "H12"]),
        (["N0072.avi", "R0016.avi", "fish.avi", "fish.mp4"], ["", "", "", ""]),
    ],
)
def test_wells_in_names(tmp_path, names, wells):
    assert sorted(one.place.well for one in found(tmp_path, names).values()) == wells


def test_stacks_are_recordings_and_not_frames(tmp_path):
    for well in range(1, 8):
        tifffile.imwrite(tmp_path / f"A{well}.tif", np.zeros((5, 20, 20), np.uint8))
    assert list(found(tmp_path, [])) == [f"A0{well}" for well in range(1, 8)]


def test_acquifer_positions_loops_and_channels(tmp_path):
    names = [
        f"WE{order:05}---{well}--PO0{position}--LO00{loop}--CO{channel}--SL00{frame}--T1.tif"
        for order, well in ((12, "A012"), (13, "B012"))
        for position in (1, 2)
        for loop in (1, 2)
        for channel in (3, 6)
        for frame in (1, 2, 3)
    ]
    with pytest.raises(InputError, match=r"--channel: 0 \(CO3\), 1 \(CO6\)"):
        found(tmp_path, names)
    recordings = found(tmp_path, names, channel=1)
    one = recordings["B12_PO02_LO001"]
    assert (len(recordings), one.place.order, len(one.paths)) == (8, 13, 3)
    assert all("CO6" in path.name for path in one.paths)


def test_guides_beside_recordings(tmp_path):
    proposals = [f"A{well}{end}" for well in range(1, 7) for end in (".avi", "_9.png", "_9.json")]
    assert [one.guide.name for one in found(tmp_path / "plate", proposals).values()] == proposals[
        2::3
    ]
    tmp_path /= "mixed"
    frames = [f"B1/{index}.png" for index in range(6)]
    recordings = found(
        tmp_path,
        [
            "fish.avi",
            "fish_2.avi",
            "fish_2_31.json",
            "camera.avi",
            "camera.json",
            *frames,
            "B1_4.json",
        ],
    )
    guides = {name: one.guide and one.guide.name for name, one in recordings.items()}
    assert guides == {"fish": None, "fish_2": "fish_2_31.json", "camera": None, "B01": "B1_4.json"}


@pytest.mark.parametrize("layout", ["operetta", "imagexpress", "incell", "zen_split_two_sites"])
def test_imagers_folders(data, layout):
    recordings, zen = find_recordings(CASES / "layouts" / layout), layout.startswith("zen")
    wells = ["B02", "B03", "C02", "C03", "D02", "D03"]
    assert sorted(one.place.well for one in recordings) == sorted(wells * (2 if zen else 1))
    assert len({one.place.name for one in recordings}) == len(recordings)
    assert {len(Footage(open_recording(one.paths))) for one in recordings} == {5 if zen else 8}


@pytest.mark.parametrize(
    ("folder", "wells"), [("mm_split", ["A01"]), ("mm_two_channels", ["A01", "A02"])]
)
def test_a_split_stack_is_one_recording(data, folder, wells):
    assert [one.place.name for one in find_recordings(CASES / "files" / folder)] == wells


def test_wells_may_be_links_to_one_file(tmp_path):
    (tmp_path / "plate").mkdir()
    (tmp_path / "clip.avi").touch()
    for name in ("A1.avi", "A2.avi"):
        (tmp_path / "plate" / name).symlink_to(tmp_path / "clip.avi")
    assert list(found(tmp_path / "plate", [])) == ["A01", "A02"]


def test_every_recording_gets_one_row_and_the_rest_is_named(tmp_path):
    videos = ["A01.wmv", "A02.mpg", "A03.gif", "A04.avi", "A05.cine", "overview.png"]
    frames = [f"B01/{index}.png" for index in range(4)] + [
        f"r03c01f01p01-ch1sk{index}.tiff" for index in (1, 2)
    ]
    (tmp_path / "latest").symlink_to("run1")
    (tmp_path / "loop").symlink_to(".")
    write_files(
        tmp_path / "run1",
        [File(name, b"") for name in ("masks.tif", "overlay.gif", "summary.json")],
    )
    passed = {}
    recordings = found(
        tmp_path, [f"run1/{name}" for name in videos + frames], pass_over=passed.__setitem__
    )
    assert sorted(recordings) == ["A01", "A02", "A03", "A04", "B01", "C01"]
    assert all(one.source.startswith("run1/") for one in recordings.values())
    assert sorted(passed) == ["latest", "loop", "run1/A05.cine", "run1/overview.png"]
