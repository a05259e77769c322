"""The papers' comparisons on our data, always on videos that were left out of training.

STA guide against first-frame guide (which is TBD), and per-frame networks: a U-Net and BTFormer.
The truth is the outlines spread over every frame, so it is model-labelled twice over.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.accuracy import left_out_model
from benchmarks.measuring import call_cost
from benchmarks.medaka import DATA, OUTLINED
from stavos.arrays import Array
from stavos.blastocyst.btformer import BTFormer, Design
from stavos.blastocyst.training import train_stills
from stavos.heart.observation import Crop
from stavos.heart.tracking import propagate
from stavos.imaging.geometry import CROP_DIAMETERS, Window, cut
from stavos.imaging.sharpness import sta_score
from stavos.networks.loading import load_model
from stavos.networks.unet import UNet
from stavos.training.labelled import (
    WINDOW_DIAMETERS,
    WINDOW_PX,
    Sequence,
    find_annotated,
    to_sequence,
)
from stavos.training.loop import Schedule
from stavos.training.manifest import OUR_OUTLINES
from stavos.training.scores import sequence_scores

SIZE_PX = 96


class FrameUNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.unet = UNet(1, 2)

    def forward(self, grey: Tensor) -> list[Tensor]:
        return [self.unet((grey - grey.mean((2, 3), True)) / (grey.std((2, 3), keepdim=True) + 1))]


def crops(one: Sequence) -> tuple[Array, Array]:
    """The labelled frames and their masks, cut as the segmenter sees them."""
    middle = (WINDOW_PX - 1) / 2
    placement = Window(middle, middle, WINDOW_PX * CROP_DIAMETERS / WINDOW_DIAMETERS).placement(
        SIZE_PX
    )
    frames, masks = (
        np.stack([cut(image, placement, SIZE_PX, grey=True) for image in part[one.labelled]])
        for part in (one.frames, one.masks)
    )
    return frames, masks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "models", nargs="+", help="folders from `stavos train --rebuild --leave-out`"
    )
    parser.add_argument("--steps", type=int, default=600, help="for each per-frame network")
    options = parser.parse_args()
    videos = {
        one.name: crops(to_sequence(one)) for one in find_annotated(DATA / "medaka", [OUR_OUTLINES])
    }
    scores: dict[str, list[dict[str, float]]] = {}
    folds = {name: left_out_model(name, options.models) for name in OUTLINED}
    for name, folder in folds.items():
        frames, masks = videos[name]
        sharpest = int(
            np.argmax([sta_score(one, mask > 127) for one, mask in zip(frames, masks, strict=True)])
        )
        for label, guide in (("STA guide", sharpest), ("first-frame guide", 0)):
            (tracking,) = propagate(
                load_model(folder), [Crop(frames[..., None], guide, masks[guide])]
            )
            found, truth = (np.delete(part, guide, 0) > 127 for part in (tracking.masks, masks))
            scores.setdefault(label, []).append(sequence_scores(found, truth))

    for label, make in {
        "U-Net": FrameUNet,
        "BTFormer": lambda: BTFormer(Design(SIZE_PX, classes=2)),
    }.items():
        for folder in dict.fromkeys(folds.values()):
            unseen = [name for name in folds if folds[name] == folder]
            examples = [
                (frame, (mask > 127).astype(np.uint8))
                for name in sorted(videos.keys() - unseen)
                for frame, mask in zip(*videos[name], strict=True)
            ]
            torch.manual_seed(0)
            network = make()
            with TemporaryDirectory() as scratch:
                train_stills(
                    network,
                    examples,
                    SIZE_PX,
                    Schedule(options.steps, 8e-4, 0, 5e-4, True),
                    Path(scratch, "c.pt"),
                )
            for frames, masks in (videos[name] for name in unseen):
                with torch.no_grad():
                    batches = torch.from_numpy(frames)[:, None].float().split(8)
                    found = (
                        torch.cat([network(batch)[0].argmax(1) for batch in batches]).numpy() > 0
                    )
                scores.setdefault(label, []).append(sequence_scores(found, masks > 127))
        image = torch.zeros(1, 1, SIZE_PX, SIZE_PX)
        with torch.no_grad():
            with FlopCounterMode(display=False) as counter:
                network(image)
            image_ms = (
                1000 * call_cost(lambda network=network, image=image: network(image), 9).cpu_s
            )
        size = sum(parameter.numel() for parameter in network.parameters())
        gflop = counter.get_total_flops() / 1e9
        print(f"{label}: {size / 1e6:.2f} M parameters, {gflop:.2f} GFLOP, {image_ms:.1f} ms")
    for label, rows in scores.items():
        print(
            f"{label:18}", *(f"{key} {np.mean([row[key] for row in rows]):.3f}" for key in rows[0])
        )


if __name__ == "__main__":
    main()
