"""From a data folder to a model's files: fine-tuning, and the shipped weights' own recipe."""

import sys
from collections.abc import Collection, Iterable
from functools import partial
from pathlib import Path

import numpy as np
import torch

from stavos.arrays import Array
from stavos.errors import InputError
from stavos.heart.chambers.mean_beat import FINDER_CHANNELS, FINDER_PX
from stavos.imaging.geometry import cut
from stavos.networks.checkpoints import NETWORKS, load_stavos
from stavos.networks.paths import model_path, weights_in
from stavos.networks.stavos import Stavos
from stavos.outlines.reading import read_outline
from stavos.settings import File
from stavos.training.clips import SHIPPED, Recipe
from stavos.training.export import model_files, to_onnx
from stavos.training.finder import new_finder, train_finder
from stavos.training.labelled import WINDOW_PX, Annotated, Sequence, find_annotated, to_sequence
from stavos.training.loop import Schedule
from stavos.training.segmenter import train_segmenter

MODEL_FILES = ("model.safetensors", "encode.onnx", "start.onnx", "step.onnx", "finder.onnx")
#: Model-labelled: the ventricle in two videos that have no other outline, and each atrium.
OUR_OUTLINES = Path(__file__).parent / "outlines"
#: The first stage of a rebuild sees these alone. They have no reference outline and are never
#: scored, so all folds of a cross-validation can share that stage.
_UNSCORED = ("N0084", "N0094")
_MUON = partial(Schedule, weight_decay=0.05, muon=True)
_SEGMENTER_STAGES = _MUON(6000, 3e-3), _MUON(1200, 1.2e-3, seed=1)
_FINDER_STAGES = _MUON(3500, 5e-3), _MUON(700, 2e-3, seed=1)
#: Of the finder's examples in each stage. With more, the first learns its two hearts by heart.
_REAL_SHARES = 0.2, 0.6


def _sequences(data: Iterable[Annotated], leave_out: Collection[str]) -> list[Sequence]:
    sequences, unmet = [], set(leave_out)
    for one in data:
        unmet.discard(one.name)
        if one.name not in leave_out:
            sequences.append(to_sequence(one))
            print(
                f"{one.name}: {len(sequences[-1].labelled)} of {len(one.footage)} frames labelled",
                file=sys.stderr,
            )
    if unmet or not sequences:
        raise InputError("--leave-out must name some of the sequences in DATA, and not all")
    return sequences


def _starting_network(model: str, seed: int) -> Stavos:
    if model.startswith("new-") and model[4:] in NETWORKS:
        torch.manual_seed(seed)
        network = NETWORKS[model[4:]]()
        network.encoder.load_pretrained()
        return network
    return load_stavos(weights_in(model_path(model)))


def fine_tune(
    data: Iterable[Annotated],
    leave_out: Collection[str],
    model: str,
    schedule: Schedule,
    checkpoint: Path,
) -> list[File]:
    network = _starting_network(model, schedule.seed)
    sequences = _sequences(data, leave_out)
    train_segmenter(network, sequences, Recipe(), schedule, checkpoint)
    return model_files(network)


def rebuild(data: Path, leave_out: Collection[str], checkpoints: Path) -> list[File]:
    """`data` holds the seven medaka videos and their outlines."""
    sequences = _sequences(find_annotated(data, [OUR_OUTLINES]), leave_out)
    return [_rebuild_finder(sequences, checkpoints), *_rebuild_segmenter(sequences, checkpoints)]


def _staged(sequences: list[Sequence]) -> tuple[list[Sequence], ...]:
    return [one for one in sequences if one.name in _UNSCORED], sequences


def _rebuild_segmenter(sequences: list[Sequence], checkpoints: Path) -> list[File]:
    network = _starting_network("new-compact", 0)
    for stage, (some, schedule) in enumerate(
        zip(_staged(sequences), _SEGMENTER_STAGES, strict=True), 1
    ):
        train_segmenter(network, some, SHIPPED, schedule, checkpoints / f"segmenter-{stage}.pt")
    return model_files(network)


def _rebuild_finder(sequences: list[Sequence], checkpoints: Path) -> File:
    def atrium(one: Sequence) -> Array:
        file = File.read(OUR_OUTLINES / f"{one.name}_atrium.json")
        mask = read_outline(file.name, file.content, (480, 640), "atrium").mask
        return cut(255 * mask.astype(np.uint8), one.placement, WINDOW_PX)

    torch.manual_seed(0)
    network = new_finder()
    for stage, (some, schedule) in enumerate(
        zip(_staged(sequences), _FINDER_STAGES, strict=True), 1
    ):
        hearts = [(one, atrium(one)) for one in some]
        train_finder(
            network, hearts, schedule, checkpoints / f"finder-{stage}.pt", _REAL_SHARES[stage - 1]
        )
    example = torch.zeros(2, FINDER_CHANNELS, FINDER_PX, FINDER_PX)
    return File("finder.onnx", to_onnx(network, (example,)))
