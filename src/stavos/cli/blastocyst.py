"""blastocyst train, evaluate and segment."""

import json
import sys
from argparse import Namespace
from pathlib import Path

from stavos.cli.options import AddCommand, add_out, command, count, number
from stavos.cli.training import CHECKPOINT, print_scores
from stavos.errors import InputError
from stavos.networks.paths import weights_in
from stavos.runtime.extras import require_extra

_DATA = "a folder with Images, GT_ZP, GT_TE and GT_ICM"


def add_commands(add_group: AddCommand) -> None:
    group = add_group("blastocyst", help="Segment blastocysts with BTFormer, for research.")
    add = group.add_subparsers(required=True, metavar="COMMAND").add_parser
    parser = command(add, "train", train)
    parser.add_argument("data", type=Path, metavar="DATA", help=_DATA)
    add_out(parser)
    parser.add_argument("--epochs", type=count, default=2000, metavar="N")
    parser.add_argument("--size", type=count, default=256, metavar="PX")
    parser.add_argument("--seed", type=int, default=0, metavar="N")
    parser.add_argument("--directions", type=int, default=4, choices=range(1, 6))
    parser.add_argument(
        "--positions", default="sinusoidal", choices=("sinusoidal", "learned", "none")
    )
    parser.add_argument(
        "--aggregation", default="soft", choices=("soft", "agg", "cat", "wadd", "add")
    )
    parser.add_argument("--no-deep-supervision", action="store_true")
    parser.add_argument(
        "--loss",
        default="weighted-jaccard",
        choices=("weighted-jaccard", "jaccard", "cross-entropy"),
    )

    scoring = command(add, "evaluate", evaluate)
    scoring.add_argument("data", type=Path, metavar="DATA", help=_DATA)
    labelling = command(add, "segment", segment)
    labelling.add_argument(
        "images", type=Path, nargs="+", metavar="IMAGES", help="images, or folders of them"
    )
    labelling.add_argument("--um-per-px", type=number, metavar="X")
    add_out(labelling)
    for parser in (scoring, labelling):
        parser.add_argument(
            "--weights", type=Path, metavar="FILE", help="from `stavos blastocyst train`"
        )
        parser.add_argument("--device", default="cpu", choices=("cpu", "cuda"))


def _weights(options: Namespace) -> Path:
    if options.weights is None:
        raise InputError(
            "no blastocyst weights ship: train on your own copy of the data with "
            "`stavos blastocyst train DATA --out DIR`, then pass --weights DIR/model.safetensors"
        )
    require_extra("torch", "the blastocyst assay")
    return weights_in(options.weights)


def train(options: Namespace) -> None:
    """Train on four fifths of the patients. The same command resumes."""
    require_extra("torch", "training")
    import torch

    from stavos.blastocyst.btformer import KIND, BTFormer, Design
    from stavos.blastocyst.dataset import read_examples, split
    from stavos.blastocyst.training import paper_schedule, train_stills
    from stavos.networks.checkpoints import weights_bytes
    from stavos.settings import File
    from stavos.storage.output import check_writable, write_files

    design = Design(
        options.size,
        5,
        options.directions,
        options.positions,
        options.aggregation,
        not options.no_deep_supervision,
    )
    check_writable(options.out, ["model.safetensors"])
    training, left_out = split(read_examples(options.data), abs(options.seed))
    print(f"training on {len(training)} images, leaving {len(left_out)} out", file=sys.stderr)
    metadata = {
        "design": json.dumps(vars(design)),
        "trained_on": " ".join(one.fingerprint for one in training),
    }
    torch.manual_seed(options.seed)
    network, schedule = (
        BTFormer(design),
        paper_schedule(len(training), options.epochs, options.seed),
    )
    pairs = [(one.grey, one.labels) for one in training]
    train_stills(
        network,
        pairs,
        design.size_px,
        schedule,
        options.out / CHECKPOINT,
        options.loss,
        str(metadata),
    )
    write_files(
        options.out, [File("model.safetensors", weights_bytes(network, kind=KIND, **metadata))]
    )
    print(f"Use it with --weights {options.out / 'model.safetensors'}")


def evaluate(options: Namespace) -> None:
    """Print accuracy, precision, recall, Dice and Jaccard for each class, as CSV."""
    weights = _weights(options)
    import numpy as np

    from stavos.blastocyst.dataset import read_examples
    from stavos.blastocyst.labelling import Labeller
    from stavos.blastocyst.tissues import Tissue
    from stavos.training.scores import overlap_scores

    label, examples = Labeller(weights, options.device), read_examples(options.data)
    unseen = [
        one for one in examples if one.fingerprint not in label.metadata["trained_on"].split()
    ]
    note = f"scoring the {len(unseen)} of {len(examples)} images that it was not trained on"
    print(
        note if unseen else "it was trained on every image: these scores flatter it",
        file=sys.stderr,
    )
    found = np.concatenate([label(one.file).ravel() for one in unseen or examples])
    truth = np.concatenate([one.labels.ravel() for one in unseen or examples])
    print_scores(
        "class", ((one.name.lower(), overlap_scores(found == one, truth == one)) for one in Tissue)
    )


def segment(options: Namespace) -> None:
    """Write NAME_labels.png, NAME_overlay.png and measurements.csv."""
    weights = _weights(options)
    from stavos.blastocyst.analysis import analyze_blastocyst
    from stavos.blastocyst.report import morphology_table
    from stavos.embedded import local_stages
    from stavos.networks.backend import Models
    from stavos.recordings.names import files_of
    from stavos.settings import File
    from stavos.storage.output import write_files

    paths = [path for source in options.images for path in files_of(source)]
    if len({path.stem.casefold() for path in paths}) < len(paths):
        raise InputError("two images have the same name, and their results would too")
    stages, files, rows = local_stages(Models(device=options.device, blastocyst=weights)), [], {}
    for path in paths:
        rows[path.name], made = analyze_blastocyst(stages, File.read(path), options.um_per_px)
        files += [one for one in made if one.name.endswith(".png")]
    write_files(options.out, [*files, morphology_table(rows)])
    print(options.out / "measurements.csv")
