import json
import struct

import numpy as np
import pytest
import tifffile

import stavos
from stavos.errors import InputError
from stavos.imaging.geometry import to_grey
from stavos.recordings import open_recording
from stavos.recordings.footage import Footage
from stavos.settings import Selection

STACK = np.random.default_rng(0).integers(0, 4096, (6, 24, 32), np.uint16)


def read(path, **selection):
    return Footage(open_recording(path, Selection(**selection)))


def assert_frames(footage, stack=STACK):
    assert np.array_equal([footage.frame(index) for index in range(len(footage))], stack)
    assert not footage.truncated


@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True, "metadata": {"axes": "TYX", "finterval": 0.05, "unit": "um"}},
        {
            "imagej": True,
            "metadata": {"axes": "ZYX", "finterval": 50, "tunit": "ms", "unit": "micron"},
        },
        {
            "imagej": True,
            "truncate": True,
            "byteorder": ">",
            "metadata": {"axes": "TYX", "finterval": 0.05, "unit": "um"},
        },
        {
            "ome": True,
            "compression": "lzw",
            "metadata": {
                "axes": "TYX",
                "TimeIncrement": 50,
                "TimeIncrementUnit": "ms",
                "PhysicalSizeX": 2.0,
            },
        },
    ],
)
def test_imagej_and_ome(tmp_path, options):
    tifffile.imwrite(tmp_path / "s.TIF", STACK, resolution=(0.5, 0.5), **options)
    footage = read(tmp_path / "s.TIF")
    assert_frames(footage)
    assert footage.times_s() == pytest.approx(0.05 * np.arange(6))
    assert footage.recording.um_per_px == 2


def test_stamps_come_before_the_header(tmp_path):
    stamps = [0, 0.1, 0.2, 0.35, 0.45, 0.55]
    metadata = {"axes": "TYX", "TimeIncrement": 0.5, "Plane": {"DeltaT": stamps}}
    tifffile.imwrite(tmp_path / "s.ome.tif", STACK, metadata=metadata)
    assert read(tmp_path / "s.ome.tif").times_s() == pytest.approx(stamps)


def test_micro_manager_stamps(tmp_path):
    with tifffile.TiffWriter(tmp_path / "MMStack.tif") as tiff:
        for index, frame in enumerate(STACK):
            stamp = json.dumps({"ElapsedTime-ms": 900 + 40 * index})
            tiff.write(frame, metadata=None, extratags=[(51123, "s", 0, stamp, True)])
    assert read(tmp_path / "MMStack.tif").times_s() == pytest.approx(0.04 * np.arange(6))


@pytest.mark.parametrize("way", ["whole", "appended", "playback rate"])
def test_no_time_base_is_never_assumed(tmp_path, way):
    if way == "appended":
        for frame in STACK:
            tifffile.imwrite(tmp_path / "s.tif", frame, append=True)
    else:
        tifffile.imwrite(
            tmp_path / "s.tif", STACK, imagej=way != "whole", metadata={"axes": "TYX", "fps": 7}
        )
    assert_frames(read(tmp_path / "s.tif"))
    with pytest.raises(InputError, match=r"no time base.*--fps"):
        read(tmp_path / "s.tif").times_s()


@pytest.mark.parametrize("kind", ["imagej", "ome"])
def test_channels_and_planes_must_be_chosen(tmp_path, kind):
    stack = STACK[:, None, None] + np.arange(6, dtype=np.uint16).reshape(3, 2, 1, 1)
    tifffile.imwrite(tmp_path / "s.tif", stack, metadata={"axes": "TZCYX"}, **{kind: True})
    with pytest.raises(InputError, match=r"--channel: 0, 1; and a plane with --plane: 0, 1, 2"):
        read(tmp_path / "s.tif")
    assert_frames(read(tmp_path / "s.tif", channel=1, plane=2), STACK + 5)


@pytest.mark.parametrize("compression", [None, "lzw"])
def test_truncated_stack(tmp_path, compression):
    path = tmp_path / "s.tif"
    tifffile.imwrite(path, STACK, imagej=True, compression=compression, metadata={"axes": "TYX"})
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    assert read(path).truncated
    assert np.array_equal(read(path).frame(2), STACK[2])


def test_ome_metadata_cannot_name_another_file(tmp_path):
    tifffile.imwrite(tmp_path / "secret.tif", STACK, metadata=None)
    xml = (
        '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" '
        'UUID="urn:uuid:1"><Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYCZT" '
        'Type="uint16" SizeX="32" SizeY="24" SizeC="1" SizeZ="1" SizeT="6">'
        '<TiffData PlaneCount="6"><UUID FileName="secret.tif">urn:uuid:2</UUID>'
        "</TiffData></Pixels></Image></OME>"
    )
    tifffile.imwrite(tmp_path / "s.ome.tif", 0 * STACK[0], description=xml, metadata=None)
    with pytest.raises(InputError):
        read(tmp_path / "s.ome.tif")


