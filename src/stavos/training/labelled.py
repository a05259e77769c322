"""Labelled sequences, from a DAVIS-layout folder or from videos with a few outlines."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image

from stavos.arrays import Array, Floats
from stavos.errors import InputError
from stavos.heart.chambers.finder import Finder
from stavos.heart.chambers.mean_beat import FINDER_DIAMETERS, FINDER_PX, phase_weights
from stavos.imaging.geometry import Window, compose, cut, invert
from stavos.imaging.same_phase import appearances, in_other_beats
from stavos.imaging.steadying import SteadyView
from stavos.outlines import reading as outline_files
from stavos.outlines.names import parse_guide_name
from stavos.recordings import SUFFIXES, open_recording
from stavos.recordings.footage import Footage
from stavos.recordings.names import files_in, in_frame_order
from stavos.training.spreading import spread

#: Sequences are kept over a window wide enough to hold the whole heart, turned any way.
WINDOW_DIAMETERS = 5.0
WINDOW_PX = 256


@dataclass(frozen=True)
class Annotated:
    """A recording and the masks (H x W booleans) that were drawn on it, by frame."""

    name: str
    footage: Footage
    masks: dict[int, Array]
    #: The atrium at its fullest, and a frame in which the embryo lies as it was drawn.
    atrium: tuple[int, Array] | None = None
    #: Whether the heart gives off light.
    bright: bool = False

    @property
    def fullest(self) -> int:
        return max(self.masks, key=lambda frame: np.count_nonzero(self.masks[frame]))

    def crops(self, placements: Floats, size_px: int, grey: bool = False) -> Array:
        """As the segmenter is shown them, with dark blood."""
        frames = self.footage.crops(placements, size_px, grey=grey)
        return 255 - frames if self.bright else frames

    def placements(self, frame: int, diameters: float, size_px: int) -> Floats:
        """Of a crop around that frame's mask, following the embryo through every frame."""
        motions = SteadyView(self.footage).frame_motions()
        window = Window.around(self.masks[frame], diameters, invert(motions[frame]))
        return compose(motions, window.placement(size_px))


@dataclass(frozen=True)
class Sequence:
    name: str
    #: T x S x S x 3 and T x S x S, both uint8.
    frames: Array
    masks: Array
    #: The frames that have a label, in order.
    labelled: Array
    #: In the frame with the largest outline.
    placement: Floats
    atrium: Array | None = None
    bright: bool = False


def find_annotated(
    data: Path,
    extra_outlines: Iterable[Path] = (),
    finder: Finder | None = None,
) -> Iterable[Annotated]:
    """Each sequence in `data`. Outlines are named NAME_FRAME and lie beside it or in outlines/.

    With a `finder`, bright blood is recognised as in an analysis.
    """
    if not data.is_dir():
        raise InputError(f"{data}: no such folder")
    found = _davis(data) if (data / "JPEGImages").is_dir() else _videos(data, extra_outlines)
    any_found = False
    for one in found:
        any_found = True
        yield with_polarity(one, finder) if finder else one
    if not any_found:
        raise InputError(
            f"{data}: holds neither JPEGImages/ with Annotations/, nor videos with outlines "
            "named NAME_FRAME.json"
        )


