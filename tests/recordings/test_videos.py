import socket
import struct
from dataclasses import replace

import numpy as np
import pytest

from stavos.errors import InputError
from stavos.imaging.geometry import Window
from stavos.phantom.film import write_video
from stavos.recordings import footage as footage_module
from stavos.recordings import open_recording
from stavos.recordings.footage import Footage

KINDS = [
    ("avi", "mjpeg"),
    ("avi", "libx264"),
    ("mp4", "libx264"),
    ("MOV", "mpeg4"),
    ("mkv", "ffv1"),
]


@pytest.mark.parametrize(("suffix", "codec"), KINDS)
def test_frames_and_times(small, tmp_path, suffix, codec):
    path = tmp_path / f"心臓 one.{suffix}"
    write_video(path, small.frames, small.times_s, codec)
    read = Footage(open_recording(path))
    assert read.times_s() == pytest.approx(small.times_s, abs=1e-3)
    assert not read.truncated
    assert np.abs(read.frame(20).astype(int) - small.frames[20]).mean() < 5
    assert read.times_s(fps=30)[30] == 1


@pytest.mark.parametrize(("suffix", "codec"), KINDS[2:])
def test_variable_frame_rate(small, tmp_path, suffix, codec):
    times = np.cumsum([0] + [0.04] * 20 + [0.1] * 10 + [1.5] + [0.05] * 13)
    write_video(tmp_path / f"v.{suffix}", small.frames, times, codec)
    read = Footage(open_recording(tmp_path / f"v.{suffix}"))
    assert read.times_s() == pytest.approx(times, abs=1e-3)
    assert not read.truncated


@pytest.mark.parametrize(("suffix", "codec"), [KINDS[0], KINDS[4]])
def test_truncated_video_gives_what_can_be_read(small, tmp_path, suffix, codec):
    path = tmp_path / f"v.{suffix}"
    write_video(path, small.frames, small.times_s, codec)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    read = Footage(open_recording(path))
    assert read.truncated
    assert 20 < len(read) < 30
    assert np.abs(read.frame(len(read) - 1).astype(int) - small.frames[len(read) - 1]).mean() < 5


@pytest.mark.parametrize(("period_us", "rate"), [(0, 0), (1, 1_000_000), (1000, 1000), (10**6, 1)])
def test_a_missing_or_absurd_header_rate_asks_for_fps(small_video, tmp_path, period_us, rate):
    content = bytearray(small_video.read_bytes())
    struct.pack_into("<I", content, content.find(b"avih") + 8, period_us)
    struct.pack_into("<II", content, content.find(b"vids") + 20, bool(rate), rate)
    (tmp_path / "v.avi").write_bytes(content)
    read = Footage(open_recording(tmp_path / "v.avi"))
    with pytest.raises(InputError, match="--fps"):
        read.times_s()
    assert read.times_s(15)[15] == 1


def test_a_playlist_cannot_open_another_file_or_a_url(small_video, tmp_path):
    (tmp_path / "secret.avi").write_bytes(small_video.read_bytes())
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/x.ts"
        for text in (
            "ffconcat version 1.0\nfile secret.avi\n",
            f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{url}\n#EXT-X-ENDLIST\n",
        ):
            (tmp_path / "list.avi").write_text(text)
            with pytest.raises(InputError, match="cannot be read"):
                open_recording(tmp_path / "list.avi")
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_too_many_frames_are_refused_from_the_header(small_video, tmp_path):
    content = bytearray(small_video.read_bytes())
    struct.pack_into("<I", content, content.find(b"vids") + 32, 50_000)
    (tmp_path / "v.avi").write_bytes(content)
    with pytest.raises(InputError, match="past the limit of 10000"):
        open_recording(tmp_path / "v.avi")


def test_crops_are_alike_when_the_cache_is_too_small(small_video, monkeypatch):
    placements = np.tile(Window(80, 60, 90).placement(48), (45, 1, 1))
    whole = Footage(open_recording(small_video)).crops(placements, 48).astype(int)
    monkeypatch.setattr(footage_module, "CACHE_BYTES", 2_000_000)  # for frames of half the size
    reduced = Footage(open_recording(small_video))
    coarse = reduced.crops(placements, 48)  # each has its own exposure
    assert 0 < np.abs(coarse * (whole.mean() / coarse.mean()) - whole).mean() < 3
    assert np.array_equal(reduced.crops(placements, 48, detail=1.5), whole)


def test_large_jpeg_frames_are_halved_as_they_are_decoded_and_whole_on_demand(small, tmp_path):
    frames = np.repeat(np.repeat(small.frames[:12], 4, 1), 4, 2)
    write_video(tmp_path / "large.avi", frames, np.r_[:6, 8:14] / 15)
    recording = open_recording(tmp_path / "large.avi")
    halved, whole = Footage(recording), Footage(replace(recording, halves=None))
    assert recording.halves and halved.shape == whole.shape == (512, 640)
    assert halved.times_s() == pytest.approx(whole.times_s())
    assert np.abs(halved.thumbnails.astype(int) - whole.thumbnails).mean() < 2
    placements = np.tile(Window(300, 250, 60).placement(48), (12, 1, 1))
    assert np.array_equal(*(one.crops(placements, 48, detail=0.7) for one in (halved, whole)))
