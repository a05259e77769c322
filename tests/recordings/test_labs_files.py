"""Every axis of a file is time, space or colour, or the user is asked."""

import json
import shutil
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

import stavos
from stavos.errors import InputError
from stavos.phantom.film import write_video
from stavos.recordings import open_recording
from stavos.recordings.footage import Footage
from stavos.settings import Selection
from tests.real import CASES

FILES = CASES / "files"


def read(path, **selection):
    return Footage(open_recording(path, Selection(**selection)))


@pytest.mark.parametrize(
    ("name", "options", "frames", "rate", "um_per_px"),
    [
        ("imagej_default_rate.avi", {"fps": 30}, 120, 120, None),
        ("imagej_seconds.tif", {}, 120, 120, ...),
        ("android_slow_motion.mp4", {}, 360, 120, None),
        ("channels_NDTiffStack.tif", {"channel": 0}, 120, 120, 2),
        ("mm_two_channels/run_MMStack_A1-Site_0.ome.tif", {"channel": 0}, 120, 120, 2),
        ("mm_two_channels/run_MMStack_A2-Site_0.ome.tif", {"channel": 0}, 120, 90, 2),
        ("mm_two_channels", {"channel": 0, "position": 1}, 120, 90, 2),
        ("mm_split", {}, 240, 120, 2),
        ("mm_split/run_MMStack_A1-Site_0_1.ome.tif", {}, 240, 120, 2),
    ],
)
def test_files_that_are_read(data, name, options, frames, rate, um_per_px):
    summary = stavos.analyze(FILES / name, rhythm_only=True, **options).summary
    assert (summary.frame_count, summary.flags) == (frames, ())
    assert summary.heart_rate_bpm == pytest.approx(rate, rel=0.02)
    assert um_per_px in (..., summary.um_per_px)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("imagej_default_rate.avi", "--fps"),
        ("imagej_saved_at_12.5.avi", "--fps"),
        ("channels_NDTiffStack.tif", r"--channel: 0 \(BF\), 1 \(GFP\)"),
        ("mm_two_channels/run_MMStack_A2-Site_0.ome.tif", "--channel: 0, 1"),
        ("three_tiles.lif", r"--position: .*2 \(s tile 3\)"),
        ("xzt.lif", "X-Z scan, which is no picture of a heart"),
    ],
)
def test_files_that_need_an_answer(data, name, cause):
    with pytest.raises(InputError, match=cause):
        stavos.analyze(FILES / name)


def test_each_tile_is_its_own_recording(data):
    tiles = [read(FILES / "three_tiles.lif", position=tile) for tile in range(3)]
    assert [len(one) for one in tiles] == [6] * 3


@pytest.mark.parametrize("way", ["missing", "a link to another folder"])
def test_a_split_file_is_joined_from_its_own_folder_alone(data, tmp_path, way):
    first, second = sorted((FILES / "mm_split").iterdir())
    shutil.copy(first, tmp_path)
    if way != "missing":
        (tmp_path / second.name).symlink_to(second)
    footage = read(tmp_path / first.name)
    assert (len(footage), footage.truncated) == (130, True)


@pytest.mark.parametrize("times_in", ["metadata.txt", "each picture"])
@pytest.mark.parametrize(
    "pattern", ["img_channel{c:03}_position000_time{t:09}_z000.tif", "img_{t:09}_{n}_000.tif"]
)
def test_a_micro_manager_sequence_with_a_file_missing(tmp_path, pattern, times_in):
    notes = {"Summary": {}}
    for t, c in set(np.ndindex(12, 2)) - {(5, 1)}:
        name = pattern.format(t=t, c=c, n=["BF", "GFP"][c])
        stated = {"ElapsedTime-ms": 50 * t + c, "FileName": f"Default/{name}", "PixelSizeUm": 2}
        notes[f"FrameKey-{t}-{c}-0"] = stated
        info = {"Info": json.dumps(stated)} if times_in == "each picture" else {}
        pixels = np.full((20, 20), 100 * c + t, np.uint8)
        tifffile.imwrite(tmp_path / name, pixels, imagej=True, metadata=info)
    if times_in == "metadata.txt":
        (tmp_path / "metadata.txt").write_text(json.dumps(notes))
    with pytest.raises(InputError, match="--channel"):
        read(tmp_path)
    footage, kept = read(tmp_path, channel=1), np.delete(np.arange(12), 5)
    assert footage.thumbnails[:, 0, 0].tolist() == (100 + kept).tolist()
    assert footage.times_s() == pytest.approx(0.05 * kept)
    assert footage.recording.um_per_px == 2


