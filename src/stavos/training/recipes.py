"""From a data folder to a model's files: fine-tuning, and the shipped weights' own recipe."""

import sys
from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from stavos.arrays import Floats
from stavos.errors import InputError
from stavos.networks.checkpoints import load_into, load_stavos, read_weights
from stavos.networks.compact import Compact
from stavos.networks.paper import Paper
from stavos.networks.paths import FINDER_FILES, finder_folder, model_path, weights_in
from stavos.networks.stavos import Stavos
from stavos.settings import File
from stavos.training.clips import SHIPPED, Recipe
from stavos.training.export import finder_files, model_files
from stavos.training.finder import new_finder, phantom_beats, train_finder
from stavos.training.labelled import Annotated, Sequence, to_sequence
from stavos.training.loop import Schedule
from stavos.training.manifest import read_manifest
from stavos.training.phantoms import read_profiles
from stavos.training.segmenter import train_segmenter

MODEL_FILES = ("model.safetensors", "encode.onnx", "start.onnx", "step.onnx", *FINDER_FILES)
_NEW: dict[str, type[Stavos]] = {"new-compact": Compact, "new-paper": Paper}
_MUON = partial(Schedule, weight_decay=0.05, muon=True)
#: The first stage dwells on exact truths. The second alone sees every recording.
_SEGMENTER_STAGES = (
    (SHIPPED, _MUON(14000, 3e-3)),
    (replace(SHIPPED, phantom=0.48, warped=0.24), _MUON(300, 4e-4, seed=1)),
)
_FINDER_STAGES = _MUON(11000, 5e-3), _MUON(600, 1.2e-3, seed=1)
#: Of the finder's examples in each stage. With more, the first learns its few hearts by heart.
_REAL_SHARES = 0.08, 0.4
_PHANTOMS = 9000
Stages = tuple[list[Sequence], list[Sequence]]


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
    if model in _NEW:
        torch.manual_seed(seed)
        network = _NEW[model]()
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
    finder, weights = new_finder(), finder_folder(model) / FINDER_FILES[0]
    load_into(finder, read_weights(weights)[0], weights)
    shorter = replace(schedule, steps=-(-schedule.steps // 3))
    phantoms, saved = phantom_beats(2 * shorter.steps), checkpoint.with_stem("finder-checkpoint")
    train_finder(finder, sequences, phantoms, shorter, saved, 0.3, keeps_norms=True)
    return [*finder_files(finder), *model_files(network)]


def rebuild(data: Path, leave_out: Collection[str], checkpoints: Path) -> list[File]:
    stages, profiles = rebuild_data(data, leave_out)
    return [
        *rebuild_finder(stages, profiles, checkpoints),
        *rebuild_segmenter(stages, profiles, checkpoints),
    ]


def rebuild_data(data: Path, leave_out: Collection[str]) -> tuple[Stages, list[Floats]]:
    manifest = read_manifest(data)
    sequences = _sequences((one.read() for one in manifest.recordings), leave_out)
    first = {one.path.stem for one in manifest.recordings if one.first_stage}
    stages = [one for one in sequences if one.name in first], sequences
    return stages, read_profiles(manifest.shapes) if manifest.shapes else []


def rebuild_segmenter(stages: Stages, profiles: list[Floats], checkpoints: Path) -> list[File]:
    network = _starting_network("new-compact", 0)
    for stage, (some, (recipe, schedule)) in enumerate(
        zip(stages, _SEGMENTER_STAGES, strict=True), 1
    ):
        saved = checkpoints / f"segmenter-{stage}.pt"
        train_segmenter(network, some, recipe, schedule, saved, profiles)
    return model_files(network)


def rebuild_finder(stages: Stages, profiles: list[Floats], checkpoints: Path) -> list[File]:
    torch.manual_seed(0)
    network, phantoms = new_finder(), phantom_beats(_PHANTOMS, profiles)
    for stage, (some, schedule) in enumerate(zip(stages, _FINDER_STAGES, strict=True), 1):
        saved = checkpoints / f"finder-{stage}.pt"
        train_finder(network, some, phantoms, schedule, saved, _REAL_SHARES[stage - 1])
    return finder_files(network)
