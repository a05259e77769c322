"""Recordings in which one kind of evidence is easily taken for another."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stavos
from benchmarks.cases import cases
from benchmarks.truth import judge
from stavos.heart.locating.evidence import _locking
from stavos.heart.rhythm.alternans import swing
from stavos.heart.rhythm.beats import Beats
from stavos.heart.rhythm.freezes import Standstill
from stavos.heart.rhythm.patch import Patch
from stavos.imaging.steadying import SteadyView
from stavos.phantom.edits import shaken, with_noise
from stavos.recordings.footage import Footage
from stavos.recordings.recording import Recording
from tests.real import video

RIGHT = {
    "a faint harmonic in a healthy heart": (57, 239),
    "2:1 block with a very faint atrium": (55, 114),
    "two hearts at one rate, one of them dark": (54, 102),
    "a pause that key frames cut in three": (53, 348),
    "five and a half frames a beat": (53, 410),
    "a glowing heart that fills a tiny frame": (53, 148),
    "a snail that creeps into sight": (53, 88),
    "a heart that drags the steadying along": (52, 311),
    "one blocked beat in glare": (51, 369),
    "a drawn 2:1 block in glare": (52, 445),
    "a faint heart in glare": (52, 201),
    "a freeze in fluorescence": (9, 84),
    "a pause from which H.264 took the noise": (7, 195),
    "a small pause of the codec within one of the heart": (9, 273),
    "a few cells that are still by chance": (9, 418),
    "a sway that is no atrium": (9, 185),
    "a pause of both chambers": (9, 60),
    "a pause under a flickering lamp": (12, 487),
    "alternans beside a livelier atrium": (7, 7),
    "a clock that could pass for a second heart": (14, 25),
    "two hearts that keep step": (7, 379),
    "a faint ventricle between a lively atrium and bulbus": (31, 317),
    "alternans at seven frames a beat": (31, 0),
    "alternans in glare": (41, 219),
}
NOT_WRONG = {
    "a pause while an unsteadied stage sways": (57, 130),
    "a tiny glowing heart that looks like text": (56, 56),
    "a tiny, faint heart in MPEG-4": (56, 80),
    "strong alternans in one part": (56, 135),
    "a wall that strokes twice in a beat": (56, 144),
    "a tiny heart in glare, filmed for three seconds": (55, 494),
    "a faint heart at the pace of the sway": (55, 353),
    "a blocked beat in glare, cropped close": (55, 26),
    "a freeze of whole periods that H.264 refines": (55, 150),
    "an early beat that both chambers show": (53, 564),
    "a freeze of just one period in a quiet MPEG-4 file": (9, 339),
    "alternans in H.264": (13, 320),
    "a beat that the codec erased": (9, 209),
    "a faint heart at twice the sway's rate": (9, 412),
    "a small heart on a swaying stage": (7, 208),
    "a shaken heart that fills the frame": (14, 347),
    "2:1 block in glare": (12, 275),
    "a dropped beat at five frames a beat": (12, 185),
    "a tiny heart whose beats show only as a tone": (21, 271),
    "an arrest in heavy noise": (21, 481),
    "a stroke in a lost frame": (21, 151),
    "one blocked beat in a tiny heart": (7, 387),
    "a second heart that the sway leaves in doubt": (41, 467),
    "a tiny heart that shows only in a closer look": (51, 253),
    "a pause of whole periods in H.264": (52, 7),
    "a snail that creeps out of sight": (52, 312),
    "a snail that creeps, dimly lit": (52, 265),
    "a sway that stills a part": (51, 201),
}


@pytest.mark.parametrize("name", [*RIGHT, *NOT_WRONG])
def test_cases_of_the_truth_benchmark(data, name):
    case = next(cases(*(RIGHT | NOT_WRONG)[name]))
    fps = 1 / np.diff(case.times_s).mean()
    hearts = stavos.analyze(np.ascontiguousarray(case.frames), fps=fps, rhythm_only=True).hearts
    outcome, why = judge(case, [vars(one.summary) for one in hearts])
    assert outcome in (("right",) if name in RIGHT else ("right", "withheld")), why


DEAD = {
    "a JPEG block that flips": (56, 2),
    "the faint inside of a heart": (55, 467),
    "a clock in a shaken, close crop": (55, 488),
    "a flicker in a dark picture": (31, 453),
    "a faint, close crop": (41, 87),
    "a sway that H.264 puts out of step": (51, 157),
    "a sway that glare hides": (51, 319),
    "overtones of a sway that fold back": (52, 118),
}


@pytest.mark.parametrize("name", DEAD)
def test_a_dead_embryo_is_neither_beating_nor_absent(data, name):
    _, dead = cases(*DEAD[name])
    found = stavos.analyze(dead.frames, fps=1 / np.diff(dead.times_s).mean(), rhythm_only=True)
    assert found.summary.status in ("no_beat", "unreliable")


def test_a_patch_may_be_unlike_all_its_neighbours_in_time():
    rng = np.random.default_rng(0)
    usual, other = rng.integers(255, size=(2, 32, 32, 3), dtype=np.uint8)
    crops = np.stack([usual] * 200)
    crops[80:100] = crops[101:121] = other
    assert Patch(crops, np.ones(200), np.ones(200, bool), 36, 100).seen[100]


def test_a_sway_that_changes_less_than_the_heart_does_is_steadied(data):
    frames = [cv2.resize(one, None, fx=0.5, fy=0.5) for one in video("N0080")[:60]]
    path = 0.8 * np.sin(np.arange(60)[:, None] * 1.3 + [0, 1])
    places = [
        SteadyView(Footage(Recording.of(with_noise(one, 3), np.arange(60) / 15))).frame_motions()
        @ [160, 120, 1]
        for one in (frames, shaken(frames, path))
    ]
    assert (places[1] - places[0] - path).std(0).max() < 0.2


def after_standstill(still_s, delay_s):
    """A heart of 100 bpm whose picture stands still from 3.2 s, and whose later beats are late."""
    beats_s = np.arange(0.3, 12, 0.6)
    beats_s = np.where(beats_s > 3.2, beats_s + delay_s, beats_s)
    beats_s = beats_s[(beats_s < 3.2) | (beats_s > 3.2 + still_s)]
    beats = Beats(beats_s, np.ones(len(beats_s) - 1))
    unsure = Standstill(slice(321, 321 + round(100 * still_s)), True, False, None)
    found = unsure.judged(np.arange(1600) / 100, beats)
    return found.frozen if found.sure else None


@given(st.integers(2, 4), st.floats(0.35, 0.65))
def test_behind_a_frozen_camera_the_heart_keeps_time(periods, share):
    still_s = 0.6 * (periods + share)
    assert after_standstill(still_s, 0) is True
    assert after_standstill(still_s, still_s) is False


def test_a_standstill_of_whole_beats_may_be_either():
    assert after_standstill(1.8, 0) is None


@given(st.floats(0.5, 0.85), st.integers(10, 60), st.integers(0, 1000))
def test_beats_alternate_only_if_the_weak_ones_come_in_turn(weak, count, seed):
    rng = np.random.default_rng(seed)
    stroke, noise = rng.standard_normal(40), 0.03 * rng.standard_normal((count, 40))
    sizes = np.where(np.arange(count) % 2, weak, 1)[:, None]
    assert swing(sizes * stroke + noise, 20) == pytest.approx(2 * (1 - weak) / (1 + weak), abs=0.05)
    assert swing(np.sort(sizes, 0) * stroke + noise, 20) == 0


def test_two_chambers_keep_step_across_a_gap():
    times_s = np.arange(14.0)
    seen_s = np.delete(times_s, [5, 6, 7])
    ventricle = Beats(seen_s, np.diff(seen_s) < 2)
    atrium = Beats(np.delete(times_s, [6]) + 0.4, np.ones(12))
    assert _locking(atrium, ventricle) == pytest.approx(1)
