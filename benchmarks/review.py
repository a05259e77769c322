"""The review page's waits, and what five corrections teach. It needs Chromium and PyTorch."""

import argparse
import json
import shutil
import subprocess
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

import stavos
from benchmarks.measuring import STAVOS, command_cost
from benchmarks.medaka import DATA, OUTLINED, outline, video
from stavos.embedded import examine_frames
from stavos.experiments.plate import ROWS
from stavos.imaging.geometry import iou
from stavos.outlines.writing import polygon_of
from stavos.phantom.film import Phantom, film, write_video
from stavos.review.deciding import Request, decide
from stavos.review.raw import Recordings
from stavos.review.results import Results
from stavos.settings import File
from stavos.storage.output import write_files


@contextmanager
def served(out):
    command = [*STAVOS, "review", out, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        yield process.stdout.readline().strip()
        process.terminate()


def waits(home):
    """384 wells that are copies of one 640 x 480 clip's result."""
    from playwright.sync_api import sync_playwright

    (home / "plate").mkdir()
    shutil.copy(DATA / "medaka/R0016.avi", home / "plate/A01.avi")
    stavos.screen(home / "plate", out := home / "out")
    saved = json.loads((out / "experiment.json").read_text())
    for well in [f"{row}{column:02}" for row in ROWS for column in range(1, 25)][1:]:
        shutil.copytree(out / "A01", out / well)
        (home / f"plate/{well}.avi").hardlink_to(home / "plate/A01.avi")
        place = saved["wells"][0]["place"] | {"name": well, "well": well}
        saved["wells"].append(saved["wells"][0] | {"place": place, "source": f"{well}.avi"})
    write_files(out, [File("experiment.json", json.dumps(saved).encode())])
    with served(out) as link, sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update"]
        page = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=flags
        ).new_page()

        def timed(label, act, shown):
            start_s = time.perf_counter()
            act()
            page.wait_for_function(shown, polling=10)
            print(f"{label:44}{time.perf_counter() - start_s:.2f} s", flush=True)

        ready = "() => heartView.whole && !heartView.whyNot && !waiting"
        timed(
            "the sheet's first hearts",
            lambda: page.goto(link),
            "() => document.querySelectorAll('.still').length > 6",
        )
        timed(
            "opening a heart, with its whole recording", lambda: page.keyboard.press("Enter"), ready
        )
        for _ in range(3):
            timed(
                "the next heart's first pictures",
                lambda: page.keyboard.press("j"),
                "() => heartView.shown === heartView.opening",
            )
            page.wait_for_function(ready)
            page.wait_for_timeout(1500)
            page.keyboard.press("v")
            timed(
                "a correction",
                lambda: page.keyboard.press("Enter"),
                f"{ready} && heartView.card.corrected",
            )


def odd_heart(seed):
    """A drawn fluorescent heart whose atrium a second label makes the brighter chamber.

    No phantom of the training is like it.
    """
    rng = np.random.default_rng([seed, 17])
    base = Phantom(
        seed, rng.uniform(90, 140), rng.uniform(25, 55), length_s=4, fps=20, style="muscle"
    )
    drawn = film(replace(base, width_px=208, height_px=192, radius_px=26, in_colour=False))
    frames = []
    for frame, atrium in zip(drawn.frames, drawn.atrium_masks, strict=True):
        label = (
            cv2.morphologyEx(atrium.view(np.uint8), cv2.MORPH_GRADIENT, np.ones((5, 5))) * atrium
        )
        label = cv2.GaussianBlur(
            cv2.dilate(label, np.ones((5, 5))) * np.float32(atrium), (0, 0), 1.2
        )
        frames.append(np.clip(0.3 * frame + 170 * label + rng.normal(0, 1.5, frame.shape), 0, 255))
    return replace(drawn, frames=np.array(frames, np.uint8))


def scores(others, model):
    found = [examine_frames(one.frames, one.times_s, model=model) for one in others]
    own = [
        np.mean([iou(each.mask(i), one.masks[i]) for i in range(0, 80, 3)])
        for each, one in zip(found, others, strict=True)
    ]
    medaka = []
    for name in OUTLINED:
        (ed, ed_mask), (es, es_mask) = outline(name, "ed"), outline(name, "es")
        free, guided = (
            examine_frames(video(name), guide=one, model=model) for one in (None, (ed, ed_mask))
        )
        medaka.append((iou(free.mask(ed), ed_mask), iou(guided.mask(es), es_mask)))
    free_iou, guided_iou = np.mean(medaka, 0)
    return f"other wells {np.mean(own):.3f}; medaka {free_iou:.3f}, and {guided_iou:.3f} guided"


def teaching(home):
    (home / "plate").mkdir()
    taught, others = (
        [odd_heart(seed) for seed in range(5)],
        [odd_heart(seed) for seed in range(5, 17)],
    )
    for number, drawn in enumerate(taught, 1):
        write_video(home / f"plate/A0{number}.avi", drawn.frames, drawn.times_s)
    stavos.screen(home / "plate", home / "out")
    recordings = Recordings(results := Results(home / "out"))
    for index, drawn in enumerate(taught):
        frame = int(drawn.masks.sum((1, 2)).argmax())
        sent = {"recording": index, "heart": 1, "seen": 0, "frame": frame}
        points = polygon_of(drawn.masks[frame]).tolist()
        decide(results, recordings, Request.of(sent | {"action": "correct", "points": points}))
    print("before:", scores(others, "compact"), flush=True)
    cost = command_cost([*STAVOS, "train", home / "out", "--out", home / "model"])
    print(f"training: {cost.wall_s:.0f} s")
    print("after:", scores(others, str(home / "model")))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("waits", "teaching"))
    with TemporaryDirectory() as home:
        {"waits": waits, "teaching": teaching}[parser.parse_args().part](Path(home))


if __name__ == "__main__":
    main()
