import csv
import shutil
from argparse import Namespace
from io import StringIO

import numpy as np
import pytest
from PIL import Image

from stavos.cli.training import _annotated
from stavos.imaging.geometry import iou
from stavos.outlines.writing import labelme_document, polygon_of
from stavos.phantom.film import write_video
from stavos.training.labelled import find_annotated, to_sequence


def table(text):
    return {
        row.pop(next(iter(row))): {key: float(value) for key, value in row.items()}
        for row in csv.DictReader(StringIO(text))
    }


@pytest.fixture
def outlined(small, small_video, tmp_path):
    """A video with its fullest and its emptiest frame outlined."""
    folder, areas = tmp_path / "data", small.masks[8:16].sum((1, 2))
    folder.mkdir()
    shutil.copy(small_video, folder)
    for frame in (8 + areas.argmax(), 8 + areas.argmin()):
        document = labelme_document({"ventricle": polygon_of(small.masks[frame])}, (128, 160))
        (folder / f"heart_{frame}.json").write_bytes(document)
    return folder


@pytest.fixture
def davis(small, tmp_path):
    for kind, images, suffix in (
        ("JPEGImages", small.frames, "jpg"),
        ("Annotations", small.masks, "png"),
    ):
        (folder := tmp_path / "davis" / kind / "480p" / "heart").mkdir(parents=True)
        for index, image in enumerate(images[:16]):
            Image.fromarray(image).save(folder / f"{index:05}.{suffix}")
    return tmp_path / "davis"


@pytest.mark.parametrize("prediction", ["first_mask", "previous_mask"])
def test_scores_match_the_davis_tool(run, data, tmp_path, prediction):
    for folder in (data / "davis" / "Annotations" / "480p").iterdir():
        masks = sorted(folder.iterdir())
        (tmp_path / folder.name).mkdir()
        for index, path in enumerate(masks[1:]):
            shutil.copyfile(
                masks[index * (prediction == "previous_mask")], tmp_path / folder.name / path.name
            )
    ours = table(run("evaluate", data / "davis", "--predictions", tmp_path)[1])
    with (data / "davis" / "expected_scores.csv").open() as file:
        expected = [row for row in csv.DictReader(file) if row["prediction"] == prediction]
    assert len(expected) == 3
    for row in expected:
        assert [ours[row["sequence"]][key] for key in "JF"] == pytest.approx(
            [float(row[key]) for key in "JF"], abs=1e-4
        )


def test_two_outlines_spread_over_the_video(small, outlined):
    from stavos.imaging.geometry import paste

    sequence = to_sequence(next(iter(find_annotated(outlined))))
    spread = [
        paste(sequence.masks[frame], sequence.placement, (128, 160)) > 0
        for frame in sequence.labelled
    ]
    assert len(spread) > 35
    assert iou(np.stack(spread), small.masks[sequence.labelled]) > 0.9


def test_bright_blood_is_trained_on_and_scored_as_an_analysis_sees_it(small, outlined):
    def crops():
        (one,) = _annotated(Namespace(data=outlined, model="compact"))
        return one.crops(one.placements(one.fullest, 2, 32), 32).ravel()

    dark = crops()
    write_video(outlined / "heart.avi", 255 - small.frames, small.times_s)
    assert np.corrcoef(dark, crops())[0, 1] > 0.95


def test_train_export_and_evaluate(run, davis, tmp_path):
    pytest.importorskip("torch")
    assert run("train", davis, "--out", tmp_path / "model", "--steps", 2)[0] == 0
    status, printed, errors = run("evaluate", davis, "--model", tmp_path / "model")
    assert (status, "trained on heart" in errors) == (0, True)
    assert set(table(printed)["heart"]) == {"J", "F", "J&F", "IoU", "mIoU", "Dice"}
    assert table(printed)["heart"]["J"] > 0.9
    assert "flatter" not in run("evaluate", davis, "--guide", "first")[2]
    assert run("train", davis, "--out", tmp_path / "model", "--steps", 3)[0] == 2

    assert (
        run("export", tmp_path / "model" / "model.safetensors", "--out", tmp_path / "again")[0] == 0
    )
    assert run("evaluate", davis, "--model", tmp_path / "again")[1] == printed
    assert b"networks/" not in (tmp_path / "again" / "step.onnx").read_bytes()


@pytest.mark.parametrize("muon", [False, True])
def test_a_resumed_run_ends_as_an_unbroken_one(outlined, tmp_path, monkeypatch, muon):
    torch = pytest.importorskip("torch")
    from stavos.networks.checkpoints import load_stavos
    from stavos.networks.paths import WEIGHTS
    from stavos.training import loop, segmenter
    from stavos.training.clips import Recipe

    sequences, loss = [to_sequence(one) for one in find_annotated(outlined)], segmenter.clips_loss

    def trained(name):
        network = load_stavos(WEIGHTS / "model.safetensors")
        segmenter.train_segmenter(
            network, sequences, Recipe(batch=1), loop.Schedule(4, 1e-3, muon=muon), tmp_path / name
        )
        return network.state_dict()

    def breaking(*arguments):
        if (tmp_path / "broken").exists():
            raise KeyboardInterrupt
        return loss(*arguments)

    unbroken = trained("unbroken")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "_REPORT_EVERY_S", 0)
        patch.setattr(segmenter, "clips_loss", breaking)
        trained("broken")
    start = load_stavos(WEIGHTS / "model.safetensors").state_dict()
    for key, value in trained("broken").items():
        assert torch.equal(value, unbroken[key])
        assert torch.equal(value, start[key]) == key.startswith("encoder.") or "matcher" in key
