import numpy as np
import pytest
import tifffile
from PIL import Image

import stavos
from stavos.errors import InputError
from stavos.recordings import open_recording
from stavos.recordings.footage import Footage
from stavos.settings import Selection

SPELLINGS = (
    "WE00037---D012--PO01--LO001--CO{co}--SL{sl:03}--PX32500--PW0080--IN0010--TM280--X113563--Y038077--Z224252--T{t:010}.tif",
    "-D012--PO01--LO001--CO{co}--SL{sl:03}--PX32500--PW0080--IN0020--TM280--X014580--Y011262--Z209501--T{t:010}--WE00037.TIF",
)


def acquire(folder, spelling, step_ms=77, channels=(6,)):
    for channel in channels:
        for index in range(12):
            name = spelling.format(
                co=channel, sl=index + 1, t=15372985 * bool(step_ms) + step_ms * index
            )
            tifffile.imwrite(folder / name, np.full((20, 20), 100 * channel + index, np.uint16))


@pytest.mark.parametrize("pattern", ["{}.png", "Bild ü {}.PNG", "f_{:04}.tif"])
def test_frames_are_read_in_numeric_order_among_litter(small, tmp_path, pattern):
    for index, frame in enumerate(small.frames, 1):
        Image.fromarray(frame).save(tmp_path / pattern.format(index))
    for litter in ("Thumbs.db", ".DS_Store", "._" + pattern.format(1), "notes.txt"):
        (tmp_path / litter).write_bytes(b"\0\5")
    Image.new("L", (40, 40)).save(tmp_path / "overview.jpg")
    summary = stavos.analyze(tmp_path, fps=15).summary
    assert (summary.frame_count, summary.flags) == (45, ())
    assert summary.heart_rate_bpm == pytest.approx(small.rate_bpm, abs=0.5)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_acquifer_names(tmp_path, spelling):
    acquire(tmp_path, spelling, channels=(2, 6))
    with pytest.raises(InputError, match=r"--channel: 0 \(CO2\), 1 \(CO6\)"):
        open_recording(tmp_path)
    footage = Footage(open_recording(tmp_path, Selection(channel=1)))
    assert footage.thumbnails[:, 0, 0].tolist() == list(range(600, 612))
    assert footage.times_s() == pytest.approx(0.077 * np.arange(12))
    assert (footage.recording.um_per_px, footage.recording.temperature_c) == (3.25, 28)


def test_stamps_all_zero_ask_for_fps(tmp_path):
    acquire(tmp_path, SPELLINGS[0], step_ms=0)
    with pytest.raises(InputError, match="--fps"):
        stavos.analyze(tmp_path)


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ([f"{kind}{i}.png" for kind in ("bf", "gfp") for i in range(5)], "more than one series"),
        ([f"t{i}_c{c}.png" for c in range(2) for i in range(5)], "2 series"),
        (
            [SPELLINGS[0].format(co=6, sl=1, t=1).replace("D012", w) for w in ("A001", "A002")],
            "stavos screen",
        ),
    ],
)
def test_mixed_series_are_named(tmp_path, names, cause):
    for name in names:
        Image.new("L", (20, 20)).save(tmp_path / name)
    with pytest.raises(InputError, match=cause):
        open_recording(tmp_path)


def test_missing_numbers_are_a_gap_not_a_faster_heart(small, tmp_path):
    for index in (*range(18), *range(22, 45)):
        Image.fromarray(small.frames[index]).save(tmp_path / f"f{index}.png")
    summary = stavos.analyze(tmp_path, fps=15).summary
    assert summary.heart_rate_bpm == pytest.approx(small.rate_bpm, rel=0.015)
    assert summary.flags == ("frame_gap",)


def test_a_damaged_frame_is_named_and_a_cut_last_one_truncates(tmp_path):
    acquire(tmp_path, SPELLINGS[0])
    paths = sorted(tmp_path.iterdir())
    paths[-1].write_bytes(b"II*")
    assert Footage(open_recording(tmp_path)).truncated
    paths[4].write_bytes(b"II*")
    with pytest.raises(InputError, match=r"SL005.*cannot be read"):
        Footage(open_recording(tmp_path))
