"""How to analyse one recording."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stavos.errors import InputError

MAX_SMALL_FILE_BYTES = 64_000_000
MAX_CORRECTIONS = 64


@dataclass(frozen=True)
class File:
    name: str
    content: bytes

    @classmethod
    def read(cls, path: Path | str) -> "File":
        path = Path(path)
        if not path.is_file():
            raise InputError(f"{path}: no such file")
        if path.stat().st_size > MAX_SMALL_FILE_BYTES:
            raise InputError(f"{path.name}: is past the limit of {MAX_SMALL_FILE_BYTES:,} bytes")
        return cls(path.name.encode(errors="replace").decode(), path.read_bytes())


@dataclass(frozen=True)
class Selection:
    """Which series to read from a file that has several. Each counts from 0."""

    channel: int | None = None
    plane: int | None = None
    position: int | None = None


@dataclass(frozen=True)
class Correction:
    """A reviewer's word on the heart at this place, which may be one that was missed."""

    x_px: float | None = None
    y_px: float | None = None
    #: Without one, there is no such heart.
    guide: File | None = None

    @property
    def label(self) -> str:
        return self.guide.name if self.guide else f"removed at {self.x_px}, {self.y_px}"


@dataclass(frozen=True)
class Settings:
    """protos/stavos/v1/recording.proto describes the fields."""

    fps: float | None = None
    um_per_px: float | None = None
    guide: File | None = None
    guide_frame: int | None = None
    channel: int | None = None
    plane: int | None = None
    position: int | None = None
    media: bool = False
    rhythm_only: bool = False
    every_frame: bool = False
    corrections: tuple[Correction, ...] = ()

    @classmethod
    def of(cls, guide: File | Path | str | None = None, **values: Any) -> "Settings":
        """As the constructor, but the guide may be a path."""
        return cls(guide=File.read(guide) if isinstance(guide, Path | str) else guide, **values)

    @property
    def selection(self) -> Selection:
        return Selection(self.channel, self.plane, self.position)

    def __post_init__(self) -> None:
        for name in ("fps", "um_per_px"):  # so that 15 and 15.0 give the same files
            if getattr(self, name) is not None:
                object.__setattr__(self, name, float(getattr(self, name)))
        if self.fps is not None and not 0.1 <= self.fps <= 100_000:
            raise InputError(f"--fps must be from 0.1 to 100000, not {self.fps:g}")
        if self.um_per_px is not None and not 0.001 <= self.um_per_px <= 1000:
            raise InputError(f"--um-per-px must be from 0.001 to 1000, not {self.um_per_px:g}")
        if len(self.corrections) > MAX_CORRECTIONS:
            raise InputError(f"a recording can have at most {MAX_CORRECTIONS} corrected hearts")
        for name in ("guide_frame", "channel", "plane", "position"):
            if not 0 <= (getattr(self, name) or 0) < 1_000_000:
                option = name.replace("_", "-")
                raise InputError(f"--{option} counts from 0, and cannot be {getattr(self, name)}")
