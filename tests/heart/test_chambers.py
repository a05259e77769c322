"""Both chambers in every style, and what must not move an EF."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest

import stavos
from stavos.embedded import examine_frames
from stavos.imaging.geometry import iou
from stavos.outlines.reading import read_guide
from stavos.outlines.writing import labelme_document, polygon_of
from stavos.phantom.edits import out_of_focus, sped_up, tightly_framed
from stavos.phantom.film import Phantom, film
from stavos.phantom.styles import STYLES
from stavos.phantom.trials import styled_phantom
from stavos.settings import File
from tests.real import DATA, outline, video

BASE = Phantom(seed=22, length_s=3, width_px=224, height_px=208, radius_px=26, fps=20)


def overlap(found, chamber, truth):
    return iou(np.stack([found.mask(frame, chamber) for frame in range(len(truth))]), truth)


@pytest.mark.parametrize("style", STYLES)
def test_both_chambers_in_each_style(style):
    drawn = film(replace(BASE, style=style, in_colour=False))
    found = examine_frames(drawn.frames, drawn.times_s)
    summary, areas = found.summary, drawn.atrium_masks.sum((1, 2))
    assert overlap(found, "ventricle", drawn.masks) > 0.85
    assert overlap(found, "atrium", drawn.atrium_masks) > 0.75
    assert summary.ef_percent == pytest.approx(drawn.ef_percent, abs=6)
    assert (
        summary.ef_low_percent
        < summary.ef_percent
        < summary.ef_high_percent
        <= summary.ef_low_percent + 20
    )
    fac_percent = 100 * (1 - areas.min() / areas.max())
    # A zebrafish's atrium is the hardest: its worst errors are far above the others'.
    within = 15 if style == "zebrafish" else 9
    assert summary.atrial_fac_percent == pytest.approx(fac_percent, abs=within)
    assert summary.av_delay_ms == pytest.approx(1000 * drawn.av_delay_s, abs=25)
    assert summary.esd_px == pytest.approx(
        summary.edd_px * (1 - summary.fs_minor_percent / 100), rel=0.01
    )


def test_an_atrium_out_of_view_has_no_values():
    drawn = film(replace(BASE, style="muscle"))
    left, top, wide, tall = cv2.boundingRect(
        cv2.dilate(drawn.masks.any(0).view(np.uint8), np.ones((11, 11)))
    )
    found = stavos.analyze(drawn.frames[:, top : top + tall, left : left + wide], fps=20)
    assert found.summary.heart_rate_bpm == pytest.approx(120, abs=2)
    assert (found.summary.atrial_fac_percent, found.summary.av_delay_ms) == (None, None)
    assert not found.atrium_masks.any()


@pytest.mark.parametrize("named", [("atrium",), ("ventricle",), ("ventricle", "atrium")])
def test_a_guide_names_the_chambers_whatever_the_finder_thinks(named):
    drawn = film(BASE)
    swapped = {"ventricle": drawn.atrium_masks, "atrium": drawn.masks}
    polygons = {name: polygon_of(swapped[name][9]) for name in named}
    guide = File("guide_9.json", labelme_document(polygons, drawn.masks.shape[1:]))
    found = stavos.analyze(drawn.frames, fps=20, guide=guide)
    assert (
        iou(found.masks, drawn.atrium_masks) > 0.75 and iou(found.atrium_masks, drawn.masks) > 0.75
    )


def test_a_real_fluorescent_heart(data):
    """The shipped weights were trained on it. docs/model-card.md has its score when left out."""
    path = data / "other_labs/fluorescent.tif"
    found = stavos.analyze(path)
    assert "moved" not in found.summary.flags  # on a black ground, every edge is the heart's own
    for frame in (3, 6):
        guide = path.with_name(f"fluorescent_{frame}.json")
        truth = read_guide(guide.name, guide.read_bytes(), found.masks.shape[1:])
        assert iou(found.masks[frame], truth["ventricle"].mask) > 0.75
        assert iou(found.atrium_masks[frame], truth["atrium"].mask) > 0.75


@pytest.mark.parametrize("name", ["N0072", "R0016"])
def test_what_does_not_move_an_ef(data, name):
    frames, (_, mask) = video(name)[:100], outline(name, "ed")
    ef = pytest.approx(examine_frames(frames).summary.ef_percent, abs=5)
    assert examine_frames(tightly_framed(frames, mask, 30)).summary.ef_percent == ef
    assert examine_frames(sped_up(frames[:60], 5), 75.0).summary.ef_percent == ef
    blurred = examine_frames(out_of_focus(frames, 50, 5))
    assert blurred.summary.ef_percent == ef
    assert max(one.es_frame or 0 for one in blurred.measurements.beats) < 50


@pytest.mark.parametrize("name", ["N0076", "R0038"])
def test_an_unedited_guide_gives_the_unguided_ef(data, run, tmp_path, name):
    path = DATA / f"medaka/{name}.avi"
    run("guide", path, "--out", tmp_path)
    (guide,) = tmp_path.glob("[!.]*.json")
    assert json.loads(guide.read_text())["shapes"][0]["label"] == "ventricle"
    guided, free = stavos.analyze(path, guide=guide).summary, stavos.analyze(path).summary
    assert guided.ef_percent == pytest.approx(free.ef_percent, abs=0.5)


def test_the_mmode_shows_the_beat(small):
    found = stavos.analyze(small.frames, fps=15)
    picture = cv2.imdecode(np.frombuffer(found.files["mmode.png"], np.uint8), 0)[:192, 64:544]
    spectrum = np.abs(np.fft.rfft(picture - picture.mean(1, keepdims=True))).sum(0)
    assert spectrum.argmax() == 6  # in 3 s at 120 bpm


def test_every_frame_in_every_view_agrees_with_key_frames(small):
    every, usual = (stavos.analyze(small.frames, fps=15, every_frame=one) for one in (True, False))
    assert 0.95 < iou(every.masks, usual.masks) < 1


def test_a_strong_ventricle_that_is_outlined_empty_has_room_to_fill():
    drawn = film(styled_phantom(900_000))
    frame = int(drawn.masks.sum((1, 2)).argmin())
    found = examine_frames(drawn.frames, drawn.times_s, guide=(frame, drawn.masks[frame]))
    assert drawn.ef_percent > 55
    assert found.summary.ef_percent == pytest.approx(drawn.ef_percent, abs=5)
