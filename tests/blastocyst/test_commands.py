import csv
import shutil
from dataclasses import astuple

import numpy as np
import pytest
from PIL import Image

from stavos.blastocyst.dataset import patient_of, read_examples, split
from stavos.blastocyst.morphology import measure_blastocyst
from stavos.blastocyst.phantom import draw_blastocyst, write_blastocysts
from stavos.client import Client
from tests.training.test_training import table


@pytest.mark.parametrize("seed", range(5))
def test_measurements_match_the_generators(seed):
    _, labels, truth = draw_blastocyst(np.random.default_rng(seed))
    assert astuple(measure_blastocyst(labels, None))[1:] == pytest.approx(
        astuple(truth)[1:], rel=0.04
    )
    scaled = measure_blastocyst(labels, 0.5)
    assert (scaled.unit, scaled.area) == ("um", pytest.approx(truth.area / 4, rel=0.01))
    assert measure_blastocyst(0 * labels, None).diameter is None


def test_a_patient_stays_on_one_side(tmp_path):
    assert (
        len(
            {
                patient_of(f"Blast_PCRM_R12-0137{end}.BMP")
                for end in ("", "a", "B", " left", "_right", "a left")
            }
        )
        == 1
    )
    assert patient_of("1201754 D5.BMP") != patient_of("1201755 D5.BMP")
    write_blastocysts(tmp_path, 10, seed=0)
    for path in list(tmp_path.glob("*/*")):
        shutil.copy(path, path.with_name(path.name[:9] + "b" + path.name[9:]))
    sides = [
        {patient_of(one.file.name) for one in side} for side in split(read_examples(tmp_path), 3)
    ]
    assert (len(sides[0]), len(sides[1]), sides[0] & sides[1]) == (8, 2, set())


def test_faults_are_named_before_training(run, tmp_path):
    pytest.importorskip("torch")
    write_blastocysts(tmp_path, 2, seed=0)
    mask = tmp_path / "GT_TE" / "Drawn 0-1 TE_Mask.bmp"
    Image.new("L", (30, 20)).save(mask)
    assert (
        "Drawn 0-1 TE_Mask.bmp: is 30 x 20"
        in run("blastocyst", "train", tmp_path, "--out", tmp_path / "o")[2]
    )
    mask.unlink()
    assert (
        "Drawn 0-1 TE_Mask.bmp: is missing"
        in run("blastocyst", "train", tmp_path, "--out", tmp_path / "o")[2]
    )
    status, _, errors = run("blastocyst", "segment", tmp_path / "Images", "--out", tmp_path / "o")
    assert (status, "stavos blastocyst train" in errors, (tmp_path / "o").exists()) == (
        2,
        True,
        False,
    )


def test_trained_on_thirty_it_labels_unseen_ones(run, servers, tmp_path):
    pytest.importorskip("torch")
    write_blastocysts(tmp_path / "data", 30, seed=1)
    truths, weights = (
        write_blastocysts(tmp_path / "unseen", 8, seed=2),
        tmp_path / "model" / "model.safetensors",
    )
    assert (
        run(
            "blastocyst",
            "train",
            tmp_path / "data",
            "--out",
            weights.parent,
            "--epochs",
            40,
            "--size",
            128,
        )[0]
        == 0
    )
    scores = table(run("blastocyst", "evaluate", tmp_path / "unseen", "--weights", weights)[1])
    assert scores["mean"]["jaccard"] >= 0.85
    assert (
        "the 6 of 30" in run("blastocyst", "evaluate", tmp_path / "data", "--weights", weights)[2]
    )

    assert (
        run(
            "blastocyst",
            "segment",
            tmp_path / "unseen" / "Images",
            "--weights",
            weights,
            "--out",
            tmp_path / "out",
        )[0]
        == 0
    )
    with (tmp_path / "out" / "measurements.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 8
    shares = {"diameter": 0.02, "icm_area": 0.05}
    shares |= {"zona_thickness": 0.1, "trophectoderm_thickness": 0.1}
    for field, share in shares.items():  # the layers are five or six pixels thick at 128 px
        errors = [float(row[field]) / getattr(truths[row["image"]], field) - 1 for row in rows]
        assert np.abs(errors).mean() < share

    with Client(servers.serve("all", "--blastocyst-weights", weights).ready().address) as client:
        job = client.analyze(tmp_path / "unseen" / "Images" / "Drawn 2-0.BMP", blastocyst=True)
        assert (
            client.read(job, "Drawn 2-0_labels.png")
            == (tmp_path / "out" / "Drawn 2-0_labels.png").read_bytes()
        )
    assert job.morphology.diameter == pytest.approx(float(rows[0]["diameter"]))
    sizes = [Image.open(path).size for path in tmp_path.rglob("Drawn 2-0[._]*")]
    assert len(sizes) >= 3 and len(set(sizes)) == 1
