"""The recordings on which rate counters give confident wrong numbers, made from a real video."""

import cv2
import numpy as np
import pytest

import stavos
from stavos.embedded import examine_frames
from stavos.imaging.geometry import iou, shrink, to_grey
from stavos.phantom.edits import with_noise
from stavos.phantom.film import write_video
from tests.real import FPS, video

RATE = 93.4


@pytest.fixture(scope="module")
def frames(data):
    return np.stack([shrink(frame, 2) for frame in video("N0072")])


@pytest.fixture(scope="module")
def dead(frames):
    return with_noise(np.stack([frames[30]] * 120), 3)


def moved(frame, dx, dy, degrees=0):
    matrix = cv2.getRotationMatrix2D((160, 120), degrees, 1) + np.array([[0, 0, dx], [0, 0, dy]])
    return cv2.warpAffine(frame, matrix, (320, 240), borderMode=cv2.BORDER_REFLECT)


def assert_no_numbers(summary, status):
    assert summary.status == status
    assert (summary.heart_rate_bpm, summary.ef_percent, summary.beat_count) == (None, None, None)


@pytest.mark.parametrize("way", ["repeated frames", "slower stamps"])
def test_slowed_heart_is_not_doubled(frames, way):
    if way == "repeated frames":
        summary = examine_frames(np.repeat(frames[:100], 2, 0)).summary
    else:
        summary = examine_frames(frames, np.arange(len(frames)) * 2 / FPS).summary
    assert summary.heart_rate_bpm == pytest.approx(RATE / 2, abs=0.5)
    assert summary.flags == ()


@pytest.mark.parametrize("noise", [0, 1, 3, 12])
def test_dead(frames, noise):
    assert_no_numbers(
        examine_frames(with_noise(np.stack([frames[30]] * 120), noise)).summary, "no_beat"
    )


@pytest.mark.parametrize("kind", ["gain", "saturating", "offset", "uneven"])
def test_dead_under_a_flickering_lamp(dead, kind):
    flicker = 0.03 * np.sin(2 * np.pi * 2 * np.arange(120) / FPS)[:, None, None, None]
    lit = {
        "gain": lambda: dead * (1 + flicker),
        "saturating": lambda: 1.9 * dead * (1 + flicker),
        "offset": lambda: dead + 128 * flicker,
        "uneven": lambda: dead * (1 + flicker * np.linspace(0, 2, 320)[:, None]),
    }[kind]()
    assert_no_numbers(
        examine_frames(np.clip(lit + 0.5, 0, 255).astype(np.uint8)).summary, "no_beat"
    )


@pytest.mark.parametrize("shake_px", [0.2, 1, 4])
@pytest.mark.parametrize("periodic", [True, False])
def test_dead_on_a_shaking_stage(dead, shake_px, periodic):
    turn = 2 * np.pi * 2.2 * np.arange(120) / FPS
    path = np.column_stack([np.sin(turn), 0.6 * np.sin(turn + 1)])
    path = shake_px * (path if periodic else np.random.default_rng(0).normal(size=(120, 2)))
    shaken = [moved(frame, *shift) for frame, shift in zip(dead, path, strict=True)]
    assert_no_numbers(examine_frames(shaken).summary, "no_beat")


def test_dead_with_one_jump(dead):
    summary = examine_frames([*dead[:50], *(moved(one, 25, 12) for one in dead[50:])]).summary
    assert_no_numbers(summary, "no_beat")


def test_dead_with_a_breathing_focus(frames):
    sigmas = 1 + 0.5 * np.sin(2 * np.pi * 1.5 * np.arange(120) / FPS)
    blurred = np.stack([cv2.GaussianBlur(frames[30], (0, 0), sigma) for sigma in sigmas])
    assert_no_numbers(examine_frames(with_noise(blurred, 2)).summary, "no_beat")


def test_alive_on_a_shaking_stage_under_a_flickering_lamp(frames):
    times = np.arange(len(frames)) / FPS
    shaken = [
        moved(frame * np.float32(1 + 0.03 * np.sin(15 * t)), 2 * np.sin(20 * t), 0).clip(0, 255)
        for frame, t in zip(frames, times, strict=True)
    ]
    assert examine_frames(np.uint8(shaken)).summary.heart_rate_bpm == pytest.approx(RATE, abs=0.9)


@pytest.mark.parametrize("kind", ["plain", "rim and dust", "black"])
def test_empty_well(kind):
    y, x = np.mgrid[:240, :320]
    well = 190 - 2e-3 * ((x - 160) ** 2 + (y - 120) ** 2)
    if kind == "rim and dust":
        well *= 1 - 0.7 * (np.hypot(x - 160, y - 120) > 112)
        well[100:103, 150:153] = well[60:62, 200:203] = 40
    frames = np.stack([well * (kind != "black")] * 60).astype(np.float32)
    assert_no_numbers(examine_frames(with_noise(frames, 3)).summary, "empty")


