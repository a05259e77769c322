import csv
import hashlib
import json
import re
import resource
import subprocess
import sys

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageSequence

from stavos.errors import InputError, OverloadedError
from stavos.imaging.geometry import iou
from stavos.settings import File
from stavos.storage.output import RECORDING_FILES, write_files


def rows(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def test_everything_that_it_writes(run, small, small_video, tmp_path):
    assert run("analyze", small_video, "--out", tmp_path, "--um-per-px", "2,5")[0] == 0
    assert {path.name for path in tmp_path.glob("[!.]*")} == set(RECORDING_FILES)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (summary["status"], summary["flags"], summary["frame_count"]) == ("beating", [], 45)
    assert summary["heart_rate_bpm"] == pytest.approx(small.rate_bpm, abs=0.5)
    assert summary["ef_percent"] == pytest.approx(small.ef_percent, abs=5)
    assert summary["sv_nl"] == pytest.approx(
        (summary["edv_px3"] - summary["esv_px3"]) * 2.5**3 / 1e6
    )
    assert summary["cardiac_output_nl_min"] == pytest.approx(
        summary["sv_nl"] * summary["heart_rate_bpm"]
    )
    assert (
        summary["provenance"]["input_sha256"]
        == hashlib.sha256(small_video.read_bytes()).hexdigest()
    )

    masks, frames = tifffile.imread(tmp_path / "masks.tif"), rows(tmp_path / "frames.csv")
    assert (masks.shape, set(np.unique(masks))) == (small.masks.shape, {0, 255})
    assert iou(masks > 0, small.masks) > 0.8
    assert [float(row["area_px2"]) for row in frames] == pytest.approx(
        (masks > 0).sum((1, 2)), rel=0.02
    )
    for beat in filter(lambda row: row["ef_percent"], rows(tmp_path / "beats.csv")):
        full, empty = (
            float(frames[int(beat[key])]["volume_px3"]) for key in ("ed_frame", "es_frame")
        )
        assert float(beat["ef_percent"]) == pytest.approx(100 * (1 - empty / full))
    for name in ("overlay", "trace", "heart3d"):
        with Image.open(tmp_path / f"{name}.gif") as gif:
            assert sum(frame.info["duration"] for frame in ImageSequence.Iterator(gif)) == 3000
    page = (tmp_path / "report.html").read_text()
    assert set(re.findall(r'(?:src|href)="(.{5})', page)) == {"data:"}
    assert "outer wall" in page

    assert run("analyze", small_video, "--out", tmp_path, "--no-media")[0] == 0
    assert not list(tmp_path.glob("*.gif"))
    assert json.loads((tmp_path / "summary.json").read_text())["edv_nl"] is None


def test_a_corrected_guide_is_found_in_the_video_and_used(run, small, small_video, tmp_path):
    assert run("guide", small_video, "--out", tmp_path)[0] == 0
    (path,) = tmp_path.glob("heart_*.json")
    frame, document = int(path.stem.split("_")[1]), json.loads(path.read_text())
    document["shapes"][0]["points"], document["imagePath"] = (
        [[60, 45], [100, 45], [100, 85], [60, 85]],
        "x.png",
    )
    (tmp_path / "mine.json").write_text(json.dumps(document))
    assert (
        run(
            "analyze",
            small_video,
            "--out",
            tmp_path / "out",
            "--guide",
            tmp_path / "mine.json",
            "--no-media",
        )[0]
        == 0
    )
    assert json.loads((tmp_path / "out" / "summary.json").read_text())["guide_frame"] == frame
    drawn = np.zeros_like(small.masks[0])
    drawn[45:86, 60:101] = True
    assert iou(tifffile.imread(tmp_path / "out" / "masks.tif")[frame] > 0, drawn) > 0.98

    path.write_text(json.dumps(document))
    assert run("guide", small_video, "--out", tmp_path)[0] == 2
    assert json.loads(path.read_text()) == document


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.avi"], "missing.avi: no such file"),
        (["junk.avi"], "junk.avi: cannot be read"),
        (["empty.tif"], "empty.tif: cannot be read"),
        (["black.png"], "not a recording"),
        (["heart.avi", "--guide", "black.png", "--guide-frame", "0"], "is empty"),
        (["heart.avi", "--guide", "tiny.png", "--guide-frame", "0"], "is for a 9 x 9 frame"),
        (["heart.avi", "--guide", "mask.png"], "give --guide-frame"),
        (["heart.avi", "--guide", "mask.png", "--guide-frame", "45"], "past the last frame, 44"),
        (["heart.avi", "--fps", "nan"], "not a number above 0"),
        (["heart.avi", "--model", "nope"], "model nope"),
        (["heart.avi", "--channel", "1"], "--channel: 0"),
        (["heart.avi", "--server", "nowhere"], "HOST:PORT"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(
    run, small, small_video, tmp_path, monkeypatch, arguments, cause
):
    monkeypatch.chdir(tmp_path)
    for name, content in {
        "heart.avi": small_video.read_bytes(),
        "junk.avi": b"junk" * 99,
        "empty.tif": b"",
    }.items():
        (tmp_path / name).write_bytes(content)
    for name, pixels in {
        "black.png": small.masks[0] & False,
        "tiny.png": np.eye(9) > 0,
        "mask.png": small.masks[0],
    }.items():
        Image.fromarray(pixels).save(name)
    status, _, errors = run("analyze", *arguments, "--out", "out")
    assert (status, errors.count("\n")) == (2, 1)
    assert cause in errors
    assert not (tmp_path / "out").exists()


def test_a_file_that_is_not_ours_is_kept(run, small_video, tmp_path):
    (tmp_path / "beats.csv").write_text("mine")
    status, _, errors = run("analyze", small_video, "--out", tmp_path)
    assert (status, "beats.csv" in errors) == (2, True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_failed_write_leaves_the_last_result(tmp_path):
    write_files(tmp_path, [File("a", b"1"), File("b", b"1")])
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        with pytest.raises(OverloadedError, match="cannot be written"):
            write_files(tmp_path, [File("a", b"2"), File("b", bytes(2 << 20))])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.read_bytes() for path in sorted(tmp_path.glob("[!.]*"))] == [b"1", b"1"]
    with pytest.raises(InputError):
        write_files(tmp_path, [File("../c", b"")])


@pytest.mark.parametrize(
    ("code", "heavy"),
    [
        ("import stavos.client", {"numpy", "pandas", "cv2"}),
        ("import stavos.cli; stavos.cli.build_parser()", {"numpy", "grpc"}),
        ("import stavos.embedded", {"torch", "scipy", "sqlalchemy", "ray", "pandas"}),
    ],
)
def test_imports_stay_light(code, heavy):
    loaded = subprocess.check_output(
        [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"], text=True
    )
    assert not heavy & set(loaded.split())
