import numpy as np
import tifffile

from stavos.recordings import open_recording
from stavos.recordings.footage import Footage


def test_a_last_frame_that_was_cut_off_is_left_out_quietly(tmp_path, capfd):
    for number in range(3):
        frame = np.random.default_rng(number).integers(4000, size=(300, 300), dtype="u2")
        tifffile.imwrite(path := tmp_path / f"{number}.tif", frame, compression="lzw")
    path.write_bytes(path.read_bytes()[:-5000])
    footage = Footage(open_recording(tmp_path))
    assert (len(footage), footage.truncated, capfd.readouterr().err) == (2, True, "")
