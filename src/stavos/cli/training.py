"""train, evaluate and export."""

import csv
import sys
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from stavos.cli.options import AddCommand, add_model, add_out, command, count, number
from stavos.errors import InputError
from stavos.networks.paths import model_path, weights_in
from stavos.runtime.extras import require_extra
from stavos.runtime.process import reuse_memory

if TYPE_CHECKING:
    from stavos.training.labelled import Annotated

_DATA = "a DAVIS-layout folder, or videos with outlines named NAME_FRAME.json"
STEPS, LEARNING_RATE = 600, 7e-4
CHECKPOINT = "checkpoint.pt"


def add_commands(add: AddCommand) -> None:
    parser = command(add, "train", train)
    parser.add_argument("data", type=Path, metavar="DATA", help=f"reviewed results, {_DATA}")
    add_out(parser)
    parser.add_argument(
        "--recordings", type=Path, metavar="PATH", help="those of the results, if they have moved"
    )
    parser.add_argument(
        "--model",
        default="compact",
        metavar="NAME|PATH",
        help="the weights to start from, or new-compact or new-paper",
    )
    parser.add_argument("--steps", type=count, default=STEPS, metavar="N")
    parser.add_argument("--learning-rate", type=number, default=LEARNING_RATE, metavar="X")
    parser.add_argument("--seed", type=int, default=0, metavar="N")
    parser.add_argument(
        "--rebuild",
        action="store_true",
        help="train the shipped networks anew, by their own recipe",
    )
    parser.add_argument(
        "--leave-out", nargs="+", default=[], metavar="NAME", help="sequences not to train on"
    )

    parser = command(add, "evaluate", evaluate)
    parser.add_argument("data", type=Path, metavar="DATA", help=_DATA)
    add_model(parser.add_argument)
    parser.add_argument(
        "--guide", choices=("sta", "first"), default="sta", help="which labelled frame guides"
    )
    parser.add_argument(
        "--whole-frames", action="store_true", help="run the paper's model with no crop"
    )
    parser.add_argument(
        "--predictions",
        type=Path,
        metavar="DIR",
        help="score these masks (SEQUENCE/FRAME.png), not a model",
    )

    parser = command(add, "export", export)
    parser.add_argument(
        "weights", type=Path, metavar="WEIGHTS", help="a model's folder or a weights file"
    )
    add_out(parser)


def _annotated(options: Namespace) -> Iterable["Annotated"]:
    from stavos.heart.chambers.finder import finder_for
    from stavos.training.labelled import find_annotated

    return find_annotated(options.data, (), finder_for(options.model))


def train(options: Namespace) -> None:
    """Train or fine-tune the chamber finder and the segmenter. The same command resumes."""
    require_extra("torch", "training")
    from stavos.experiments.saved import PLATE_FILE
    from stavos.heart.chambers.finder import finder_for
    from stavos.storage.decisions import LOG
    from stavos.storage.output import check_writable, write_files
    from stavos.training import recipes
    from stavos.training.loop import Schedule
    from stavos.training.teaching import Lesson

    check_writable(options.out, recipes.MODEL_FILES)
    reuse_memory()
    lesson = None
    if options.rebuild:
        files = recipes.rebuild(options.data, options.leave_out, options.out / "checkpoints")
    else:
        schedule = Schedule(options.steps, options.learning_rate, options.seed)
        if any((options.data / name).is_file() for name in (LOG, PLATE_FILE, "summary.json")):
            lesson = Lesson(options.data, options.recordings)
            options.model = lesson.model if options.model == "compact" else options.model
        files = recipes.fine_tune(
            lesson.annotated(finder_for(options.model)) if lesson else _annotated(options),
            options.leave_out,
            options.model,
            schedule,
            options.out / CHECKPOINT,
        )
    before = lesson and lesson.scores(lesson.model)
    write_files(options.out, files, recipes.MODEL_FILES)
    if lesson and before:
        after = lesson.scores(str(options.out))
        print_scores(
            "left out",
            ((name, {"IoU before": one, "IoU after": after[name]}) for name, one in before.items()),
        )
    print(f"Use it with --model {options.out}")


def print_scores(heading: str, rows: Iterable[tuple[str, dict[str, float]]]) -> None:
    """As CSV, with their mean."""
    from stavos.storage.sheets import as_text

    writer, seen = csv.writer(sys.stdout, lineterminator="\n"), list[dict[str, float]]()
    for name, scores in rows:
        if not seen:
            writer.writerow([heading, *scores])
        seen.append(scores)
        writer.writerow([as_text(name), *(f"{value:.6f}" for value in scores.values())])
    if not seen:
        raise InputError("there is no labelled frame to score but the guide")
    writer.writerow(
        ["mean", *(f"{sum(one[key] for one in seen) / len(seen):.6f}" for key in seen[0])]
    )


def evaluate(options: Namespace) -> None:
    """Print J, contour F, J&F, IoU, mIoU and Dice for each sequence, as CSV."""
    from stavos.networks.loading import load_model
    from stavos.training import evaluation

    if options.predictions:
        return print_scores(
            "sequence", evaluation.score_predictions(options.data, options.predictions)
        )
    # ONNX graphs take crops alone.
    name = str(weights_in(model_path(options.model))) if options.whole_frames else options.model
    model = load_model(name, options.device)
    rows = list(
        evaluation.score_model(_annotated(options), model, options.guide, options.whole_frames)
    )
    print_scores("sequence", rows)
    if known := [one for one, _ in rows if one in model.trained_on]:
        print(
            f"This model was trained on {', '.join(known)}: those scores flatter it.",
            file=sys.stderr,
        )
    return None


def export(options: Namespace) -> None:
    """Write a model's ONNX form, which runs without PyTorch."""
    require_extra("torch", "export")
    from stavos.networks.checkpoints import load_stavos
    from stavos.storage.output import write_files
    from stavos.training.export import model_files

    write_files(options.out, model_files(load_stavos(weights_in(options.weights))))
    print(f"Use it with --model {options.out}")
