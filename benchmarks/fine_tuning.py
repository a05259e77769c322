"""Does fine-tuning on two outlines of a left-out video improve its other frames?

The other frames have no drawn outline. So they are scored against the two outlines as spread over
the second half of the video, and training sees the first half alone.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.accuracy import left_out_model
from benchmarks.comparison import crops
from benchmarks.medaka import DATA
from stavos.cli.training import LEARNING_RATE, STEPS
from stavos.heart.observation import Crop
from stavos.heart.tracking import propagate
from stavos.networks.checkpoints import load_stavos, weights_bytes
from stavos.networks.loading import load_model
from stavos.training.clips import Recipe
from stavos.training.labelled import find_annotated, to_sequence
from stavos.training.loop import Schedule
from stavos.training.scores import sequence_scores
from stavos.training.segmenter import train_segmenter


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "models", nargs="+", help="folders from `stavos train --rebuild --leave-out`"
    )
    parser.add_argument("--video", default="N0072")
    options = parser.parse_args()
    sequence = to_sequence(
        next(one for one in find_annotated(DATA / "medaka") if one.name == options.video)
    )
    half, (frames, masks) = len(sequence.labelled) // 2, crops(sequence)
    guide = int(masks[:half].sum((1, 2)).argmax())
    before = Path(left_out_model(options.video, options.models))
    network = load_stavos(before / "model.safetensors")
    with TemporaryDirectory() as scratch:
        first_half = replace(
            sequence,
            labelled=sequence.labelled[:half],
            frames=sequence.frames[: sequence.labelled[half]],
        )
        train_segmenter(
            network, [first_half], Recipe(), Schedule(STEPS, LEARNING_RATE), Path(scratch, "c.pt")
        )
        (after := Path(scratch, "tuned.safetensors")).write_bytes(
            weights_bytes(network, kind=network.kind)
        )
        for label, model in (("before", before), ("after", after)):
            (tracking,) = propagate(
                load_model(str(model)), [Crop(frames[..., None], guide, masks[guide])]
            )
            print(
                label,
                {
                    key: round(value, 3)
                    for key, value in sequence_scores(
                        tracking.masks[half:] > 127, masks[half:] > 127
                    ).items()
                },
            )


if __name__ == "__main__":
    main()
