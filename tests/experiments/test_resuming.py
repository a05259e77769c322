"""Ordinary slips lose nothing."""

import csv
import os
import random
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor

import pytest
import tifffile

from stavos.phantom.plate import write_plate
from stavos.settings import File
from stavos.storage.output import write_files
from tests.processes import eventually

QUICK = "--rhythm-only", "--workers", 1


@pytest.fixture(scope="module")
def films(tmp_path_factory):
    write_plate(folder := tmp_path_factory.mktemp("films") / "plate", 2, 3)
    return sorted(folder.glob("*.avi"))


@pytest.fixture
def plate(films, tmp_path):
    (folder := tmp_path / "plate").mkdir()
    for film in films[:2]:
        shutil.copy(film, folder)
    return folder


def wells(out):
    try:
        return list(csv.DictReader((out / "wells.csv").read_text("utf-8").splitlines()))
    except FileNotFoundError:
        return []


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


def test_a_forgotten_frame_rate_costs_nothing(small, run, tmp_path):
    (tmp_path / "plate").mkdir()
    tifffile.imwrite(tmp_path / "plate/A01.tif", small.frames)
    arguments = "screen", tmp_path / "plate", "--out", tmp_path / "out", *QUICK
    assert run(*arguments, "--fps", 15)[0] == 0
    before = contents(tmp_path / "out")
    status, _, errors = run(*arguments)
    assert (status, "--fps" in errors, contents(tmp_path / "out")) == (2, True, before)
    assert "0 recordings to analyse" in run(*arguments, "--fps", 15)[2]


def test_another_plate_is_refused_and_a_moved_one_is_not(plate, films, run, tmp_path):
    options = "--out", tmp_path / "out", *QUICK
    run("screen", plate, *options)
    before = contents(tmp_path / "out")
    (other := tmp_path / "tue/plate").mkdir(parents=True)
    shutil.copy(films[4], other / "A01.avi")
    status, _, errors = run("screen", other, *options)
    assert (status, "another plate" in errors, contents(tmp_path / "out")) == (2, True, before)
    assert "0 recordings to analyse" in run("screen", plate.rename(tmp_path / "moved"), *options)[2]


def test_results_may_lie_among_the_recordings(plate, run):
    for video in list(plate.iterdir()):
        (plate / video.stem).mkdir()
        video.rename(plate / video.stem / "heart.avi")
    for waiting in (2, 0, 0):
        errors = run("screen", plate, "--out", plate, "--media", "--workers", 1)[2]
        assert errors.startswith(f"{waiting} recordings to analyse")
        assert [one["status"] for one in wells(plate)] == ["beating"] * 2


def test_names_that_are_not_utf8(plate, run, tmp_path):
    (plate / "A01.avi").rename(plate / os.fsdecode("A01 K\xe4lte.avi".encode("latin-1")))
    (plate / os.fsdecode("d\xe9j\xe0.avi".encode("latin-1"))).write_bytes(b"broken")
    assert run("screen", plate, "--out", tmp_path / "out", *QUICK)[0] == 0
    assert [one["status"] for one in wells(tmp_path / "out")] == ["failed", "beating", "beating"]


def _write(folder, writer):
    for _ in range(30):
        write_files(folder, [File(name, bytes([writer])) for name in "abcdef"])


def test_two_writers_never_mix_their_files(tmp_path):
    with ProcessPoolExecutor(2) as pool:
        list(pool.map(_write, [tmp_path / "out"] * 2, (1, 2)))
    written = contents(tmp_path / "out")
    assert (len(written), len(set(written.values()))) == (6, 1)


@pytest.mark.parametrize("seed", range(3))
def test_any_history_ends_as_a_fresh_run_does(plate, films, run, tmp_path, seed):
    rng, out, fps = random.Random(seed), tmp_path / "out", ()
    for step in [*rng.choices(["set", "add", "remove", "damage"], k=7), "add"]:
        well = plate / f"A0{rng.randint(1, 4)}.avi"
        if step == "set":
            fps = rng.choice([(), ("--fps", 20), ("--fps", 25), ("--channel", 1)])
        elif step == "add":
            shutil.copy(rng.choice(films), well)
        elif step == "remove":
            well.unlink(missing_ok=True)
        else:
            well.write_bytes(b"broken")
        if rng.random() < 0.7:
            before = {path: path.read_bytes() for path in out.glob("*/summary.json")}
            run("screen", plate, "--out", out, *QUICK, *fps)
            good = {one["folder"] for one in wells(out) if one["status"] != "failed"}
            for path, content in before.items():
                assert path.read_bytes() == content or path.parent.name in good
    fps = () if "--channel" in fps else fps
    for folder in (out, tmp_path / "fresh"):
        assert run("screen", plate, "--out", folder, *QUICK, *fps)[0] == 0
    for name in ("wells.csv", "groups.csv", "dose_response.csv"):
        assert (out / name).read_bytes() == (tmp_path / "fresh" / name).read_bytes()


def test_a_watch_follows_a_robot(films, tmp_path):
    (folder := tmp_path / "plate").mkdir()
    out, whole = tmp_path / "out", films[1].read_bytes()
    command = [sys.executable, "-m", "stavos", "screen", folder, "--out", out, "--watch", *QUICK]
    with subprocess.Popen(list(map(str, command))) as process:
        try:
            shutil.copy(films[0], folder)
            (folder / "A02.avi").write_bytes(whole[: len(whole) // 2])
            eventually(lambda: (out / "A02/summary.json").exists() and wells(out))
            assert [one["well"] for one in wells(out)] == ["A01"]
            (folder / "A02.avi").write_bytes(whole)
            eventually(lambda: len(wells(out)) == 2)
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0
    assert [(one["frame_count"], one["flags"]) for one in wells(out)] == [("75", "")] * 2
