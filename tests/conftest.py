import pytest
from hypothesis import settings

from stavos.phantom.film import Phantom, film, write_video
from tests import processes, real
from tests.browser import chromium

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

SMALL = Phantom(seed=11, length_s=3, width_px=160, height_px=128, radius_px=24, variability=0)


@pytest.fixture(scope="session")
def data():
    if not (real.DATA / "medaka").is_dir():
        pytest.skip("the real recordings are absent; set STAVOS_DATA to their folder")
    return real.DATA


@pytest.fixture(scope="session")
def small():
    return film(SMALL)


@pytest.fixture(scope="session")
def small_video(small, tmp_path_factory):
    path = tmp_path_factory.mktemp("video") / "heart.avi"
    write_video(path, small.frames, small.times_s)
    return path


@pytest.fixture
def run(capsys):
    """The command line in this process: its exit status, output and error output."""
    from stavos.cli import main

    def call(*arguments):
        status = main([str(one) for one in arguments])
        return status, *capsys.readouterr()

    return call


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def servers(tmp_path):
    with processes.Servers(tmp_path) as started:
        yield started


@pytest.fixture(scope="session")
def postgres():
    pytest.importorskip("psycopg")
    with processes.Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'jobs.sqlite'}"
    return request.getfixturevalue("postgres").new_database()
