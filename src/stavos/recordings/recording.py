"""What every reader gives, and the limits that it keeps."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from stavos.errors import InputError

if TYPE_CHECKING:  # the client lists a recording's files without loading NumPy
    from stavos.arrays import Array

MAX_FRAMES = 10_000
MAX_FRAME_PIXELS = 5120 * 5120
MAX_TOTAL_PIXELS = 2048 * 2048 * 4000
MIN_SIDE_PX = 16


class Frame(NamedTuple):
    #: H x W or H x W x 3 (RGB), in the file's own number type.
    pixels: "Array"
    #: None where the file has no time base.
    time_s: float | None


@dataclass(frozen=True)
class Recording:
    name: str
    #: Decodes from the start on each call, and raises where the file breaks off.
    frames: Callable[[], Iterator[Frame]]
    um_per_px: float | None = None
    temperature_c: float | None = None
    #: Each frame's number in the camera's own count, where some are missing; for `--fps`.
    numbers: Sequence[int] | None = None
    files: Sequence[Path] = ()
    #: A pixel's height over its width, which `um_per_px` is.
    pixel_aspect: float = 1.0
    #: The frames at half their size, where the codec gives those for less work.
    halves: Callable[[], Iterator[Frame]] | None = None

    @classmethod
    def of(cls, frames: "Iterable[Array]", times_s: Iterable[float]) -> "Recording":
        """Frames that are already in memory."""
        stamped = [Frame(*pair) for pair in zip(frames, map(float, times_s), strict=True)]
        return cls("frames", lambda: iter(stamped))

    @classmethod
    def of_array(cls, frames: "Array", name: str) -> "Recording":
        """It has no time base."""
        if frames.ndim < 3 or frames.shape[3:] not in ((), (1,), (3,), (4,)):
            raise InputError(f"{name}: has shape {frames.shape}; give T x H x W, or T x H x W x 3")
        return cls(name, lambda: (Frame(one, None) for one in frames))


def aspect_of(width: float | None, height: float | None) -> float:
    """Of a pixel, from its sides in any one unit, where both are stated."""
    return round(abs(height / width), 4) if width and height else 1.0


def refuse_other_axes(sizes: Mapping[str, int], known: str) -> None:
    """No axis may be dropped, or taken for time."""
    if other := [axis for axis, size in sizes.items() if size > 1 and axis not in tuple(known)]:
        raise InputError(f"has a further axis, {other[0]}; save one time series")


def check_size(frame_count: int, height: int, width: int) -> None:
    if min(height, width) < MIN_SIDE_PX:
        raise InputError(f"frames of {width} x {height} are below {MIN_SIDE_PX} pixels a side")
    if height * width > MAX_FRAME_PIXELS:
        raise InputError(f"frames of {width} x {height} are past the limit of 5120 x 5120 pixels")
    if frame_count > MAX_FRAMES:
        raise InputError(f"{frame_count} frames are past the limit of {MAX_FRAMES}")
    if frame_count * height * width > MAX_TOTAL_PIXELS:
        raise InputError(
            f"{frame_count} frames of {width} x {height} are past the limit of "
            f"{MAX_TOTAL_PIXELS:,} pixels in all"
        )


def choose(**axes: tuple[int | None, Sequence[object]]) -> list[int]:
    """An index on each axis, given as option=(the user's choice, the names of the choices)."""
    missing = []
    for option, (chosen, names) in axes.items():
        if (chosen is None and len(names) > 1) or not 0 <= (chosen or 0) < len(names):
            listed = ", ".join(
                str(index) if name == index else f"{index} ({name})"
                for index, name in enumerate(names[:24])
            )
            rest = f" ... {len(names) - 1}" if len(names) > 24 else ""
            missing.append(f"a {option} with --{option}: {listed}{rest}")
    if missing:
        raise InputError("choose " + "; and ".join(missing))
    return [chosen or 0 for chosen, _ in axes.values()]


def require_time_axis(frame_count: int, others: dict[str, int]) -> None:
    """Refuse a still, saying what its planes are instead."""
    if frame_count < 2:
        held = " and ".join(f"{count} {name}s" for name, count in others.items() if count > 1)
        raise InputError(f"has no time axis: it holds {held or 'a single image'}")
