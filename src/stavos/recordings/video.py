"""AVI, MP4, MOV and MKV, through PyAV."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from stavos.errors import InputError
from stavos.recordings.recording import MAX_FRAME_PIXELS, Frame, Recording, check_size, choose
from stavos.settings import Selection

# FFmpeg picks a demuxer by content, and playlists name other files and URLs. So it gets an open
# file, only the demuxers that we support, and no protocol to open anything else with.
_CONFINED = {
    "format_whitelist": "avi,mov,matroska",
    "protocol_whitelist": "none",
    "max_pixels": str(MAX_FRAME_PIXELS),
}


def read(path: Path, selection: Selection) -> Recording:
    with _open(path) as container:
        if not container.streams.video:
            raise InputError("holds no video")
        stream = container.streams.video[0]
        check_size(0 if _is_avi(container) else stream.frames, stream.height, stream.width)
        if _is_avi(container) and stream.average_rate == stream.guessed_rate:
            check_size(stream.frames, stream.height, stream.width)
    choose(
        channel=(selection.channel, [0]),
        plane=(selection.plane, [0]),
        position=(selection.position, [0]),
    )
    return Recording(path.name, lambda: _frames(path))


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


def _stated_length_s(container: InputContainer) -> float:
    stream = container.streams.video[0]
    ticks = stream.frames if _is_avi(container) else stream.duration
    if ticks and stream.time_base:
        return float(ticks * stream.time_base)
    # Matroska states the length of the whole file, which sound may outlast.
    return (container.duration or 0) / av.time_base if len(container.streams) == 1 else 0.0


def _frames(path: Path) -> Iterator[Frame]:
    with _open(path) as container:
        stream = container.streams.video[0]
        stream.codec_context.thread_count = 1  # threads cost more CPU than they save time
        timed = not _is_avi(container) or _avi_states_rate(path)
        reformatter = VideoReformatter()
        end_s = step_s = 0.0
        for packet in container.demux(stream):
            if packet.is_corrupt:
                raise EOFError
            for frame in packet.decode():
                channels = frame.format.components
                deep = channels[0].bits > 8
                if len(channels) == 1 and not frame.format.has_palette:
                    layout = "gray16le" if deep else "gray"
                else:
                    layout = "rgb48le" if deep else "rgb24"
                pixels = reformatter.reformat(frame, format=layout, threads=1).to_ndarray()
                time_s = None if frame.pts is None else frame.time
                if time_s is not None and time_s > end_s:
                    end_s, step_s = time_s, max(step_s, time_s - end_s) if end_s else 0.0
                upright = np.rot90(pixels, round(frame.rotation / 90))
                yield Frame(upright, time_s if timed else None)
        # AVI counts its frames exactly; the others state a length that may run a frame over.
        slack = 1.5 if _is_avi(container) else 2.5
        if step_s and end_s + slack * step_s < _stated_length_s(container):
            raise EOFError