def test_numbered_series_are_not_joined_when_a_file_is_missing(tmp_path):
    for side, t in set(np.ndindex(2, 12)) - {(1, 5)}:
        Image.new("L", (20, 20)).save(tmp_path / f"cam{side}_{t}.png")
    with pytest.raises(InputError, match="2 series"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("suffix", "codec"), [(".wmv", "wmv2"), (".mpg", "mpeg1video"), (".mpg", "mpeg2video")]
)
def test_wmv_and_mpeg(small, tmp_path, suffix, codec):
    times_s = np.arange(len(small.frames)) / 25
    with av.open(path := tmp_path / f"heart{suffix}", "w") as container:
        stream = container.add_stream(codec, 25)
        stream.codec_context.height, stream.codec_context.width = small.frames.shape[1:3]
        for pixels in small.frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode())
    footage = read(path)
    assert footage.times_s() == pytest.approx(times_s, abs=1e-3)
    assert not footage.truncated


def test_a_gifs_speed_is_playback(small, tmp_path):
    first, *rest = map(Image.fromarray, small.frames)
    first.save(path := tmp_path / "heart.gif", save_all=True, append_images=rest, duration=100)
    with pytest.raises(InputError, match="--fps"):
        stavos.analyze(path)
    assert stavos.analyze(path, fps=15).summary.heart_rate_bpm == pytest.approx(
        small.rate_bpm, rel=0.01
    )


@pytest.mark.parametrize("share", [1, 0.6])
def test_a_cut_mkv_with_sound(small, tmp_path, share):
    with av.open(path := tmp_path / "heart.mkv", "w") as container:
        video, sound = container.add_stream("mpeg4", 15), container.add_stream("pcm_s16le", 1500)
        video.height, video.width = small.frames.shape[1:3]
        for index in range(len(small.frames) + 15):  # the sound outlasts the picture
            if index < len(small.frames):
                container.mux(
                    video.encode(av.VideoFrame.from_ndarray(small.frames[index], "rgb24"))
                )
            quiet = av.AudioFrame.from_ndarray(np.zeros((1, 200), np.int16), "s16", "stereo")
            quiet.sample_rate, quiet.pts, quiet.time_base = 1500, 100 * index, Fraction(1, 1500)
            container.mux(sound.encode(quiet))
        container.mux(video.encode())
    path.write_bytes(path.read_bytes()[: round(share * path.stat().st_size)])
    assert read(path).truncated == (share < 1)


def test_a_frame_past_the_limit_is_named_with_its_size(tmp_path):
    write_video(tmp_path / "wide.avi", np.zeros((2, 5122, 5122), np.uint8), np.arange(2) / 10)
    with pytest.raises(InputError, match="5122 x 5122 are past the limit"):
        read(tmp_path / "wide.avi")


def test_pixels_that_are_not_square(small, tmp_path):
    volumes = []
    for height in (128, 160):
        frames = np.stack([cv2.resize(one, (160, height)) for one in small.frames])
        sizes = {"PhysicalSizeX": 2, "PhysicalSizeY": 2 * 128 / height, "TimeIncrement": 1 / 15}
        tifffile.imwrite(
            path := tmp_path / "heart.ome.tif", frames, metadata={"axes": "TYXS", **sizes}
        )
        mask = cv2.resize(small.masks[0] * np.uint8(255), (160, height))
        Image.fromarray(mask > 127).save(guide := tmp_path / "heart_0_mask.png")
        volumes.append(stavos.analyze(path, guide=guide).summary.edv_nl)
    assert volumes[1] == pytest.approx(volumes[0], rel=0.04)


def test_an_nd2_without_stamps_falls_back_on_its_header(data, monkeypatch):
    nd2 = pytest.importorskip("nd2")
    monkeypatch.setattr(nd2.ND2File, "frame_metadata", lambda self, index: {})
    assert np.diff(read(data / "formats/timelapse.nd2").times_s()) == pytest.approx(0.5, rel=0.01)


def test_an_array(small):
    analysis = stavos.analyze(small.frames, fps=15)
    assert analysis.summary.heart_rate_bpm == pytest.approx(small.rate_bpm, rel=0.01)
    assert len(repr(analysis)) < 2000
    assert (analysis.masks.shape, len(analysis.frames)) == (small.masks.shape, 45)
    assert analysis.beats.ef_percent.mean() == pytest.approx(analysis.summary.ef_percent, abs=0.01)
    with pytest.raises(InputError, match="--fps"):
        stavos.analyze(small.frames)
    with pytest.raises(InputError, match="T x H x W"):
        stavos.analyze(small.frames[0, ..., 0], fps=15)