@pytest.mark.parametrize("at", [75, 79, 82])
def test_pause_has_its_time_and_length(frames, at):
    frozen = with_noise(np.stack([frames[at]] * 30), 1.5)
    summary = examine_frames([*frames[:at], *frozen, *frames[at:]]).summary
    assert (summary.flags, summary.pause_count) == (("pause",), 1)
    assert summary.longest_pause_s == pytest.approx(2, abs=0.15)
    assert summary.longest_pause_time_s == pytest.approx(at / FPS, abs=60 / RATE)
    assert summary.heart_rate_bpm == pytest.approx(21 * 60 / (21 * 60 / RATE + 2), abs=1)


def test_heart_that_stops_for_good(frames):
    result = examine_frames([*frames[:100], *with_noise(np.stack([frames[100]] * 100), 1.5)])
    assert [event.kind for event in result.measurements.events] == ["arrest"]
    assert "pause" in result.summary.flags
    assert "no further beat" in result.summary.reason
    assert result.summary.longest_interval_s > 6.5


@pytest.mark.parametrize("at", [80, 84, 87])
def test_lost_frames_are_no_pause(frames, at):
    kept = np.r_[:at, at + 30 : len(frames)]
    summary = examine_frames(frames[kept], kept / FPS).summary
    assert summary.heart_rate_bpm == pytest.approx(RATE, abs=0.9)
    assert (summary.flags, summary.pause_count) == (("frame_gap",), 0)


@pytest.mark.parametrize(("at", "jump"), [(60, (-30, 18)), (104, (20, 30, 25)), (190, (-60, 0))])
def test_outline_is_found_again_after_a_jump(frames, at, jump):
    steady = examine_frames(frames)
    result = examine_frames([*frames[:at], *(moved(frame, *jump) for frame in frames[at:])])
    assert result.summary.heart_rate_bpm == pytest.approx(RATE, abs=0.9)
    assert result.summary.flags == ("moved",)
    assert iou(result.mask(30), steady.mask(30)) > 0.8
    assert iou(result.mask(200), moved(steady.mask(200).astype(np.uint8), *jump) > 0) > 0.8


@pytest.mark.parametrize("at", [60, 104])
def test_embryo_that_jumps_within_a_still_well(frames, at):
    well = np.tile(cv2.flip(frames[0], -1), (2, 2, 1))
    scenes = []
    for index, frame in enumerate(frames):
        left, top = (150, 120) if index < at else (215, 160)
        scenes.append(well.copy())
        scenes[-1][top : top + 140, left : left + 180] = frame[30:170, 110:290]
    summary = examine_frames(scenes).summary
    assert summary.heart_rate_bpm == pytest.approx(RATE, abs=0.9)
    assert summary.flags == ("moved",)


def test_beats_where_tracking_failed_stay_out_of_the_summary(frames):
    spoiled = frames.copy()
    spoiled[90:110] = [cv2.GaussianBlur(frame, (0, 0), 18) for frame in frames[90:110]]
    clean, result = examine_frames(frames), examine_frames(spoiled)
    assert result.measurements.shapes.confidence[90:110].max() < 0.6
    assert not [one for one in result.measurements.beats if 90 <= (one.es_frame or 0) < 110]
    assert result.summary.ef_percent == pytest.approx(clean.summary.ef_percent, abs=5)
    assert "pause" not in result.summary.flags


@pytest.mark.parametrize("count", [2, 4, 12, 18])
def test_clip_too_short_for_a_rate(frames, count):
    assert_no_numbers(examine_frames(frames[:count]).summary, "unreliable")


@pytest.mark.parametrize("every", [3, 4, 5, 6, 8])
def test_too_few_frames_a_beat_give_the_rate_or_none(frames, every):
    summary = examine_frames(frames[::every], np.arange(0, len(frames), every) / FPS).summary
    assert summary.heart_rate_bpm in (None, pytest.approx(RATE, rel=0.01))
    assert "undersampled" in summary.flags
    assert summary.ef_percent is None


def test_grey_sixteen_bit_frames_give_the_same_rate(frames):
    deep = [to_grey(frame).astype(np.uint16) * 14 + 200 for frame in frames]
    assert examine_frames(deep).summary.heart_rate_bpm == pytest.approx(RATE, abs=0.5)


@pytest.mark.parametrize("codec", ["mjpeg", "mpeg4", "libx264"])
@pytest.mark.parametrize("noise", [1, 4])
def test_a_codecs_key_frames_are_no_heartbeat(frames, tmp_path, codec, noise):
    still = with_noise(np.stack([frames[30]] * 120), noise)
    write_video(tmp_path / "dead.mkv", still, np.arange(120) / FPS, codec)
    summary = stavos.analyze(tmp_path / "dead.mkv").summary
    # In so small a frame, a codec that takes out the noise may take a faint heart with it.
    may_hide = noise == 1 or codec != "mjpeg"
    assert summary.status in ({"no_beat", "unreliable"} if may_hide else {"no_beat"})
    assert summary.heart_rate_bpm is None


@pytest.mark.parametrize("codec", ["mpeg4", "libx264"])
def test_a_dead_heart_that_spans_many_of_a_codecs_blocks_is_stopped(data, tmp_path, codec):
    still = with_noise(np.stack([video("N0094")[30]] * 90), 2)
    write_video(tmp_path / "dead.mkv", still, np.arange(90) / FPS, codec)
    assert stavos.analyze(tmp_path / "dead.mkv", rhythm_only=True).summary.status == "no_beat"
