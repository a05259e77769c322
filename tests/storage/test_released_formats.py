"""What release 0.2.0 stored opens whole. That release's own code writes it."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile

import stavos
from stavos.client import Client
from stavos.errors import AlreadyExistsError
from stavos.imaging.geometry import iou
from stavos.outlines.writing import labelme_document, polygon_of
from stavos.phantom.plate import write_plate
from stavos.storage.results import read_summary

RELEASE = "7717638"
FILL = """
import json, sys, stavos.client
with stavos.client.Client(sys.argv[1]) as client:
    screen = client.create_screen("old", plate_map="plate/layout.csv", request_id="screen", q10=2)
    for well in ("A01", "A02", "B01", "B02"):
        client.submit(f"plate/{well}.avi", screen=screen, well=well, request_id=well)
    client.save_screen(screen, "served")
    print(json.dumps([screen.id, [job.id for job in client.jobs()]]))
"""


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """The environment in which Python imports that release."""
    folder = tmp_path_factory.mktemp("release")
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=Path(__file__).parents[2])
    with tarfile.open(fileobj=BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    environment = os.environ | {"PYTHONPATH": str(folder / "src")}
    code = "import stavos.services.sta.search as old; print(old.__file__)"
    assert python(environment, folder, "-c", code).startswith(str(folder))
    return environment


def python(environment, folder, *arguments):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.check_output(command, env=environment, cwd=folder, text=True)


def assert_same_values(old, new):
    assert len(old) == 4
    pd.testing.assert_frame_equal(new[old.columns], old)


def test_a_job_database_with_a_screen(released, servers, database_url, tmp_path):
    write_plate(tmp_path / "plate", 2, 2, conditions={"B02": "dead"})
    old = servers.serve("all", "--database", database_url, env=released).ready()
    screen, jobs = json.loads(python(released, tmp_path, "-c", FILL, old.address))
    old.kill()

    with Client(servers.serve("all", "--database", database_url).ready().address) as client:
        assert [job.id for job in client.jobs(screen)] == jobs
        assert client.get_screen(screen).ended_count == 4
        for job in client.jobs():
            stored = tmp_path / "served" / job.place.well
            assert job.summary == read_summary((stored / "summary.json").read_bytes())
            assert {file.name: file.content for file in client.files(job)} == {
                path.name: path.read_bytes() for path in stored.glob("[!.]*")
            }
        client.save_screen(screen, tmp_path / "today")
        assert_same_values(
            *(pd.read_csv(tmp_path / out / "wells.csv") for out in ("served", "today"))
        )
        video = tmp_path / "plate" / "A01.avi"
        assert client.submit(video, screen=screen, well="A01", request_id="A01").id == jobs[-1]
        with pytest.raises(AlreadyExistsError):
            client.submit(video.with_stem("A02"), screen=screen, well="A01", request_id="A01")
        assert client.analyze(video).summary.status == "beating"


def test_a_results_folder(released, run, tmp_path):
    write_plate(tmp_path / "plate", 2, 2, conditions={"B02": "dead"})
    arguments = "screen", tmp_path / "plate", "--plate-map", tmp_path / "plate" / "layout.csv"
    python(released, tmp_path, "-m", "stavos", *arguments, "--out", "out")
    before = pd.read_csv(tmp_path / "out" / "wells.csv")
    for well in before.well:
        content = (tmp_path / "out" / well / "summary.json").read_bytes()
        stored, opened = json.loads(content), vars(read_summary(content))
        assert stored.pop("provenance")["format"] == 1
        assert json.loads(json.dumps({name: opened[name] for name in stored})) == stored

    assert run(*arguments, "--out", tmp_path / "out")[0] == 0
    after = pd.read_csv(tmp_path / "out" / "wells.csv")
    assert set(before.columns) <= set(after.columns)
    assert list(after.status) == list(before.status) == ["beating"] * 3 + ["no_beat"]
    assert np.allclose(after.heart_rate_bpm, before.heart_rate_bpm, rtol=0.02, equal_nan=True)


def test_a_model_folder(released, small, small_video, tmp_path):
    pytest.importorskip("torch")
    (tmp_path / "data").mkdir()
    shutil.copy(small_video, tmp_path / "data")
    document = labelme_document({"ventricle": polygon_of(small.masks[9])}, (128, 160))
    (guide := tmp_path / "data" / "heart_9.json").write_bytes(document)
    python(released, tmp_path, "-m", "stavos", "train", "data", "--out", "model", "--steps", 2)
    options = "--model", "model", "--guide", guide, "--out", "out", "--no-media"
    python(released, tmp_path, "-m", "stavos", "analyze", small_video, *options)
    then = json.loads((tmp_path / "out" / "summary.json").read_text())
    for model in ("model", "model/model.safetensors"):  # ONNX Runtime, and PyTorch
        now = stavos.analyze(small_video, model=tmp_path / model, guide=guide)
        stated = json.loads(now.files["summary.json"])["provenance"]
        assert stated["model_sha256"] == then["provenance"]["model_sha256"]
        assert now.summary.ef_percent == pytest.approx(then["ef_percent"], abs=1.5)
        masks = (
            tifffile.imread(one) > 0
            for one in (tmp_path / "out/masks.tif", BytesIO(now.files["masks.tif"]))
        )
        assert iou(*masks) > 0.98
