import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from stavos.heart.rhythm.beats import Beats
from stavos.heart.rhythm.counting import find_beats
from stavos.heart.rhythm.events import read_rhythm
from stavos.heart.rhythm.gaps import frame_gaps
from stavos.phantom.timing import Cycle

TIMES = np.arange(300) / 20


def signal(rate_bpm, times_s, seed, noise=0.02):
    rng, period_s = np.random.default_rng(seed), 60 / rate_bpm
    onsets = period_s * (np.arange(-2, times_s[-1] / period_s + 2) + rng.random())
    full = 1 - Cycle.random(rng).contractions(times_s, period_s, onsets, onsets)[:, 0]
    return full + rng.normal(0, noise, len(times_s))


def beats(times_s):
    return Beats(np.array(times_s, float), np.ones(len(times_s) - 1, bool), 1)


@given(st.floats(20, 350), st.sampled_from([25, 30, 100]), st.integers(0, 99))
def test_every_rate_within_one_percent(rate, fps, seed):
    times = np.arange(15 * fps) / fps
    assert find_beats(times, signal(rate, times, seed)).rate_bpm == pytest.approx(rate, rel=0.01)


@given(st.floats(40, 200), st.floats(-3, 3), st.floats(0.01, 100), st.integers(0, 99))
def test_drift_and_scale_change_nothing(rate, drift, scale, seed):
    values = scale * (signal(rate, TIMES, seed) + drift * TIMES / 15)
    assert find_beats(TIMES, values).rate_bpm == pytest.approx(rate, rel=0.01)


@given(st.floats(40, 120), st.floats(0.3, 1.6), st.floats(0, 6.28))
@example(49, 0.71875, 0.1875)
def test_a_second_stroke_elsewhere_in_the_picture_is_no_beat(rate, second, phase):
    turn = 2 * np.pi * rate / 60 * TIMES
    values = np.column_stack([np.sin(turn), second * np.sin(2 * turn + phase)])
    assert find_beats(TIMES, values).rate_bpm == pytest.approx(rate, rel=0.01)


@given(st.floats(40, 120), st.floats(0.3, 0.7), st.floats(0, 6.28))
def test_two_humps_are_one_beat(rate, second, phase):
    """In one signal alone, a larger second hump draws the same line as alternans does."""
    turn = 2 * np.pi * rate / 60 * TIMES
    values = np.sin(turn) + second * np.sin(2 * turn + phase)
    assert find_beats(TIMES, values).rate_bpm == pytest.approx(rate, rel=0.01)


@given(st.floats(60, 200), st.integers(40, 200), st.integers(10, 60), st.integers(0, 99))
def test_a_gap_leaves_the_rate(rate, at, lost, seed):
    kept = np.r_[:at, at + lost : len(TIMES)]
    found = find_beats(TIMES[kept], signal(rate, TIMES, seed)[kept])
    assert found.rate_bpm == pytest.approx(rate, rel=0.01)
    assert found.intervals_s.max() < 1.2 * 60 / rate


def test_beats_are_timed_finer_than_a_frame():
    assert find_beats(TIMES, signal(93, TIMES, 0, noise=0)).intervals_s.std() < 0.1 / 20


def test_a_robots_jitter_is_no_gap(data):
    names = (data / "acquifer_names.txt").read_text().split()
    from pathlib import Path

    from stavos.recordings.names import parse_name

    stamps = np.sort([parse_name(Path(name)).time_s for name in names])
    assert np.diff(stamps).max() == pytest.approx(0.215)
    assert frame_gaps(stamps, 0.4) == []


def test_variability_leaves_out_pauses_and_premature_beats():
    intervals = [0.5, 0.52, 0.5, 0.52, 0.3, 0.7, 0.5, 0.52, 1.5, 0.5, 0.52]
    times = np.cumsum([0.2, *intervals])
    rhythm = read_rhythm(np.arange(0, 7, 0.01), beats(times), beats([0]))
    assert [event.kind for event in rhythm.events] == ["premature", "pause"]
    assert rhythm.sdnn_ms == pytest.approx(np.std([500, 520] * 4, ddof=1))
    assert rhythm.rmssd_ms == pytest.approx(20)
    assert rhythm.longest_interval_s == pytest.approx(1.5)
    assert rhythm.timing_noise_ms == pytest.approx(10 / np.sqrt(6))
    assert rhythm.irregular


@given(st.floats(0, 0.5), st.sampled_from([(1, 0), (2, 9), (3, 12)]))
def test_block_is_counted_whatever_the_delay(delay, case):
    atrium, (every, blocked) = np.arange(20) * 0.5, case
    rhythm = read_rhythm(TIMES[:200], beats(atrium[::every] + delay), beats(atrium))
    assert len(rhythm.of_kind("av_block")) == blocked
    assert rhythm.atrial_rate_bpm == pytest.approx(120)


def test_a_pause_of_both_chambers_is_no_block():
    times = np.delete(np.arange(20) * 0.5, 9)
    rhythm = read_rhythm(TIMES[:195], beats(times + 0.2), beats(times))
    assert [event.kind for event in rhythm.events] == ["pause"]


@given(st.floats(250, 350), st.integers(0, 99))
def test_a_fast_heart_that_stops_is_not_halved(rate, seed):
    times = np.arange(150) / 25
    values = signal(rate, times, seed, noise=0.01)
    values[70 + values[70:80].argmax() :] = 1
    assert find_beats(times, values).rate_bpm == pytest.approx(rate, rel=0.02)
