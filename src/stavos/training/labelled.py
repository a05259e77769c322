"""Labelled sequences, from a DAVIS-layout folder or from videos with a few outlines."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image

from stavos.arrays import Array, Floats
from stavos.errors import InputError
from stavos.heart.chambers.finder import Finder
from stavos.heart.chambers.naming import has_bright_blood
from stavos.imaging.geometry import Window, compose, cut, invert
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
    bright_blood: bool = False

    def crops(self, placements: Floats, size_px: int, grey: bool = False) -> Array:
        """As the segmenter is shown them, with dark blood."""
        frames = self.footage.crops(placements, size_px, grey=grey)
        return 255 - frames if self.bright_blood else frames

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
        yield replace(one, bright_blood=bool(finder and has_bright_blood(one.footage, finder)))
    if not any_found:
        raise InputError(
            f"{data}: holds neither JPEGImages/ with Annotations/, nor videos with outlines "
            "named NAME_FRAME.json"
        )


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
    folders = [data, data / "outlines", *extra_outlines]
    for video in files_in(data, SUFFIXES):
        if not (paths := outline_paths(video.stem, folders)):
            continue
        footage = Footage(open_recording(video))
        if max(paths) >= len(footage):
            raise InputError(f"{paths[max(paths)].name}: the video has {len(footage)} frames")
        masks = {
            frame: outline_files.read_outline(path.name, path.read_bytes(), footage.shape).mask
            for frame, path in paths.items()
        }
        yield Annotated(video.stem, footage, masks)


def to_sequence(one: Annotated) -> Sequence:
    """Cut out the heart, and spread the masks if only some frames have one."""
    fullest = max(one.masks, key=lambda frame: np.count_nonzero(one.masks[frame]))
    placements = one.placements(fullest, WINDOW_DIAMETERS, WINDOW_PX)
    frames = one.crops(placements, WINDOW_PX)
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
    return Sequence(one.name, frames, masks, labelled, placements[fullest])
