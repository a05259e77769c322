from dataclasses import replace

import numpy as np
import pytest

from benchmarks.harness import footage_of
from stavos.errors import CancelledError
from stavos.geometry import iou
from stavos.model_paths import WEIGHTS
from stavos.services.segmenter.backend import LocalBackend, Models
from stavos.services.segmenter.models import load_model
from stavos.services.segmenter.propagation import propagate
from stavos.services.sta.chambers import finder_for
from stavos.services.sta.prepare import prepare
from stavos.settings import Settings


@pytest.fixture(scope="module")
def crops(small):
    crop = prepare(footage_of(small.frames), Settings(), finder_for("compact"), 96, False).crop
    alone = replace(crop, alternates=())
    return [
        crop,
        replace(alone, frames=crop.frames[:9], guide_frame=8),
        replace(alone, frames=crop.frames[:1], guide_frame=0),
    ]


def assert_alike(first, second):
    for one, other in zip(first, second, strict=True):
        assert np.abs(one.masks.astype(int) - other.masks).max() <= 2
        assert one.confidence == pytest.approx(other.confidence, abs=1e-3)


def test_clips_in_one_batch_do_not_affect_each_other(crops):
    model = load_model()
    assert_alike(propagate(model, crops), [propagate(model, [crop])[0] for crop in crops])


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
    from stavos.services.segmenter.torch_model import TorchModel

    (found,) = propagate(TorchModel(WEIGHTS / "model.safetensors", device, bf16=True), crops[:1])
    assert iou(found.masks > 127, propagate(load_model(), crops[:1])[0].masks > 127) > 0.99


def test_a_batch_that_runs_out_of_memory_is_split(crops, monkeypatch):
    def cramped(model, some, check):
        if len(some) > 1:
            raise MemoryError
        return propagate(model, some, check)

    monkeypatch.setattr("stavos.services.segmenter.backend.propagate", cramped)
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
