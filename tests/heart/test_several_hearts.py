import csv
from dataclasses import replace

import numpy as np
import pytest

import stavos
from stavos.client import Client
from stavos.embedded import examine_frames
from stavos.phantom.edits import with_noise
from stavos.phantom.film import Phantom, film, write_video
from tests.real import CASES

ONE = Phantom(seed=11, length_s=5, width_px=160, height_px=128, radius_px=22, variability=0)


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.fixture(scope="module")
def films():
    return [film(replace(ONE, rate_bpm=rate)) for rate in (70, 125)]


@pytest.fixture(scope="module")
def pair(films, tmp_path_factory):
    path = tmp_path_factory.mktemp("plate") / "A01.avi"
    write_video(path, np.concatenate([one.frames for one in films], 2), films[0].times_s)
    return path


def test_two_real_embryos(data):
    hearts = stavos.analyze(CASES / "hearts/two_embryos.mp4").hearts
    assert [one.summary.heart_rate_bpm for one in hearts] == pytest.approx([76, 116], rel=0.02)


def test_each_heart_has_a_row_and_its_files(pair, small_video, run, tmp_path):
    status, printed, _ = run("analyze", pair, "--out", tmp_path, "--no-media")
    hearts = rows(tmp_path / "hearts.csv")
    assert (status, "heart 2" in printed) == (0, True)
    assert [float(one["heart_rate_bpm"]) for one in hearts] == pytest.approx([70, 125], rel=0.01)
    assert [(one["heart"], float(one["x_px"]) // 160) for one in hearts] == [("1", 0), ("2", 1)]
    assert all("several_hearts" in one["flags"] and one["heart_count"] == "2" for one in hearts)
    assert len(rows(tmp_path / "heart_2/beats.csv")) > len(rows(tmp_path / "beats.csv"))

    run("analyze", small_video, "--out", tmp_path, "--no-media")
    assert len(rows(tmp_path / "hearts.csv")) == 1
    assert not (tmp_path / "heart_2").exists()


def test_a_server_gives_the_same_hearts(pair, servers):
    embedded = stavos.analyze(pair)
    with Client(servers.serve("all").ready().address) as client:
        job = client.analyze(pair)
        assert tuple(job.hearts) == embedded.hearts
        assert {one.name: one.content for one in client.files(job)} == embedded.files


def test_a_screen_lists_each_heart_and_counts_the_well_once(pair, run, tmp_path):
    (layout := tmp_path / "map.csv").write_text("well,compound,dose,role\nA01,DMSO,0,vehicle\n")
    run("screen", pair.parent, "--out", tmp_path / "out", "--plate-map", layout)
    wells = rows(tmp_path / "out/wells.csv")
    assert [(one["well"], one["heart"]) for one in wells] == [("A01", "1"), ("A01", "2")]
    rate = next(
        one for one in rows(tmp_path / "out/groups.csv") if one["metric"] == "heart_rate_bpm"
    )
    assert (rate["measured_count"], float(rate["mean"])) == ("1", pytest.approx(97.5, rel=0.01))


@pytest.mark.parametrize(("side", "status"), [(0, "no_beat"), (1, "beating")])
def test_a_guide_picks_its_own_heart_dead_or_alive(films, side, status):
    alive = films[1]
    frames = np.concatenate([with_noise([alive.frames[0]] * len(alive.frames), 2), alive.frames], 2)
    mask = np.roll(np.pad(alive.masks[0] > 0, ((0, 0), (0, 160))), 160 * side, 1)
    summary = examine_frames(frames, alive.times_s, guide=(0, mask)).summary
    assert summary.status == status
    assert summary.heart_rate_bpm == (pytest.approx(125, rel=0.01) if side else None)
