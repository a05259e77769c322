from dataclasses import replace

import numpy as np
import pytest

from stavos.embedded import examine_frames
from stavos.imaging.geometry import iou
from stavos.phantom.edits import with_noise, worn
from stavos.phantom.film import Phantom, film
from stavos.phantom.trials import judge, random_phantom

BASE = Phantom(length_s=6, width_px=224, height_px=192, radius_px=32)


@pytest.mark.parametrize(("seed", "ef_percent"), list(enumerate([15, 30, 45, 60] * 2, 100)))
def test_rate_and_ef(seed, ef_percent):
    drawn = film(replace(BASE, seed=seed, ef_percent=ef_percent, rate_bpm=95, in_colour=seed < 104))
    summary = examine_frames(drawn.frames, drawn.times_s).summary
    assert summary.heart_rate_bpm == pytest.approx(drawn.rate_bpm, abs=0.5)
    assert summary.ef_percent == pytest.approx(drawn.ef_percent, abs=6)
    assert summary.flags == ()


@pytest.mark.parametrize(
    ("condition", "flags"),
    [("block", {"av_block"}), ("dropped", {"av_block", "pause"}), ("premature", {"irregular"})],
)
def test_conduction(condition, flags):
    drawn = film(replace(BASE, seed=7, condition=condition))
    summary = examine_frames(drawn.frames, drawn.times_s).summary
    assert set(summary.flags) == flags
    assert summary.heart_rate_bpm == pytest.approx(drawn.rate_bpm, rel=0.01)
    assert summary.atrial_rate_bpm == pytest.approx(120, abs=1.5)


@pytest.mark.parametrize("seed", [*range(13), 60_077])
def test_every_rate_verdict_and_event_is_given_and_right(seed):
    drawn = film(phantom := random_phantom(seed))
    words, line = judge(phantom, drawn, examine_frames(drawn.frames, drawn.times_s).summary)
    assert {"right rate", "right verdict"} & set(words), line
    assert not {"EVENT MISSED", "FALSE FLAG"} & set(words), line


def test_the_outline_stays_on_a_wall_that_fades_and_creeps():
    drawn = film(replace(BASE, seed=3, length_s=2, variability=0))
    found = examine_frames(worn(drawn.frames, 600))
    first, last = (
        iou(
            np.stack([found.mask(start + index) for index in range(30)]),
            np.roll(drawn.masks, px, 2),
        )
        for start, px in ((0, 0), (570, 3))
    )
    assert first > 0.85 and last == pytest.approx(first, abs=0.03)
    areas = found.measurements.shapes.area_px2
    assert areas[-60:].max() == pytest.approx(areas[:60].max(), rel=0.03)


def test_a_large_slow_plain_chamber_is_no_change_of_the_lamp():
    y, x = np.mgrid[:180, :240]
    sizes = 0.92 + 0.08 * np.cos(2 * np.pi * np.arange(210) / 45)
    frames = [180 - 90 * (np.hypot((x - 110) / 45, (y - 90) / 30) < size) for size in sizes]
    assert examine_frames(
        with_noise(np.float32(frames), 2)
    ).summary.heart_rate_bpm == pytest.approx(20, rel=0.01)


@pytest.mark.parametrize("seed", range(4))
def test_an_atrium_is_not_taken_for_a_ventricle_that_stands_still(seed):
    drawn = film(replace(BASE, seed=seed, ef_percent=0.01, length_s=4))
    summary = examine_frames(drawn.frames, drawn.times_s).summary
    assert (summary.status, summary.flags) == ("no_beat", ("av_block",))
    assert (summary.heart_rate_bpm, summary.ef_percent) == (None, None)
    assert summary.atrial_rate_bpm == pytest.approx(120, rel=0.02)


@pytest.mark.parametrize(("ef_percent", "shade"), [(15, -60), (40, -90), (15, 70)])
def test_a_weak_ventricle_is_measured_and_not_the_livelier_atrium(ef_percent, shade):
    """Flat ellipses that empty as fast as they fill."""
    y, x = np.mgrid[:180, :240]
    frames = []
    for emptied in np.sin(np.pi * np.arange(60) / 9) ** 2:
        size, atrium = 1 - (1 - (1 - ef_percent / 100) ** (1 / 3)) * emptied, 0.65 + 0.35 * emptied
        radii = (
            np.hypot((x - 110) / 45, (y - 90) / 30) / size,
            np.hypot((x - 183) / 24, (y - 100) / 26) / atrium,
        )
        frames.append(150 + shade * np.clip(25.5 - 25 * np.minimum(*radii), 0, 1))
    summary = examine_frames(with_noise(np.float32(frames), 2)).summary
    assert summary.ef_percent == pytest.approx(ef_percent, abs=5)
