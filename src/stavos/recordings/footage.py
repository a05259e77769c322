"""A recording decoded once, in bounded memory, from which crops can be cut."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

import cv2
import numpy as np

from stavos.arrays import Array, Floats
from stavos.errors import InputError
from stavos.imaging.geometry import (
    compose,
    cut,
    reduction,
    scale_of,
    shrink,
    to_grey,
)
from stavos.recordings.names import readable
from stavos.recordings.recording import Recording, check_size

CACHE_BYTES = 400_000_000
THUMBNAIL_PX, CLOSER_PX = 160, 400
#: A file that states a rate outside these has a placeholder in its header, not a camera's rate.
STATED_FPS = (1.01, 999.0)


@dataclass(frozen=True)
class Thumbnails:
    """Every frame in grey, in the file's number type, and `factor` times smaller."""

    factor: float
    at: Callable[[int], Array]


class Footage:
    """Frames at the largest power-of-two reduction that fits the cache, and grey thumbnails."""

    def __init__(self, recording: Recording, check: Callable[[], None] = lambda: None) -> None:
        """`check` is called between frames, and raises to stop the work."""
        self.recording = recording
        self.truncated = False
        self._cache: list[Array] = []
        self._reduced = 1
        #: At full size, once a small heart has needed them and if there is room.
        self._whole: list[Array] = []
        #: Thumbnails in colour, kept while the cache has room: small crops are cut from them.
        self._small: list[Array] = []
        self._stamps: list[float | None] = []
        thumbnails = bytearray()  # grows in place, where stacking a list would hold them twice
        try:
            self._decode(thumbnails, check)
        except InputError as error:
            raise InputError(readable(f"{recording.name}: {error}")) from error
        if len(self) < 2:
            cause = "it is damaged" if self.truncated else "it is a still"
            raise InputError(f"{recording.name}: fewer than two frames can be read; {cause}")
        #: T x h x w, in the file's number type.
        self.thumbnails = np.frombuffer(thumbnails, self._layout[1]).reshape(
            len(self), *self._thumbnail_shape
        )
        #: The value of no light, which is not 0 in a signed file.
        self.black = min(0.0, float(self.thumbnails.min()))

    def __len__(self) -> int:
        return len(self._stamps)

    def _decode(self, thumbnails: bytearray, check: Callable[[], None]) -> None:
        frames = (self.recording.halves or self.recording.frames)()
        given = self._reduced = 2 if self.recording.halves else 1
        while True:
            check()
            try:
                frame = next(frames, None)
            except InputError:
                raise
            except Exception:  # each library has its own errors for a file that breaks off
                self.truncated = True
                return
            if frame is None:
                return
            pixels = _workable(frame.pixels)
            if not thumbnails:
                self.shape: tuple[int, int] = given * pixels.shape[0], given * pixels.shape[1]
                self._layout = pixels.shape, pixels.dtype
                factor = min(-(-max(self.shape) // THUMBNAIL_PX), min(self.shape) // 16)
                self.thumbnail_factor = max(1, factor + factor % 2 * (factor > 4 or given > 1))
            if (pixels.shape, pixels.dtype) != self._layout:
                raise InputError(f"frame {len(self)} is not of the first frame's size and depth")
            check_size(len(self) + 1, *self.shape)
            reduced = shrink(pixels, self._reduced // given)
            shortcut, rest = divmod(self.thumbnail_factor, self._reduced)
            small = (
                shrink(pixels, self.thumbnail_factor // given)
                if rest
                else shrink(reduced, shortcut)
            )
            thumbnails += to_grey(small).tobytes()
            self._thumbnail_shape = small.shape[:2]
            if self._reduced == given:
                self._small.append(small)
            self._stamps.append(frame.time_s)
            self._cache.append(reduced)
            held = self._cache[0].nbytes + (
                small.nbytes if self._small and small is not pixels else 0
            )
            if held * len(self) > max(CACHE_BYTES - len(thumbnails), CACHE_BYTES // 4):
                self._reduced, self._small = 2 * self._reduced, []
                for index, cached in enumerate(self._cache):
                    self._cache[index] = shrink(cached, 2)

    def times_s(self, fps: float | None = None) -> Floats:
        """Each frame's time from the first: by `fps` if given, or else by the file."""
        if fps is not None:
            return np.divide((self.recording.numbers or range(len(self)))[: len(self)], fps)
        ask = "give the camera's frame rate with --fps"
        name = self.recording.name
        stamps = np.array(self._stamps, dtype=float)
        if not np.isfinite(stamps).all() or np.ptp(stamps) == 0:
            raise InputError(f"{name}: has no time base; {ask}")
        steps = np.diff(stamps)
        if np.abs(stamps - np.sort(stamps)).max() <= 4 * np.median(np.abs(steps)):
            stamps.sort()  # AVI stamps reordered (B) frames in the order of decoding
            steps = np.diff(stamps)
        if steps.min() < 0 or np.mean(steps == 0) > 0.1:
            raise InputError(f"{name}: its time stamps do not increase; {ask}")
        stated = 1 / np.median(steps)
        if not STATED_FPS[0] <= stated <= STATED_FPS[1]:
            raise InputError(f"{name}: states {stated:.4g} frames a second; {ask}")
        return np.asarray(stamps - stamps[0])

    def closer(self) -> Thumbnails | None:
        """Thumbnails in which a very small heart shows, if memory holds more detail."""
        step = -(-max(self.shape) // (CLOSER_PX * self._reduced))
        if step * self._reduced < self.thumbnail_factor:
            return Thumbnails(
                step * self._reduced, lambda index: to_grey(shrink(self._cache[index], step))
            )
        if self.thumbnail_factor == 1 and 2 * max(self.shape) <= CLOSER_PX:
            return Thumbnails(
                0.5, lambda index: cv2.resize(self.thumbnails[index], None, fx=2, fy=2)
            )
        return None

    @property
    def in_colour(self) -> bool:
        return len(self._layout[0]) == 3

    def frame(self, index: int) -> Array:
        """One whole frame at full size."""
        return next(self._full([index]))

    def at_hand(self, index: int) -> Array:
        """One whole frame, at the size that memory has room for."""
        return self.frame(index) if self._fits_whole else self._cache[index]

    @property
    def _fits_whole(self) -> bool:
        return self._cache[0].nbytes * self._reduced**2 * len(self) < CACHE_BYTES * 0.6

    def _full(self, indexes: Sequence[int]) -> Iterator[Array]:
        if self._reduced == 1:
            return (self._cache[index] for index in indexes)
        if self._fits_whole:
            self._whole = self._whole or [
                _workable(one.pixels) for one in islice(self.recording.frames(), len(self))
            ]
            return (self._whole[index] for index in indexes)
        wanted = set(indexes)
        frames = enumerate(islice(self.recording.frames(), max(indexes) + 1))
        return (_workable(frame.pixels) for index, frame in frames if index in wanted)

    def crops(
        self,
        placements: Floats,
        size_px: int,
        indexes: Sequence[int] | None = None,
        *,
        grey: bool = False,
        detail: float = 0.0,
    ) -> Array:
        """uint8 crops, N x size x size (x 3 unless `grey`), of the frames at rising `indexes`.

        `placements` has a matrix for every frame. The file is decoded again if the cache holds
        less than `detail` pixels for each of the crop's.
        """
        indexes = range(len(self)) if indexes is None else indexes
        if scale_of(placements[0]) / self._reduced < detail:
            pairs = zip(self._full(indexes), indexes, strict=True)
            pieces = (cut(one, placements[index], size_px, grey=grey) for one, index in pairs)
        else:
            source, inner = self._cached(placements)
            pieces = (cut(source[index], inner[index], size_px, grey=grey) for index in indexes)
        crops = self.to_bytes(np.stack(list(pieces)))
        return crops if grey or self.in_colour else np.repeat(crops[..., None], 3, -1)

    def piece(self, index: int, placement: Floats, size_px: int, grey: bool = False) -> Array:
        """One crop from the cache, in the file's own number type and colours."""
        source, inner = self._cached(placement[None])
        return cut(source[index], inner[0], size_px, grey=grey)

    def _cached(self, placements: Floats) -> tuple[list[Array], Floats]:
        """The smallest frames that will do for these crops, and their placements there."""
        small = bool(self._small) and scale_of(placements[0]) >= self.thumbnail_factor
        source, factor = (
            (self._small, self.thumbnail_factor) if small else (self._cache, self._reduced)
        )
        return source, compose(reduction(1 / factor), placements)

    def exposure(self, pixels: Array) -> Callable[[Array], Array]:
        """A scaling to uint8 by these images' brightest, so that exposure and depth drop out."""
        some = pixels[:: max(1, len(pixels) // 8), ::3, ::3]
        gain = 240 / max(float(np.percentile(some, 99.9)) - self.black, 1e-12)
        return partial(cv2.convertScaleAbs, alpha=gain, beta=-gain * self.black)

    def to_bytes(self, pixels: Array) -> Array:
        """Images at their own `exposure`. uint8 ones are changed in place."""
        expose = self.exposure(pixels)
        scaled = pixels if pixels.dtype == np.uint8 else np.empty(pixels.shape, np.uint8)
        for target, one in zip(scaled, pixels, strict=True):
            target[:] = expose(one)
        return scaled


def _workable(pixels: Array) -> Array:
    """Grey or RGB, contiguous, in a number type that OpenCV resamples."""
    if pixels.ndim == 3:
        pixels = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0]
    if pixels.dtype not in (np.uint8, np.uint16) and (pixels.dtype != np.int16 or pixels.ndim > 2):
        pixels = np.nan_to_num(pixels.astype(np.float32), posinf=0, neginf=0)
    return np.ascontiguousarray(pixels)
