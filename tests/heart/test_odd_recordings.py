"""Whatever comes in, out comes a verdict with its files, or one line."""

import gc
import json
import weakref
from contextlib import suppress

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import stavos
from stavos.embedded import local_stages
from stavos.errors import InputError
from stavos.heart.analysis import examine
from stavos.networks.backend import Models
from stavos.phantom.film import Phantom, film
from stavos.recordings.footage import Footage
from stavos.recordings.recording import Recording
from stavos.settings import Settings


@settings(max_examples=40)
@given(
    count=st.sampled_from([2, 3, 5, 6, 9, 20, 45]),
    height=st.sampled_from([16, 17, 40, 128]),
    width=st.sampled_from([16, 33, 160, 900]),
    kind=st.sampled_from(["black", "white", "noise", "blinking", "heart", "one frame"]),
    fps=st.sampled_from([0.1, 3, 15, 5000]),
    guided=st.booleans(),
)
def test_odd_stacks(small, tmp_path_factory, count, height, width, kind, fps, guided):
    rng, shape = np.random.default_rng(0), (count, height, width)
    stack = {
        "black": lambda: np.zeros(shape),
        "white": lambda: np.full(shape, 255),
        "noise": lambda: rng.integers(0, 256, shape),
        "blinking": lambda: (
            rng.integers(0, 256, shape[1:]) * (np.arange(count) % 4 > 1)[:, None, None]
        ),
        "one frame": lambda: rng.integers(0, 256, shape) * (np.arange(count) == 1)[:, None, None],
        "heart": lambda: np.stack(
            [Image.fromarray(one[..., 1]).resize((width, height)) for one in small.frames[:count]]
        ),
    }[kind]()
    folder = tmp_path_factory.mktemp("odd")
    tifffile.imwrite(folder / "s.tif", stack.astype(np.uint8), photometric="minisblack")
    mask = np.zeros(shape[1:], bool)
    mask[2:9, :8] = True
    Image.fromarray(mask).save(folder / "s_1_mask.png")
    result = stavos.analyze(
        folder / "s.tif", fps=fps, media=True, guide=folder / "s_1_mask.png" if guided else None
    )
    assert json.loads(result.files["summary.json"])["frame_count"] == count
    assert kind == "heart" or result.summary.heart_rate_bpm is None


@pytest.mark.parametrize("seed", range(12))
def test_damaged_bytes(small, small_video, tmp_path, seed):
    rng, path = np.random.default_rng(seed), tmp_path / ("v.avi" if seed % 2 else "v.tif")
    tifffile.imwrite(tmp_path / "v.tif", small.frames[..., 1], compression="lzw")
    content = np.fromfile(small_video if seed % 2 else path, np.uint8)
    content[rng.integers(0, (300, 6000, len(content))[seed % 3], 8)] = rng.integers(0, 256, 8)
    content.tofile(path)
    with suppress(InputError):
        summary = stavos.analyze(path, fps=15).summary
        right = summary.heart_rate_bpm in (None, pytest.approx(small.rate_bpm, rel=0.02))
        assert right or "truncated" in summary.flags


def test_the_frames_are_freed_as_soon_as_the_analysis_ends():
    drawn = film(Phantom(length_s=3, width_px=128, height_px=96, radius_px=20))
    footage = Footage(Recording.of(drawn.frames, drawn.times_s))
    held = weakref.ref(footage)
    gc.disable()
    try:
        examine(local_stages(Models()), footage, Settings())
        del footage
        assert held() is None
    finally:
        gc.enable()
