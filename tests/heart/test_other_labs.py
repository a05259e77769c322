"""Recordings from other microscopes, and the kinds of fault that they bring."""

import csv
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest

import stavos
from stavos.embedded import examine_frames
from stavos.heart.rhythm.counting import find_beats
from stavos.imaging.geometry import Window, shrink
from stavos.phantom.edits import glare, shaken, warped_beats, with_clock, with_noise
from stavos.phantom.film import Phantom, film
from stavos.phantom.plate import write_plate
from stavos.recordings import open_recording
from tests.real import CASES, FPS, outline, reference, video

DRAWN = Phantom(length_s=4, width_px=224, height_px=192, radius_px=32)
STAMPS = np.arange(120) / FPS


def rhythm_flags(summary):
    return set(summary.flags) & {"pause", "av_block", "irregular", "alternans"}


@pytest.fixture(scope="module")
def well(data):
    frames = list(open_recording(data / "other_labs/acquifer_well").frames())
    return np.stack([one.pixels for one in frames]), np.array([one.time_s for one in frames])


@pytest.fixture(scope="module")
def dead(data):
    return with_noise([shrink(video("R0016")[30], 2)] * len(STAMPS), 3)


@pytest.mark.parametrize(("part", "bits"), [(np.s_[:], 0), (np.s_[10:58], 0), (np.s_[:], 6)])
def test_a_robots_well(well, part, bits):
    result = examine_frames(well[0][part] >> bits << bits, well[1][part])
    assert result.summary.heart_rate_bpm == pytest.approx(172.4, rel=0.01)
    assert not rhythm_flags(result.summary)
    assert result.summary.ef_percent is None or result.mask(0)[385, 215]


def test_the_eyes_are_not_saved_as_a_ventricle(data):
    analysis = stavos.analyze(data / "other_labs/acquifer_well")
    (heart,) = analysis.hearts
    assert (heart.x_px, heart.y_px) == pytest.approx((215, 385), abs=40)
    assert analysis.summary.ef_percent is None
    y, x = np.nonzero(analysis.masks.any(0))
    assert np.hypot(x - 215, y - 385).max(initial=0) < 70


def test_a_snail(data):
    summary = stavos.analyze(data / "other_labs/snail.mp4").summary
    assert summary.heart_rate_bpm == pytest.approx(99, rel=0.02)
    assert not rhythm_flags(summary)


def test_drug_treated_hearts_with_two_humped_beats(data):
    traces = defaultdict(list)
    with (data / "other_labs/drug_traces.csv").open() as file:
        for row in csv.DictReader(file):
            traces[row["trace"]].append((row["time_s"], row["signal"]))
    with (data / "other_labs/drug_traces_rates.csv").open() as file:
        rates = {row["trace"]: float(row["rate_bpm"]) for row in csv.DictReader(file)}
    found = {name: find_beats(*np.array(traces[name], float).T).rate_bpm for name in rates}
    assert found == pytest.approx(rates, rel=0.04)


@pytest.mark.parametrize(
    ("name", "status", "rate", "flag"),
    [
        ("faint_heart_in_glare.mp4", "beating", 116, None),
        ("camera_freeze.avi", "beating", 116, "frame_gap"),
        ("dead_with_clock.avi", "no_beat", None, None),
        ("dead_compressed.avi", "unreliable", None, None),
        ("empty_with_clock.avi", "empty", None, None),
    ],
)
def test_glare_freezes_clocks_and_codecs(data, name, status, rate, flag):
    summary = stavos.analyze(CASES / "hearts" / name).summary
    assert (summary.status, summary.heart_rate_bpm) == (
        status,
        rate and pytest.approx(rate, rel=0.02),
    )
    assert not rhythm_flags(summary)
    assert not flag or flag in summary.flags


def test_a_small_heart_beside_glare():
    drawn = film(replace(DRAWN, seed=3, radius_px=12, rate_bpm=158, length_s=6))
    lights = glare(np.random.default_rng(0), len(drawn.frames), drawn.frames.shape[1:3])
    lit = (one + 8 * light[..., None] for one, light in zip(drawn.frames, lights, strict=True))
    summary = examine_frames(with_noise(lit, 1), drawn.times_s).summary
    assert summary.heart_rate_bpm == pytest.approx(drawn.rate_bpm, rel=0.01)


