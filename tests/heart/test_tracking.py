from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import pytest

import stavos
from stavos.embedded import LocalStages
from stavos.errors import CancelledError, InputError
from stavos.heart.passes import nearness
from stavos.heart.tracking import propagate
from stavos.imaging.geometry import iou, signed_distance
from stavos.networks.backend import LocalBackend, Models
from stavos.networks.loading import load_model
from stavos.networks.paths import WEIGHTS
from stavos.networks.sharing import model_owner
from stavos.recordings.recording import Recording
from stavos.runtime.pools import process_pool, submit
from stavos.settings import Settings


@pytest.fixture(scope="module")
def crops(small):
    stages, recording = LocalStages(), Recording.of(small.frames, small.times_s)
    crop = stages.prepare(recording, Settings(), stages.describe()).hearts[0].crop
    return [
        crop,
        replace(crop, frames=crop.frames[:9], guide_frame=8),
        replace(crop, frames=crop.frames[:1], guide_frame=0),
    ]


def assert_alike(first, second):
    for one, other in zip(first, second, strict=True):
        assert np.abs(one.masks.astype(int) - other.masks).max() <= 2
        assert one.confidence == pytest.approx(other.confidence, abs=1e-3)


def test_clips_in_one_batch_do_not_affect_each_other(crops):
    model = load_model()
    for crop, together in zip(crops, propagate(model, crops), strict=True):
        (alone,) = propagate(model, [crop])
        assert np.array_equal(together.masks, alone.masks)
        assert np.array_equal(together.confidence, alone.confidence)


def test_pytorch_and_onnx_runtime_agree(crops):
    pytest.importorskip("torch")
    assert_alike(
        propagate(load_model(str(WEIGHTS / "model.safetensors")), crops),
        propagate(load_model(), crops),
    )


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_bf16_keeps_the_masks(crops, device):
    torch = pytest.importorskip("torch")
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    from stavos.networks.torch_model import TorchModel

    (found,) = propagate(TorchModel(WEIGHTS / "model.safetensors", device, bf16=True), crops[:1])
    assert iou(found.masks > 127, propagate(load_model(), crops[:1])[0].masks > 127) > 0.99


def test_a_batch_that_runs_out_of_memory_is_split(crops, monkeypatch):
    def cramped(model, some, check):
        if len(some) > 1:
            raise MemoryError
        return propagate(model, some, check)

    monkeypatch.setattr("stavos.networks.backend.propagate", cramped)
    found = LocalBackend(Models()).segment_many(crops, lambda: None)
    assert_alike(found, propagate(load_model(), crops))


def test_cancelling_stops_between_batches(crops):
    model, steps = load_model(), []
    step = model.step
    model.step = lambda *inputs: steps.append(1) or step(*inputs)

    def check():
        if steps:
            raise CancelledError

    with pytest.raises(CancelledError):
        propagate(model, crops[:1], check)
    assert 0 < len(steps) <= model.batch_frames


def test_the_count_of_key_frames_is_what_the_network_saw(crops):
    model, rows = load_model(), []
    step = model.step
    model.step = lambda *inputs: rows.append(len(inputs[0])) or step(*inputs)
    (tracking,) = propagate(
        model, [replace(crops[0], frames=np.tile(crops[0].frames, (5, 1, 1, 1)))]
    )
    assert tracking.key_frame_count == sum(rows) + 1 < len(tracking.masks) / 3


def test_workers_that_share_one_model_get_their_own_results(small_video):
    analyze = partial(stavos.analyze, small_video)
    with model_owner() as owner, process_pool(2) as pool:
        shared = [submit(pool, partial(analyze, owner=owner, fps=fps)) for fps in (15, 20)]
        efs = [(round(one.result().summary.fps), one.result().summary.ef_percent) for one in shared]
        with pytest.raises(InputError, match="model nowhere"):
            analyze(owner=owner, model="nowhere")
    assert efs == [
        (fps, pytest.approx(analyze(fps=fps).summary.ef_percent, abs=0.1)) for fps in (15, 20)
    ]


def test_what_lies_far_from_the_chamber_does_not_move_its_outline(crops):
    crop, model = crops[0], load_model()
    far = (
        cv2.dilate(nearness(signed_distance(crop.guide_mask / np.float32(255))), np.ones((5, 5)))
        == 0
    )
    frames = crop.frames.copy()
    frames[:, far] = np.random.default_rng(0).integers(256, size=(len(frames), far.sum(), 1))
    plain, scrambled = propagate(model, [crop, replace(crop, frames=frames)])
    assert far.mean() > 0.1
    assert iou(plain.masks > 127, scrambled.masks > 127) > 0.998
