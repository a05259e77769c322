"""The shipped weights were trained on these videos, so these tests guard against regressions.

benchmarks/accuracy.py gives the scores on videos that were left out.
"""

import numpy as np
import pytest

import stavos
from stavos.embedded import examine_frames
from stavos.imaging.geometry import iou, to_grey
from stavos.outlines.reading import read_outline
from stavos.phantom.edits import tightly_framed, warped_beats, with_noise
from stavos.recordings import open_recording
from stavos.recordings.folder import read_image
from tests.real import OUTLINED, VIDEOS, outline, reference, video


@pytest.mark.parametrize("name", VIDEOS)
def test_rate_flags_and_outline(data, name):
    result = examine_frames(video(name))
    summary = result.summary
    assert summary.heart_rate_bpm == pytest.approx(float(reference(name)["heart_rate_bpm"]), abs=1)
    assert 20 < summary.ef_percent < 60
    if name == "N0076":  # whether its hidden atrium went on is not known
        assert summary.flags in (("pause",), ("pause", "av_block"))
        assert summary.pause_count == 1
        assert all(165 <= 15 * event.time_s <= 180 for event in result.measurements.events)
    else:
        assert summary.flags == ()
        assert summary.atrial_rate_bpm in (None, pytest.approx(summary.heart_rate_bpm, abs=1))
    if name in OUTLINED:
        frame, mask = outline(name, "ed")
        assert iou(result.mask(frame), mask) >= 0.7


@pytest.mark.parametrize(("name", "colour"), [("N0080", np.asarray), ("R0016", to_grey)])
def test_bright_blood_gives_the_same_ventricle(data, name, colour):
    frames = np.stack([colour(frame) for frame in video(name)[:120]])
    dark, bright = examine_frames(frames), examine_frames(255 - frames)
    assert iou(bright.mask(30), dark.mask(30)) > 0.85
    assert bright.summary.ef_percent == pytest.approx(dark.summary.ef_percent, abs=5)


@pytest.mark.parametrize("name", ["N0084", "N0094"])
def test_the_guide_is_a_full_frame(data, name):
    result = examine_frames(video(name))
    areas = result.measurements.shapes.area_px2
    assert areas[result.observation.guide_frame] > 0.96 * np.percentile(areas, 95)


@pytest.mark.parametrize(
    "change", [np.asarray, np.flipud, np.fliplr, np.rot90, lambda one: one.swapaxes(0, 1)]
)
def test_a_whole_embryo_has_a_rate_and_no_function(data, change):
    frames = list(open_recording(data / "embryo").frames())
    summary = examine_frames(
        [change(one.pixels) for one in frames], np.array([one.time_s for one in frames])
    ).summary
    assert summary.heart_rate_bpm == pytest.approx(114.7, abs=1.5)
    assert (summary.flags, summary.ef_percent, summary.edv_px3) == (
        ("ventricle_unresolved",),
        None,
        None,
    )


@pytest.mark.parametrize("ef_percent", [5, 20, 45, 70])
def test_weak_and_strong_beats_of_a_frame_that_was_never_trained_on(data, ef_percent):
    frame = read_image(data / "published" / "heartseg_frame.tif")
    mask = read_outline(
        "mask.tif", (data / "published" / "heartseg_mask.tif").read_bytes(), frame.shape[:2]
    ).mask
    frames, masks, true_ef = warped_beats(frame, mask, ef_percent)
    result = examine_frames(frames, guide=(0, mask))
    assert result.summary.ef_percent == pytest.approx(true_ef, abs=4)
    assert np.mean([iou(result.mask(index), masks[index]) for index in range(40)]) >= 0.95


@pytest.mark.parametrize("guided", [True, False])
def test_a_very_weak_beat_is_not_taken_for_none(data, guided):
    frame, mask = outline("N0080", "ed")
    frames, _, true_ef = warped_beats(video("N0080")[frame], mask, 5)
    summary = examine_frames(frames, 12.0, (0, mask) if guided else None).summary
    assert summary.status != "no_beat"
    assert not guided or summary.ef_percent == pytest.approx(true_ef, abs=2)


def test_a_healthy_heart_in_heavy_noise_shows_no_sign_of_alternans(data):
    summary = stavos.analyze(with_noise(video("N0072"), 10), fps=15, rhythm_only=True).summary
    assert (summary.status, summary.flags) == ("beating", ())


def test_a_heart_that_fills_the_frame_is_followed_as_it_creeps(data):
    frames = video("N0072")
    whole, tight = (
        examine_frames(one).observation.poses.reshape(-1, 2, 3)[..., 2]
        for one in (frames, tightly_framed(frames, outline("N0072", "ed")[1], 30))
    )
    crept = whole[-20] - whole[20]
    assert np.hypot(*crept) > 15
    assert tight[-20] - tight[20] == pytest.approx(crept, abs=4)


def test_a_very_strong_beat_is_not_taken_for_a_block(data):
    frame, mask = outline("N0080", "ed")
    frames, _, truth = warped_beats(video("N0080")[frame], mask, 70)
    summary = examine_frames(frames, guide=(0, mask)).summary
    assert summary.flags == ()
    assert summary.ef_percent == pytest.approx(truth, abs=3)