@pytest.mark.parametrize("part", [np.s_[90:165], np.s_[:62]])
def test_cuts_of_a_healthy_heart_show_no_block(data, part):
    summary = examine_frames(video("N0084")[part]).summary
    assert summary.heart_rate_bpm == pytest.approx(92, rel=0.02)
    assert not rhythm_flags(summary)


@pytest.mark.parametrize("name", ["N0072", "N0080", "R0016", "R0038"])
@pytest.mark.parametrize("kind", ["short", "small", "dim", "tight"])
def test_poor_cuts_of_healthy_hearts(data, name, kind):
    frames, heart = video(name)[40:130], Window.around(outline(name, "ed")[1], 1.3)
    left, top = (max(0, round(at - heart.side_px / 2)) for at in (heart.x_px, heart.y_px))
    cut = {
        "short": lambda: frames[:45],
        "small": lambda: [shrink(one, 6) for one in frames],
        "dim": lambda: with_noise((0.15 * shrink(one, 2) for one in frames), 1.5),
        "tight": lambda: frames[:, top:, left:][:, : round(heart.side_px), : round(heart.side_px)],
    }[kind]()
    summary = examine_frames(cut).summary
    assert summary.heart_rate_bpm == pytest.approx(
        float(reference(name)["heart_rate_bpm"]), rel=0.03
    )
    assert not rhythm_flags(summary)


@pytest.mark.parametrize("guided", [False, True])
def test_alternans_keeps_every_beat_and_its_own_ef(data, guided):
    at, mask = outline("N0072", "ed")
    frames, _, _ = warped_beats(video("N0072")[at], mask, 50, 38)
    result = examine_frames(frames, guide=(0, mask) if guided else None)
    assert result.summary.heart_rate_bpm == pytest.approx(90, rel=0.01)
    assert rhythm_flags(result.summary) == {"alternans"}
    efs = [one.ef_percent for one in result.measurements.beats if one.ef_percent]
    assert np.abs(np.diff(efs)) == pytest.approx(12, abs=4)
    assert result.summary.ef_sd_percent == pytest.approx(6.4, abs=2)


@pytest.mark.parametrize("seed", range(8))
def test_dead_and_shaken(dead, seed):
    frames = shaken(dead, 2 * np.random.default_rng(seed).normal(size=(len(dead), 2)))
    assert examine_frames(frames).summary.status == "no_beat"


def test_dead_with_a_clock(dead):
    """Large digits can tug at the steadying, which then leaves too much doubt for a verdict."""
    clips = (with_clock(dead, STAMPS, np.random.default_rng(seed)) for seed in range(8))
    verdicts = [examine_frames(one).summary.status for one in clips]
    assert "beating" not in verdicts
    assert verdicts.count("no_beat") >= 7


def test_a_camera_that_freezes_leaves_a_gap():
    drawn = film(replace(DRAWN, seed=5, length_s=8, fps=20))
    frames = drawn.frames.copy()
    frames[60:90] = frames[60]
    summary = examine_frames(frames, drawn.times_s).summary
    assert summary.heart_rate_bpm == pytest.approx(drawn.rate_bpm, rel=0.01)
    assert summary.flags == ("frame_gap",)


def test_three_beats_and_then_none_are_an_arrest(tmp_path):
    write_plate(tmp_path / "plate", rows=1, columns=6, conditions={"A06": "pause"})
    analysis = stavos.analyze(tmp_path / "plate/A06.avi")
    assert (analysis.summary.status, analysis.summary.beat_count) == ("beating", 3)
    assert b"arrest" in analysis.files["events.csv"]


@pytest.mark.parametrize("seed", range(10))
def test_a_ventricle_at_standstill_beside_a_beating_atrium(seed):
    drawn = film(replace(DRAWN, seed=seed, ef_percent=0.01))
    summary = examine_frames(drawn.frames, drawn.times_s).summary
    assert (summary.status, summary.flags) == ("no_beat", ("av_block",))
    assert summary.atrial_rate_bpm == pytest.approx(drawn.rate_bpm, rel=0.01)


def test_rhythm_only_gives_the_same_rhythm_and_no_outlines(small_video, run, tmp_path):
    assert run("analyze", small_video, "--out", tmp_path, "--rhythm-only")[0] == 0
    assert not (tmp_path / "masks.tif").exists()
    quick, full = (stavos.analyze(small_video, rhythm_only=one).summary for one in (True, False))
    assert (quick.heart_rate_bpm, quick.flags) == (pytest.approx(full.heart_rate_bpm), ())
    assert quick.ef_percent is None and full.ef_percent
