"""A drawn 96-well plate, through the command and into a real browser."""

import csv
import os
import random
import shutil
import subprocess
import sys
import time

import psutil
import pytest
from PIL import Image

from stavos.phantom.film import film
from stavos.phantom.plate import EC50, write_plate
from tests.browser import chromium, watched_page
from tests.processes import eventually

CONDITIONS = {"D01": "dead", "D07": "dead", "H12": "empty", "E03": "pause"}
TABLES = ("wells.csv", "groups.csv", "dose_response.csv")


def rows(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def command(folder, out):
    return [
        sys.executable,
        "-m",
        "stavos",
        "screen",
        folder,
        "--plate-map",
        folder / "layout.csv",
        "--out",
        out,
    ]


@pytest.fixture(scope="module")
def plate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("screen") / "plate"
    phantoms = write_plate(folder, 8, 12, seed=5, conditions=CONDITIONS)
    (folder / "B02.avi").write_bytes(b"broken")
    layout = (
        (folder / "layout.csv")
        .read_text()
        .replace("slowamide", "=cmd|<b>")
        .replace("DMSO", "</script><b>")
    )
    (folder / "layout.csv").write_text(layout)
    subprocess.run(command(folder, folder.parent / "out"), check=True)
    return folder, folder.parent / "out", phantoms


def test_every_verdict_and_the_ec50(plate):
    _, out, phantoms = plate
    wells = {row["well"]: row for row in rows(out / "wells.csv")}
    expected = {"D01": "no_beat", "D07": "no_beat", "H12": "empty", "B02": "failed"}
    assert {well: row["status"] for well, row in wells.items()} == {
        well: expected.get(well, "beating") for well in phantoms
    }
    assert "B02.avi: cannot be read" in wells["B02"]["reason"]
    assert [well for well, row in wells.items() if "pause" in row["flags"]] == ["E03"]
    for well in wells.keys() - expected.keys() - {"E03"}:
        assert float(wells[well]["heart_rate_bpm"]) == pytest.approx(
            phantoms[well].rate_bpm, rel=0.025
        )
    fit = next(row for row in rows(out / "dose_response.csv") if row["metric"] == "heart_rate_bpm")
    assert float(fit["ec50"]) == pytest.approx(EC50, rel=0.15)
    assert fit["compound"] == wells["A02"]["compound"] == "'=cmd|<b>"


def test_the_report_in_a_browser(plate):
    from playwright.sync_api import expect

    with chromium() as browser, watched_page(browser, "file:") as page:
        page.goto((plate[1] / "report.html").as_uri())
        expect(page.locator("#plate button")).to_have_count(96)
        expect(page.locator("[data-name=D01]")).to_have_text("✕")
        before = page.locator("[data-name=A01]").inner_text()
        page.select_option("#metric", "ef_percent")
        expect(page.locator("[data-name=A01]")).not_to_have_text(before)

        page.click("[data-name=E03]")
        well = page.frame_locator("#well")
        expect(well.locator(".tag")).to_have_text(["beating", "pause"])
        expect(well.locator("svg polyline").first).to_be_visible()
        assert (
            well.locator("img").first.evaluate(
                "image => image.decode().then(() => image.naturalWidth)"
            )
            > 100
        )
        expect(page.locator("#chosen")).to_contain_text("=cmd|<b>")
        page.click("[data-name=B02]")
        expect(page.locator("#chosen")).to_contain_text("cannot be read")

        for reverse in (False, True):
            page.click("#hits th:has-text('Dose')")
            doses = [
                float(text)
                for text in page.locator("#hits tr.hit td:nth-child(2)").all_inner_texts()
            ]
            assert len(set(doses)) > 3 and doses == sorted(doses, reverse=reverse)
        assert page.locator("#hits b, #chosen b").count() == 0
        expect(page.locator(".curve").first).to_contain_text("EC50")


def test_a_killed_run_resumes_and_only_changed_wells_are_redone(plate, run, tmp_path):
    folder, out, rng = tmp_path / "plate", tmp_path / "out", random.Random(0)
    shutil.copytree(plate[0], folder, ignore=shutil.ignore_patterns("[C-H]*"))
    subprocess.run(command(folder, tmp_path / "unbroken"), check=True)
    for goal in (2, 7, 13):
        process = subprocess.Popen(command(folder, out))
        eventually(lambda goal=goal: len(list(out.glob("*/summary.json"))) >= goal)
        time.sleep(0.2 * rng.random())
        workers = psutil.Process(process.pid).children()
        process.kill()
        process.wait()
        eventually(
            lambda workers=workers: (
                not any(one.is_running() and one.status() != "zombie" for one in workers)
            )
        )
    assert not (out / "wells.csv").exists()
    subprocess.run(command(folder, out), check=True)
    for name in TABLES:
        assert (out / name).read_bytes() == (tmp_path / "unbroken" / name).read_bytes()
    assert not list(out.rglob(".stavos-partial"))

    (folder / "B02.avi").unlink()
    os.utime(folder / "A03.avi")
    (out / "A05" / "masks.tif").unlink()
    Image.fromarray(film(plate[2]["A04"]).masks[3]).save(folder / "A04_3_mask.png")
    assert "3 recordings to analyse" in run(*command(folder, out)[3:])[2]
    assert {
        row["well"]: (row["guide"], row["guide_frame"])
        for row in rows(out / "wells.csv")
        if row["guide"]
    } == {"A04": ("A04_3_mask.png", "3")}
    assert "23 recordings to analyse" in run(*command(folder, out)[3:], "--fps", 20)[2]


def test_a_bad_map_is_refused_before_any_video_is_read(plate, run, tmp_path):
    (tmp_path / "map.csv").write_text("well\nA1\nA01\n")
    status, _, errors = run(
        "screen", plate[0], "--plate-map", tmp_path / "map.csv", "--out", tmp_path / "out"
    )
    assert (status, "row 3" in errors, (tmp_path / "out").exists()) == (2, True, False)


def test_a_video_that_kills_its_process_fails_alone(plate, tmp_path):
    folder = tmp_path / "plate"
    shutil.copytree(plate[0], folder, ignore=shutil.ignore_patterns("[B-H]*", "A1*", "A0[5-9]*"))
    (tmp_path / "sitecustomize.py").write_text(
        "import os, sys\nsys.addaudithook(lambda event, args: event == 'open'"
        " and str(args[0]).endswith('A02.avi') and os.abort())\n"
    )
    subprocess.run(
        command(folder, tmp_path / "out"),
        check=True,
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        cwd=tmp_path,
    )
    assert [row["status"] for row in rows(tmp_path / "out" / "wells.csv")] == [
        "beating",
        "failed",
        "beating",
        "beating",
    ]
