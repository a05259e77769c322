import csv
import shutil
import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import stavos
from stavos.phantom.film import Phantom, film, write_video

BASE = Phantom(seed=11, length_s=4, width_px=192, height_px=160, radius_px=26)
MAP = "well,compound\nA01,DMSO\nA02,DMSO\nA03,DMSO\nB01,<b>drug\nB02,<b>drug\nB03,<b>drug\n"


@pytest.fixture(scope="session")
def screened(tmp_path_factory):
    """B01 pauses, B02 has two hearts, and B03 a beating heart beside a dead one."""
    home, films = tmp_path_factory.mktemp("screened"), {}
    (home / "plate").mkdir()
    for well, rate in (
        ("A01", 120),
        ("A02", 123),
        ("A03", 126),
        ("B01", 110),
        ("B02", 90),
        ("B03", 100),
    ):
        changes = {"condition": "pause", "length_s": 7} if well == "B01" else {}
        films[well] = film(replace(BASE, rate_bpm=rate, **changes))
        frames = films[well].frames
        if other := {"B02": "healthy", "B03": "dead"}.get(well):
            frames = np.concatenate(
                [frames, film(replace(BASE, seed=3, rate_bpm=140, condition=other)).frames], 2
            )
        write_video(home / f"plate/{well}.avi", frames, films[well].times_s)
    (home / "map.csv").write_text(MAP)
    stavos.screen(home / "plate", home / "out", plate_map=home / "map.csv")
    return home, films


@pytest.fixture
def home(screened, tmp_path):
    """A copy, which is also a folder that was moved."""
    return shutil.copytree(screened[0], tmp_path / "home")


@pytest.fixture
def films(screened):
    return screened[1]


class Review:
    def __init__(self, out, *options):
        command = [sys.executable, "-m", "stavos", "review", out, "--no-browser", *options]
        self.out, self.process = out, subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        self.link = self.process.stdout.readline().strip()

    def end(self):
        self.process.send_signal(signal.SIGINT)
        assert self.process.wait(120) == 0

    def rows(self, name):
        return list(csv.DictReader((self.out / name).read_text("utf-8").splitlines()))


@pytest.fixture
def start():
    started = []
    yield lambda *arguments: started.append(Review(*arguments)) or started[-1]
    for one in started:
        one.process.kill()
        one.process.communicate()
