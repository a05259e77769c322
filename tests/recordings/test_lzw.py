import numpy as np
import pytest
import tifffile

from stavos.recordings import open_recording
from stavos.recordings.footage import Footage


@pytest.mark.parametrize("byteorder", "<>")
@pytest.mark.parametrize("predictor", [False, True])
@pytest.mark.parametrize("dtype", ["u1", "u2", "i2"])
def test_large_pages_give_their_very_pixels(tmp_path, dtype, predictor, byteorder):
    frames = np.random.default_rng(0).integers(-4000, 4000, (5, 270, 301)).astype(dtype)
    options = {"predictor": predictor, "byteorder": byteorder, "photometric": "miniswhite"}
    tifffile.imwrite(
        path := tmp_path / "a.tif", frames, compression="lzw", rowsperstrip=7, **options
    )
    read = [one.pixels for one in open_recording(path).frames()]
    assert read[0].dtype == frames.dtype and np.array_equal(read, frames)


def test_a_last_frame_that_was_cut_off_is_left_out_quietly(tmp_path, capfd):
    for number in range(3):
        frame = np.random.default_rng(number).integers(4000, size=(300, 300), dtype="u2")
        tifffile.imwrite(path := tmp_path / f"{number}.tif", frame, compression="lzw")
    path.write_bytes(path.read_bytes()[:-5000])
    footage = Footage(open_recording(tmp_path))
    assert (len(footage), footage.truncated, capfd.readouterr().err) == (2, True, "")
