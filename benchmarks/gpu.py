"""Both models on a GPU. `--device cpu` runs the same steps on small inputs."""

import argparse
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

import numpy as np
import torch

from benchmarks.measuring import call_cost
from benchmarks.medaka import video
from benchmarks.speed import papers_way_s, show
from stavos.arrays import Array
from stavos.embedded import LocalStages
from stavos.heart.observation import Crop, Description
from stavos.heart.tracking import Model, propagate
from stavos.imaging.geometry import iou
from stavos.networks.checkpoints import weights_bytes
from stavos.networks.paper import Paper
from stavos.networks.paths import WEIGHTS
from stavos.networks.torch_model import TorchModel
from stavos.recordings.recording import Recording
from stavos.runtime.process import core_count
from stavos.settings import Settings


def crop_for(model: Model, frames: int) -> Crop:
    recording = Recording.of(video("N0080"), np.arange(208) / 15)
    description = Description(model.crop_px, model.in_colour, "")
    (found,) = LocalStages().prepare(recording, Settings(), description).hearts
    assert found.crop
    return replace(
        found.crop, frames=found.crop.frames[:frames], guide_frame=frames // 2, alternates=()
    )


def run(weights: Path, device: str, clips: int, frames: int) -> tuple[float, float]:
    """Seconds for each 208 frames, and the IoU of bf16's masks with fp32's."""
    model, exact = TorchModel(weights, device, bf16=True), TorchModel(weights, device, bf16=False)
    crops = [crop_for(model, frames)] * clips
    masks = [propagate(one, crops[:1])[0].masks > 127 for one in (model, exact)]
    return call_cost(lambda: propagate(model, crops), 3).wall_s * 208 / clips / frames, iou(*masks)


class _NoNetwork:
    """Costs nothing, which leaves the host's own work to be timed."""

    crop_px, in_colour, averages_same_phase, batch_frames = 96, False, True, 2048
    upload, download = staticmethod(np.asarray), staticmethod(np.concatenate)

    def encode(self, frames: Array) -> list[Array]:
        return [frames]

    def start(self, *inputs: Array) -> list[Array]:
        return []

    def step(self, frames: Array, *rest: Array) -> list[Array]:
        return [frames[..., 0], np.ones(len(frames))]


def host_ceiling() -> str:
    model = cast(Model, _NoNetwork())
    crops = [crop_for(model, 208)] * 64
    cost = call_cost(lambda: propagate(model, crops), 3)
    return f"{64 * 208 / cost.wall_s:,.0f} frames a second on {core_count()} cores"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--paper-weights", type=Path, help="without them, the IoU means nothing")
    options = parser.parse_args()
    large = options.device == "cuda"
    print(torch.cuda.get_device_name() if large else "CPU")
    show("the host's work alone", host_ceiling())
    clip_s, agreement = run(
        WEIGHTS / "model.safetensors", options.device, *((64, 208) if large else (2, 20))
    )
    show("compact", f"{208 / clip_s:,.0f} frames a second; IoU with fp32 {agreement:.4f}")
    with TemporaryDirectory() as folder:
        untrained = Path(folder, "paper.safetensors")
        untrained.write_bytes(weights_bytes(Paper(), kind=Paper.kind))
        clip_s, agreement = run(
            options.paper_weights or untrained, options.device, *((8, 208) if large else (1, 3))
        )
    theirs_s = papers_way_s(options.device, 50 if large else 1)
    show("paper", f"{theirs_s / clip_s:.1f}x the paper's way; IoU with fp32 {agreement:.4f}")


if __name__ == "__main__":
    main()
