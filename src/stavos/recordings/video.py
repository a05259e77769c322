"""AVI, MP4, MOV, MKV, WMV, MPEG and GIF, through PyAV."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from av.video.reformatter import VideoReformatter
from av.video.stream import VideoStream
from PIL.JpegImagePlugin import JpegImageFile

from stavos.arrays import Array
from stavos.errors import InputError
from stavos.recordings.recording import (
    MAX_FRAME_PIXELS,
    Frame,
    Recording,
    aspect_of,
    check_size,
    choose,
)
from stavos.settings import Selection

# FFmpeg picks a demuxer by content, and playlists name other files and URLs. So it gets an open
# file, only the demuxers that we support, and no protocol to open anything else with.
_CONFINED = {
    "format_whitelist": "avi,mov,matroska,asf,mpeg,mpegvideo,gif",
    "protocol_whitelist": "none",
    # Above our own limit, so that FFmpeg tells us the size of what we refuse.
    "max_pixels": str(4 * MAX_FRAME_PIXELS),
}
#: Sound may end this long before the length that its file states.
_SOUND_SLACK_S = 0.2
#: In frames this large, most hearts are outlined from half the pixels.
_LARGE_PX = 600


def read(path: Path, selection: Selection) -> Recording:
    with _open(path) as container:
        videos = [
            one
            for one in container.streams.video
            if Disposition.attached_pic not in one.disposition
        ]
        if not videos:
            raise InputError("holds no video")
        channel, *_ = choose(
            channel=(selection.channel, range(len(videos))),
            plane=(selection.plane, [0]),
            position=(selection.position, [0]),
        )
        stream = videos[channel]
        if not stream.codec_context.width:
            raise InputError("is damaged, or its frames are past the limit of 5120 x 5120 pixels")
        counted = not _is_avi(container) or stream.average_rate == stream.guessed_rate
        check_size(stream.frames * counted, stream.codec_context.height, stream.codec_context.width)
        index, pace = stream.index, _pace(path, container, stream)
        aspect = aspect_of(float(stream.sample_aspect_ratio or 1), 1)
        if aspect != 1 and next(container.decode(stream)).rotation % 180:
            aspect = 1 / aspect
        halves = partial(_frames, path, index, pace, True) if _halves_well(path, index) else None
    return Recording(
        path.name, partial(_frames, path, index, pace), pixel_aspect=aspect, halves=halves
    )


def _halves_well(path: Path, index: int) -> bool:
    """Whether its frames are large, plain JPEG pictures, which libjpeg halves as it decodes."""
    with _open(path) as container, suppress(OSError, SyntaxError, EOFError, StopIteration):
        stream = container.streams[index]
        assert isinstance(stream, VideoStream)
        short, long = sorted((stream.codec_context.height, stream.codec_context.width))
        if (
            _is_avi(container)
            and stream.codec_context.name == "mjpeg"
            and short % 2 == long % 2 == 0
        ):
            return (
                4 * short >= long >= _LARGE_PX
                and _half(next(container.demux(stream)), stream).size > 0
            )
    return False


def _half(packet: "av.Packet[Any]", stream: VideoStream) -> Array:
    with JpegImageFile(BytesIO(packet)) as picture:
        if picture.size != (stream.codec_context.width, stream.codec_context.height):
            raise EOFError
        picture.draft(None, (picture.width // 2, picture.height // 2))
        return np.asarray(picture)


def _pictures(
    packet: "av.Packet[Any]", stream: VideoStream, reformatter: VideoReformatter | None
) -> Iterator[tuple[Array, float | None]]:
    """Upright, each with its stamp. At half their size without a `reformatter`."""
    if reformatter is None:
        if packet.size:
            yield _half(packet, stream), float((packet.pts or 0) * (packet.time_base or 0))
        return
    for frame in stream.decode(packet):
        channels = frame.format.components
        deep = channels[0].bits > 8
        if len(channels) == 1 and not frame.format.has_palette:
            layout = "gray16le" if deep else "gray"
        else:
            layout = "rgb48le" if deep else "rgb24"
        pixels = reformatter.reformat(frame, format=layout, threads=1).to_ndarray()
        yield (
            np.rot90(pixels, round(frame.rotation / 90)),
            None if frame.pts is None else frame.time,
        )


def _pace(path: Path, container: InputContainer, stream: VideoStream) -> float | None:
    """The seconds that passed in each second of playback. None if the file does not say."""
    if container.format.name == "gif" or stream.metadata.get("title", "").startswith("ImageJ"):
        return None
    if filmed_fps := float(container.metadata.get("com.android.capture.fps", 0)):
        # Slow motion is a whole factor, whatever frames the phone dropped.
        played_fps = float(stream.guessed_rate or filmed_fps)
        slower = filmed_fps / played_fps
        return 1 / round(slower) if slower > 0.75 else 1 / slower
    return 1.0 if not _is_avi(container) or _avi_states_rate(path) else None


@contextmanager
def _open(path: Path) -> Iterator[InputContainer]:
    with path.open("rb") as file, av.open(file, "r", options=_CONFINED) as container:
        yield container


def _is_avi(container: InputContainer) -> bool:
    return container.format.name == "avi"


def _avi_states_rate(path: Path) -> bool:
    """FFmpeg assumes 25 fps for an AVI that states none, and does not say so."""
    with path.open("rb") as file:
        head = file.read(4096)
    main, stream = head.find(b"avih"), head.find(b"vids")
    if min(main, stream) < 0:
        return True
    (period_us,) = struct.unpack_from("<I", head, main + 8)
    return bool(period_us or all(struct.unpack_from("<II", head, stream + 20)))


def _stated_length_s(container: InputContainer, stream: VideoStream) -> float:
    """0 where only the whole file's length is stated, which sound may decide."""
    if container.format.name == "asf":
        return 0.0
    ticks = stream.frames if _is_avi(container) else stream.duration
    return float(ticks * stream.time_base) if ticks and stream.time_base else 0.0


def _frames(path: Path, index: int, pace: float | None, halved: bool = False) -> Iterator[Frame]:
    with _open(path) as container:
        stream = container.streams[index]
        assert isinstance(stream, VideoStream)
        stream.codec_context.thread_count = 1  # threads cost more CPU than they save time
        reformatter, length_s = (
            None if halved else VideoReformatter(),
            _stated_length_s(container, stream),
        )
        end_s = step_s = others_s = 0.0
        for packet in container.demux([stream] if length_s else list(container.streams)):
            if packet.stream is not stream:
                others_s = max(
                    others_s,
                    float(((packet.pts or 0) + (packet.duration or 0)) * (packet.time_base or 0)),
                )
                continue
            if packet.is_corrupt:
                raise EOFError
            for pixels, time_s in _pictures(packet, stream, reformatter):
                if time_s is None and container.format.name.startswith("mpeg"):
                    time_s = end_s + 1 / float(stream.guessed_rate or 1)  # MPEG stamps only some
                if time_s is not None and time_s > end_s:
                    end_s, step_s = time_s, max(step_s, time_s - end_s) if end_s else 0.0
                yield Frame(pixels, None if time_s is None or not pace else time_s * pace)
        # AVI counts its frames exactly; the others state a length that may run a frame over.
        slack = 1.5 if _is_avi(container) else 2.5
        reached_s = max(end_s + slack * step_s, others_s and others_s + _SOUND_SLACK_S)
        if step_s and reached_s < (length_s or (container.duration or 0) / av.time_base):
            raise EOFError
