"""The segmenter, a screen and training on a GPU, with drawn clips.

`--device cpu` runs the same steps on small inputs.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from benchmarks.measuring import STAVOS, call_cost, command_cost
from stavos.embedded import LocalStages
from stavos.experiments.plate import COLUMNS, ROWS
from stavos.heart.tracking import propagate
from stavos.imaging.geometry import iou
from stavos.networks.checkpoints import load_stavos
from stavos.networks.paths import WEIGHTS
from stavos.networks.torch_model import TorchModel
from stavos.phantom.film import Film, Phantom, film, write_video
from stavos.recordings.recording import Recording
from stavos.settings import Settings
from stavos.training import segmenter
from stavos.training.clips import SHIPPED
from stavos.training.loop import Schedule

CLIP = Phantom(seed=900, rate_bpm=95, length_s=208 / 15, width_px=640, height_px=480, radius_px=55)


def segmenting(drawn: Film, device: str, clips: int) -> None:
    stages, recording = LocalStages(), Recording.of(drawn.frames, drawn.times_s)
    crop = stages.prepare(recording, Settings(), stages.describe()).hearts[0].crop
    model, exact = (TorchModel(WEIGHTS / "model.safetensors", device, one) for one in (True, False))
    for label, one in (
        ("key frames", crop),
        ("every frame in every view", replace(crop, key_frames=0)),
    ):
        found, truth = (propagate(each, [one])[0] for each in (model, exact))
        wall_s = call_cost(lambda one=one: propagate(model, [one] * clips), 3).wall_s
        print(
            f"{label}: {clips * found.key_frame_count / wall_s:,.0f} frames a second pass through "
            f"the network; IoU with fp32 {iou(found.masks > 127, truth.masks > 127):.4f}"
        )


def screening(drawn: Film, device: str, wells: int, scratch: Path) -> None:
    write_video(scratch / "clip.avi", drawn.frames, drawn.times_s)
    (plate := scratch / "plate").mkdir()
    for index in range(wells):
        (plate / f"{ROWS[index // COLUMNS]}{index % COLUMNS + 1}.avi").hardlink_to(
            scratch / "clip.avi"
        )
    for one in dict.fromkeys(("cpu", device)):
        cost = command_cost([*STAVOS, "screen", plate, "--out", scratch / one, "--device", one])
        print(f"screen --device {one}, {wells} wells: {cost.wall_s:.1f} s")


def training(steps: int, scratch: Path) -> None:
    """With the start of the workers that draw the clips."""
    network, schedule = load_stavos(WEIGHTS / "model.safetensors"), Schedule(steps, 1e-4, muon=True)
    started = time.perf_counter()
    segmenter.train_segmenter(network, [], SHIPPED, schedule, scratch / "checkpoint")
    rate = steps / (time.perf_counter() - started)
    print(
        f"training: {rate:.1f} steps a second, of {SHIPPED.batch} clips of {SHIPPED.frames} frames"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    device = parser.parse_args().device
    clips, wells, steps = (64, 384, 600) if device == "cuda" else (1, 2, 1)
    print(torch.cuda.get_device_name() if device == "cuda" else "CPU")
    drawn = film(CLIP if device == "cuda" else Phantom(seed=900, length_s=2))
    segmenting(drawn, device, clips)
    with TemporaryDirectory() as scratch:
        screening(drawn, device, wells, Path(scratch))
        training(steps, Path(scratch))


if __name__ == "__main__":
    main()