def test_a_huge_frame_is_refused_from_the_header(tmp_path):
    tifffile.imwrite(tmp_path / "s.tif", STACK, metadata=None)
    with tifffile.TiffFile(tmp_path / "s.tif", mode="r+b") as tiff:
        tiff.pages.first.tags["ImageWidth"].overwrite(60_000_000, dtype=4)
    with pytest.raises(InputError, match="past the limit"):
        open_recording(tmp_path / "s.tif")


@pytest.mark.parametrize(
    ("dtype", "gain", "offset"),
    [
        ("uint16", 16, 0),
        ("uint16", 250, 900),
        ("int16", 200, -30000),
        ("int8", 1, -128),
        ("float32", 1e-3, 0),
    ],
)
def test_depth_and_sign_change_no_result(small, tmp_path, dtype, gain, offset):
    grey = np.stack([to_grey(frame) for frame in small.frames])
    tifffile.imwrite(tmp_path / "plain.tif", grey)
    tifffile.imwrite(tmp_path / "deep.tif", (grey.astype(float) * gain + offset).astype(dtype))
    plain, deep = (
        stavos.analyze(tmp_path / name, fps=15).summary for name in ("plain.tif", "deep.tif")
    )
    assert deep.heart_rate_bpm == pytest.approx(plain.heart_rate_bpm, abs=0.5)
    assert deep.ef_percent == pytest.approx(plain.ef_percent, abs=3)


def test_lif(tmp_path):
    dimensions = "".join(
        f'<DimensionDescription DimID="{axis}" NumberOfElements="{count}" Origin="0" '
        f'Length="{length}" Unit="{unit}" BytesInc="{step}" BitInc="0"/>'
        for axis, count, length, unit, step in (
            (1, 32, 62e-6, "m", 2),
            (2, 24, 46e-6, "m", 64),
            (4, 6, 0.25, "s", 1536),
        )
    )
    xml = (
        '<LMSDataContainerHeader Version="2"><Element Name="project"><Children>'
        '<Element Name="heart" UniqueID="1"><Data><Image><ImageDescription><Channels>'
        '<ChannelDescription DataType="0" ChannelTag="0" Resolution="12" Min="0" Max="4095" '
        'NameOfMeasuredQuantity="" Unit="" LUTName="Gray" IsLUTInverted="0" '
        f'BytesInc="0" BitInc="0"/></Channels><Dimensions>{dimensions}</Dimensions>'
        f'</ImageDescription></Image></Data><Memory Size="{STACK.nbytes}" MemoryBlockID="M1"/>'
        "</Element></Children></Element></LMSDataContainerHeader>"
    )
    header = struct.pack("<IIBI", 0x70, 2 * len(xml) + 5, 0x2A, len(xml)) + xml.encode("utf-16-le")
    block = struct.pack("<IIBQBI", 0x70, 18, 0x2A, STACK.nbytes, 0x2A, 2) + "M1".encode("utf-16-le")
    pytest.importorskip("liffile")
    (tmp_path / "s.lif").write_bytes(header + block + STACK.tobytes())
    footage = read(tmp_path / "s.lif")
    assert_frames(footage)
    assert footage.times_s() == pytest.approx(0.05 * np.arange(6))
    assert footage.recording.um_per_px == pytest.approx(2)


class TestRealFiles:
    def test_zebrafish_has_no_time_base_and_is_too_short(self, data):
        path = data / "formats" / "zebrafish_one_beat.tif"
        with pytest.raises(InputError, match="--fps"):
            stavos.analyze(path)
        summary = stavos.analyze(path, fps=80).summary
        assert (summary.status, summary.frame_count, summary.heart_rate_bpm) == (
            "unreliable",
            39,
            None,
        )

    def test_nd2(self, data):
        pytest.importorskip("nd2")
        summary = stavos.analyze(data / "formats" / "timelapse.nd2").summary
        assert (summary.frame_count, summary.heart_rate_bpm) == (53, None)
        assert (summary.fps, summary.um_per_px) == pytest.approx((2, 0.325), rel=0.01)

    def test_signed_ome(self, data):
        footage = read(data / "formats" / "time-series.ome.tif")
        assert len(footage) == 7
        with pytest.raises(InputError, match="--fps"):
            footage.times_s()

    def test_czi(self, data):
        pytest.importorskip("czifile")
        path = data / "formats" / "t3_z5_c2.czi"
        with pytest.raises(InputError, match=r"--channel: 0, 1; .* --plane: 0, 1, 2, 3, 4"):
            read(path)
        summary = stavos.analyze(path, channel=1, plane=2, fps=10).summary
        assert (summary.frame_count, summary.um_per_px) == (3, pytest.approx(0.0906, abs=1e-4))

    def test_planes_that_are_channels(self, data):
        with pytest.raises(InputError, match="no time axis: it holds 3 channels"):
            read(data / "formats" / "imagej_no_time_axis.tif")
