"""Score a model, or saved masks, on labelled sequences."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from stavos.arrays import Array
from stavos.errors import InputError
from stavos.heart.observation import Crop
from stavos.heart.passes import Model
from stavos.heart.tracking import propagate
from stavos.imaging.geometry import CROP_DIAMETERS, cut, paste, to_grey
from stavos.imaging.sharpness import sta_score
from stavos.recordings.names import files_in, in_frame_order
from stavos.training.labelled import Annotated, read_annotation, sequence_folders
from stavos.training.scores import sequence_scores

Scored = tuple[str, dict[str, float]]


def score_predictions(data: Path, predictions: Path) -> Iterator[Scored]:
    """Without each sequence's first and last frame, as DAVIS scores."""
    truths, saved = sequence_folders(data / "Annotations"), sequence_folders(predictions)
    if not truths:
        raise InputError(f"{data}: has no Annotations folder with masks")
    for name, folder in truths.items():
        found = {one.stem: one for one in files_in(saved[name])} if name in saved else {}
        pairs = []
        for path in in_frame_order(files_in(folder))[1:-1]:
            if path.stem not in found:
                raise InputError(f"{predictions}: has no mask for {name}/{path.stem}")
            pairs.append((read_annotation(found[path.stem]), read_annotation(path)))
            if pairs[-1][0].shape != pairs[-1][1].shape:
                raise InputError(f"{found[path.stem]}: is not of its annotation's size")
        if pairs:
            yield name, sequence_scores(*map(np.stack, zip(*pairs, strict=True)))


def score_model(
    data: Iterable[Annotated], model: Model, guide: str, whole_frames: bool
) -> Iterator[Scored]:
    """`guide` is `sta` or `first`. The guide frame is not scored, nor DAVIS's first and last."""
    if whole_frames and not model.takes_any_size:
        raise InputError("--whole-frames needs the paper's model, as PyTorch weights")
    for one in data:
        drawn = sorted(frame for frame, mask in one.masks.items() if mask.any())
        start = drawn[0]
        if guide == "sta":
            start = max(drawn, key=lambda i: sta_score(to_grey(one.footage.frame(i)), one.masks[i]))
        ends = (0, len(one.footage) - 1) if len(one.masks) == len(one.footage) else ()
        if scored := sorted(set(one.masks) - {start, *ends}):
            track = _track_whole if whole_frames else track_crop
            truth = np.stack([one.masks[frame] for frame in scored])
            yield one.name, sequence_scores(track(one, model, start, scored), truth)


def track_crop(one: Annotated, model: Model, start: int, wanted: list[int]) -> Array:
    """Boolean masks of the wanted frames, from the mask drawn on frame `start`."""
    size = model.crop_px
    placements = one.placements(start, CROP_DIAMETERS, size)
    frames = one.crops(placements, size, grey=not model.in_colour)
    guide = cut(255 * one.masks[start].astype(np.uint8), placements[start], size)
    (tracking,) = propagate(
        model, [Crop(frames.reshape(len(frames), size, size, -1), start, guide)]
    )
    return np.stack(
        [paste(tracking.masks[i], placements[i], one.footage.shape) > 0 for i in wanted]
    )


def _track_whole(one: Annotated, model: Model, start: int, wanted: list[int]) -> Array:
    footage = one.footage
    (height, width), count = footage.shape, len(footage)
    frames = footage.to_bytes(np.stack([footage.frame(index) for index in range(count)]))
    frames = np.broadcast_to(frames.reshape(count, height, width, -1), (count, height, width, 3))
    rows, columns = ((-side % 16 // 2, -side % 16 - -side % 16 // 2) for side in footage.shape)
    padded = np.pad(frames, ((0, 0), rows, columns, (0, 0)), "reflect")
    guide = np.pad(255 * one.masks[start].astype(np.uint8), (rows, columns), "reflect")
    (tracking,) = propagate(model, [Crop(padded, start, guide)])
    return np.asarray(tracking.masks[wanted, rows[0] :, columns[0] :][:, :height, :width] > 127)
