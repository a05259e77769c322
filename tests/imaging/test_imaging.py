import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stavos.imaging.components import main_components
from stavos.imaging.geometry import (
    Window,
    axes,
    cut,
    iou,
    paste,
    pixel_grid,
    signed_distance,
    transform,
    turn,
)
from stavos.imaging.same_phase import SamePhase, mix
from stavos.imaging.sharpness import sta_score


def ellipse(major, minor, angle):
    x, y = transform(
        np.column_stack([turn(angle), -turn(angle) @ [100, 90]]), *pixel_grid(200, 220)
    )
    return np.hypot(2 * x / major, 2 * y / minor) < 1


@given(st.floats(90, 150), st.floats(0.4, 1), st.floats(0, 3.2))
def test_axes_and_crops_of_an_ellipse(major, roundness, angle):
    mask = ellipse(major, major * roundness, angle)
    assert axes(mask) == pytest.approx((major, major * roundness), rel=0.015)
    placement = Window.around(mask, 2.1).placement(96)
    assert (
        iou(paste(cut(255 * mask.astype(np.uint8), placement, 96), placement, mask.shape) > 0, mask)
        > 0.97
    )
    assert np.array_equal(np.clip(signed_distance(mask) + 0.5, 0, 1), mask)


def test_sta_score_sees_the_outline_alone():
    mask = ellipse(100, 70, 0.3)
    sharp = (60 + 100 * mask).astype(np.uint8)
    assert sta_score(sharp, mask) > 1.5 * sta_score(cv2.GaussianBlur(sharp, (0, 0), 2), mask)
    littered = sharp.copy()
    littered[:20] = np.random.default_rng(0).integers(0, 255, (20, 220))
    assert sta_score(littered, mask) == sta_score(sharp, mask)


def test_same_phase_averaging_removes_noise_and_keeps_a_weak_beat_weak():
    rng, sizes = np.random.default_rng(0), 1 - 0.3 * np.sin(np.arange(120) * 0.33) ** 2
    sizes[57:67] = 1 - 0.3 * (1 - sizes[57:67])
    clean = np.stack([60 + 100 * ellipse(150 * one, 100 * one, 0) for one in sizes])[:, :, :200]
    noisy = (clean + rng.normal(0, 8, clean.shape)).astype(np.uint8)
    averaged = mix(SamePhase(noisy).average(), noisy)
    assert averaged[:, :10].std() < 0.75 * noisy[:, :10].std()
    assert averaged.mean((1, 2)) == pytest.approx(noisy.mean((1, 2)), abs=0.4)


@given(st.integers(0, 10_000), st.integers(1, 600), st.floats(5, 30))
@settings(max_examples=25)
def test_key_frames_keep_each_frames_size_and_a_lone_odd_frame(seed, count, period):
    """Strong and weak beats alternate, and one frame shows no heart."""
    rng, phases = np.random.default_rng(seed), np.arange(count) / period
    radii = 15 - np.where(phases % 2 < 1, 4, 2) * np.sin(np.pi * phases) ** 2
    x, y = pixel_grid(48, 48)
    masks = 255 * np.clip(radii[:, None, None] - np.hypot(x - 24, y - 24), 0, 1)
    scores = np.ones(count)
    masks[lost := rng.integers(count)], scores[lost] = 0, 0
    same_phase = SamePhase((200 - 0.4 * masks + rng.normal(0, 3, masks.shape)).astype(np.uint8))
    key_frames = same_phase.key_frames(48)
    assert len(set(key_frames)) == len(key_frames) <= 55 * -(-count // 256)
    mixings, scored = same_phase.spread(key_frames, scores[key_frames])
    spread = mix(mixings, masks[key_frames].astype(np.uint8))
    assert spread.mean((1, 2)) == pytest.approx(masks.mean((1, 2)), rel=0.02, abs=0.1)
    assert scored == pytest.approx(scores, abs=0.01)


@pytest.mark.parametrize("count", [2, 9, 120])
def test_the_main_components_are_those_of_a_full_solution(count):
    pictures = np.random.default_rng(count).normal(size=(count, 30)) * 0.7 ** np.arange(30)
    products = pictures @ pictures.T
    (strengths, ways), (wanted, every) = main_components(products, 3), np.linalg.eigh(products)
    assert strengths == pytest.approx(wanted[-3:])
    assert np.abs((ways * every[:, -3:]).sum(0)) == pytest.approx(1)