def cycles_in(frames: Array, start: int) -> Floats:
    """N x 2 frame numbers: the beats of ordinary length, each from the phase of frame `start`."""
    starts = np.sort([start, *in_other_beats(appearances(frames), start)])
    cycles, lengths = np.column_stack([starts[:-1], starts[1:]]), np.diff(starts)
    usual = np.sort(lengths)[len(lengths) // 2 :][:1]
    return np.asarray(cycles[np.abs(lengths / usual - 1) < 0.25], float)


def with_polarity(one: Annotated, finder: Finder) -> Annotated:
    frames = one.footage.crops(one.placements(one.fullest, FINDER_DIAMETERS, FINDER_PX), FINDER_PX)
    if not len(cycles := cycles_in(frames, one.fullest)):
        return one
    weights = phase_weights(np.arange(len(frames), dtype=float), cycles)
    return replace(one, bright=finder.is_bright(np.tensordot(weights, frames, 1)))


def sequence_folders(root: Path) -> dict[str, Path]:
    """DAVIS keeps its sequences under a resolution, such as 480p; a copy may leave that out."""
    root = root / "480p" if (root / "480p").is_dir() else root
    return {path.parent.name: path.parent for path in sorted(root.rglob("*.*"))}


def read_annotation(path: Path) -> Array:
    try:
        with Image.open(path) as image:
            return np.asarray(image if image.mode == "P" else image.convert("L")) > 0
    except OSError as error:
        raise InputError(f"{path}: cannot be read as an image") from error


def _davis(data: Path) -> Iterable[Annotated]:
    annotations = sequence_folders(data / "Annotations")
    for name, folder in sequence_folders(data / "JPEGImages").items():
        if not (images := in_frame_order(files_in(folder))):
            continue
        if name not in annotations:
            raise InputError(f"{data}: Annotations/ has no folder for {name}")
        footage = Footage(open_recording(folder))
        drawn = {path.stem: path for path in files_in(annotations[name])}
        masks = {}
        for index, image in enumerate(images):
            if image.stem in drawn:
                masks[index] = read_annotation(drawn[image.stem])
                if masks[index].shape != footage.shape:
                    raise InputError(f"{drawn[image.stem]}: is not of its frame's size")
        if not any(mask.any() for mask in masks.values()):
            raise InputError(f"{annotations[name]}: holds no mask that is not empty")
        yield Annotated(name, footage, masks)


def outline_paths(name: str, folders: Iterable[Path]) -> dict[int, Path]:
    """By frame. A mask image counts only if it is named NAME_FRAME_mask."""
    return {
        named.frame: path
        for folder in folders
        if folder.is_dir()
        for path in files_in(folder, outline_files.SUFFIXES)
        if (named := parse_guide_name(path.name)).is_marked
        and named.stem == name.casefold()
        and named.frame is not None
    }


def _videos(data: Path, extra_outlines: Iterable[Path]) -> Iterable[Annotated]:
    for video in files_in(data, SUFFIXES):
        if outline_paths(video.stem, [data, data / "outlines", *extra_outlines]):
            yield read_annotated(video, extra_outlines)


def read_annotated(video: Path, extra_outlines: Iterable[Path]) -> Annotated:
    """An atrium is in the ventricle's files, or in NAME_atrium.json."""
    folders = [video.parent, video.parent / "outlines", *extra_outlines]
    paths, footage = outline_paths(video.stem, folders), Footage(open_recording(video))
    if max(paths, default=len(footage)) >= len(footage):
        raise InputError(
            f"{video.name}: needs outlines on its {len(footage)} frames, and no others"
        )
    guides = {
        frame: outline_files.read_guide(path.name, path.read_bytes(), footage.shape)
        for frame, path in paths.items()
    }
    masks = {frame: one["ventricle"].mask for frame, one in guides.items() if "ventricle" in one}
    if not masks:
        raise InputError(f"{video.name}: none of its outlines is of the ventricle")
    one = Annotated(video.stem, footage, masks)
    atria = [(frame, one["atrium"].mask) for frame, one in guides.items() if "atrium" in one]
    for path in (folder / f"{video.stem}_atrium.json" for folder in folders):
        if path.is_file():
            guide = outline_files.read_guide(path.name, path.read_bytes(), footage.shape)
            atria += [(one.fullest, guide["atrium"].mask)] if "atrium" in guide else []
    return replace(one, atrium=max(atria, key=lambda pair: pair[1].sum(), default=None))


def to_sequence(one: Annotated) -> Sequence:
    """Cut out the heart, and spread the masks if only some frames have one."""
    placements = one.placements(one.fullest, WINDOW_DIAMETERS, WINDOW_PX)
    frames = one.footage.crops(placements, WINDOW_PX)
    drawn = {
        frame: cut(mask.astype(np.float32), placements[frame], WINDOW_PX)
        for frame, mask in one.masks.items()
    }
    if len(drawn) < len(frames):
        middle = np.s_[WINDOW_PX // 4 : -WINDOW_PX // 4]
        inner = {frame: mask[middle, middle] for frame, mask in drawn.items()}
        drawn = {
            frame: np.pad(np.clip(distance + 0.5, 0, 1), WINDOW_PX // 4)
            for frame, distance in spread(frames[:, middle, middle], inner).items()
        }
    masks = np.zeros(frames.shape[:3], np.uint8)
    for frame, coverage in drawn.items():
        masks[frame] = np.round(255 * coverage)
    labelled = np.flatnonzero(masks.max((1, 2)) > 127)
    atrium = None
    if one.atrium:
        atrium = cut(255 * one.atrium[1].astype(np.uint8), placements[one.atrium[0]], WINDOW_PX)
    return Sequence(one.name, frames, masks, labelled, placements[one.fullest], atrium, one.bright)
