"""The docs' examples, run as scripts, and whole experiments through each interface."""

import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest
import tifffile

import stavos
from stavos.client import Client
from stavos.phantom.plate import write_plate

DOCS = Path(__file__).parents[2] / "docs"


def example(page, folder):
    (folder / "example.py").write_text(
        re.search(r"```python\n(.*?)```", (DOCS / page).read_text(), re.S)[1]
    )
    return str(folder / "example.py")


@pytest.fixture(scope="module")
def plate(tmp_path_factory):
    write_plate(folder := tmp_path_factory.mktemp("notebook") / "plate", 3, 2)
    return folder


def test_an_array(small, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tifffile.imwrite("heart.tif", small.frames)
    names = runpy.run_path(example("recordings.md", tmp_path))
    found = names["found"]
    assert names["areas"] == pytest.approx(found.frames.area_px2, rel=0.03)
    assert len(found.beats) >= 4 and len(repr(found)) < 200
    assert "End-systole" in found._repr_html_() and "<script" not in found._repr_html_()


def test_a_screen_in_a_script_with_no_guard(plate):
    subprocess.run(
        [sys.executable, example("screens.md", plate.parent)], cwd=plate.parent, check=True
    )
    out = plate.parent / "results"
    found = stavos.screen(plate, out=out, plate_map=plate / "layout.csv")
    assert list(found.wells.status) == ["beating"] * 6
    assert len(found.beats) == (found.wells.beat_count - 1).sum()
    assert len(repr(found)) < 100 and "<svg" in found._repr_html_()
    prism = pd.read_csv(out / "prism/heart_rate_bpm.csv")
    assert sorted(prism["DMSO 0 uM"]) == sorted(found.wells.heart_rate_bpm[found.wells.dose == 0])
    assert "Heart rate (bpm)" in "".join(
        ElementTree.parse(out / "figures/dots_heart_rate_bpm.svg").getroot().itertext()
    )
    assert (out / "figures/dots_ef_percent.png").read_bytes()[1:4] == b"PNG"
    methods = (out / "methods.md").read_text()
    assert (
        f"stavos {stavos.__version__}" in methods
        and "Welch" in methods
        and "logistic" not in methods
    )


def test_a_design_is_printed_or_refused_before_any_video_and_changes_with_none(
    plate, run, tmp_path
):
    for video in plate.glob("*.avi"):
        (folder := tmp_path / "fish" / ("wt" if "01" in video.name else "$mutant$")).mkdir(
            parents=True, exist_ok=True
        )
        shutil.copy(video, folder / f"fish {ord(video.name[0])}.avi")
    command = "screen", tmp_path / "fish", "--out", tmp_path / "out", "--rhythm-only"
    for slip in (("--control", "wild"), ("--by", "tank"), ("--baseline-loop", 0)):
        status, _, errors = run(*command, *slip)
        assert (status, str(slip[0]) in errors, (tmp_path / "out").exists()) == (2, True, False)
    errors = run(*command, "--by", "folder", "--control", "wt")[2]
    assert errors.index("wt: n = 3, control") < errors.index("6 recordings to analyse")
    assert "0 recordings to analyse" in run(*command, "--control", "$mutant$")[2]
    groups = pd.read_csv(tmp_path / "out/groups.csv").query("metric == 'heart_rate_bpm'")
    assert dict(zip(groups.folder, groups.p_value.notna(), strict=True)) == {
        "wt": True,
        "$mutant$": False,
    }
    assert "$mutant$" in (tmp_path / "out/figures/dots_heart_rate_bpm.svg").read_text()


def test_a_servers_screen_of_two_plates_before_and_after(plate, servers, tmp_path):
    with Client(servers.serve("all").ready().address) as client:
        screen = client.create_screen(
            plate_map=plate / "layout.csv", baseline_loop=0, rhythm_only=True
        )
        videos = sorted(plate.glob("*.avi"))
        for name, shift in (("one", 0), ("two", 2)):
            for index, video in enumerate(videos):
                before = videos[(index + shift + 1) % 6]
                for loop, source in enumerate((before, video)):
                    client.submit(source, screen=screen, well=video.stem, loop=loop, plate=name)
        client.save_screen(screen, tmp_path / "out")
        unpaired = client.table(screen, "groups", by="compound", control="DMSO")
    groups = pd.read_csv(tmp_path / "out/groups.csv").query(
        "metric == 'heart_rate_bpm' and dose > 0"
    )
    assert groups[["loop", "embryo_count", "plate_count"]].values.tolist() == [[0, 6, 2], [1, 6, 2]]
    assert list(groups.test.fillna("")) == ["", "blocked"]
    assert set(unpaired.dropna(subset="p_value").loop) == {0, 1}
    assert set(pd.read_csv(tmp_path / "out/beats.csv").plate) == {"one", "two"}
    assert (tmp_path / "out/figures/time_course_heart_rate_bpm.svg").exists()
