"""GIFs at true speed, encoded as their frames are drawn, so that none is kept."""

from fractions import Fraction
from io import BytesIO
from typing import Any

import av
import numpy as np

from stavos.arrays import Array, Floats
from stavos.reports.drawing import Animation, Palette

_TICK = Fraction(1, 100)


def gifs(animation: Animation, times_s: Floats, loop: int) -> tuple[bytes, bytes]:
    """The whole animation, and its first `loop` frames.

    By FFmpeg, which unlike Pillow lets other threads draw meanwhile.
    """
    (palette, frames), starts = animation, _starts(times_s)
    whole, first = _Writer(palette, starts), _Writer(palette, starts[: loop + 1])
    for number, frame in zip(range(len(times_s)), frames, strict=False):
        whole.add(frame, number)
        if number < loop < len(times_s):
            first.add(frame, number)
    content = whole.finish()
    return content, first.finish() if loop < len(times_s) else content


class _Writer:
    def __init__(self, palette: Palette, starts: list[int]) -> None:
        self._content, self._starts = BytesIO(), starts
        options = {"final_delay": str(starts[-1] - starts[-2])}
        self._file = av.open(self._content, "w", "gif", container_options=options)
        self._stream = self._file.add_stream("gif", options={"gifflags": "offsetting"})
        self._stream.codec_context.pix_fmt = "pal8"
        self._stream.time_base = self._stream.codec_context.time_base = _TICK
        self._palette = np.full((256, 4), 255, np.uint8)
        self._palette[: len(palette.colours), 1:] = palette.colours

    def add(self, image: Array, number: int) -> None:
        if number == 0:
            self._stream.codec_context.height, self._stream.codec_context.width = image.shape
        planes: Any = image, self._palette
        frame = av.VideoFrame.from_ndarray(planes, "pal8")
        frame.pts, frame.time_base = self._starts[number], _TICK
        self._file.mux(self._stream.encode(frame))

    def finish(self) -> bytes:
        self._file.mux(self._stream.encode())
        self._file.close()
        return self._content.getvalue()


def _starts(times_s: Floats) -> list[int]:
    """Of each frame, and then the end. Rounding times, not delays, lets no error build up."""
    last_s = times_s[-1] + (np.median(np.diff(times_s)) if len(times_s) > 1 else 1)
    ticks = np.round(100 * (np.append(times_s, last_s) - times_s[0]))
    # Browsers slow a delay below 20 ms to 100 ms.
    return [0, *np.clip(np.diff(ticks), 2, 60_000).astype(int).cumsum().tolist()]
