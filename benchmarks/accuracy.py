"""The model card's table. Each video is scored by a model that was trained without it.

Give the folders that `stavos train --rebuild --leave-out ...` wrote. A video that every one of
them has seen is scored by the first, and marked.
"""

import argparse
from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np

import stavos
from benchmarks.medaka import DATA, FPS, OUTLINED, outline, reference, video
from stavos.arrays import Array
from stavos.embedded import examine_frames
from stavos.imaging.geometry import axes, iou, to_grey
from stavos.networks.loading import load_model
from stavos.outlines.reading import read_guide
from stavos.phantom.edits import (
    out_of_focus,
    sped_up,
    tightly_framed,
    warped_beats,
    with_noise,
    worn,
)
from stavos.phantom.film import Phantom, film


def _same(image: Array) -> Array:
    return image


def _turned(image: Array) -> Array:
    matrix = cv2.getRotationMatrix2D((320, 240), 125, 1)
    return cv2.warpAffine(image, matrix, (640, 480), borderMode=cv2.BORDER_REPLICATE)


def _scaled(factor: float) -> Callable[[Array], Array]:
    way = cv2.INTER_AREA if factor < 1 else cv2.INTER_LINEAR
    return lambda image: cv2.resize(image, None, fx=factor, fy=factor, interpolation=way)


#: What is done to the frames, and to the mask.
CHANGES = {
    "turned": (_turned, _turned),
    "mirrored": (np.fliplr, np.fliplr),
    "grey": (to_grey, _same),
    "half": (_scaled(0.5), _scaled(0.5)),
    "double": (_scaled(2), _scaled(2)),
    "darker": (lambda image: image // 3, _same),
    "noisier": (_same, _same),
}


def _ef(value: float | None) -> float:
    return np.nan if value is None else value


def _volume(mask: Array) -> float:
    major, minor = axes(mask)
    return major * minor**2


def score_fluorescence(models: list[str]) -> None:
    path = DATA / "other_labs" / "fluorescent.tif"
    found = stavos.analyze(path, model=left_out_model(path.stem, models))
    for frame in (3, 6):
        guide = path.with_name(f"{path.stem}_{frame}.json")
        truth = read_guide(guide.name, guide.read_bytes(), found.masks.shape[1:])
        for chamber, masks in (("ventricle", found.masks), ("atrium", found.atrium_masks)):
            overlap = iou(masks[frame], truth[chamber].mask)
            print(f"{path.name}, frame {frame}, {chamber}: IoU {overlap:.3f}")


def score_video(name: str, model: str) -> dict[str, float]:
    frames, (ed, ed_mask), (es, es_mask) = video(name), outline(name, "ed"), outline(name, "es")
    guided, free = (
        examine_frames(frames, guide=(ed, ed_mask), model=model),
        examine_frames(frames, model=model),
    )
    scores = {
        "rate error": _ef(free.summary.heart_rate_bpm) - float(reference(name)["heart_rate_bpm"]),
        "guided ES IoU": iou(guided.mask(es), es_mask),
        "guided ratio error": abs(guided.mask(es).sum() - es_mask.sum()) / ed_mask.sum(),
        "guided ES confidence": guided.measurements.shapes.confidence[es],
        "unguided ED IoU": iou(free.mask(ed), ed_mask),
        "EF": _ef(free.summary.ef_percent),
        "half its interval": _ef(free.summary.ef_high_percent) - _ef(free.summary.ef_percent),
        "EF of the two outlines": 100 * (1 - _volume(es_mask) / _volume(ed_mask)),
        "EF SD": _ef(free.summary.ef_sd_percent),
    }
    errors, overlaps = [], []
    for ef_percent in (5, 20, 45, 70):
        warped, masks, truth = warped_beats(frames[ed], ed_mask, ef_percent)
        result = examine_frames(warped, guide=(0, ed_mask), model=model)
        errors.append(abs(_ef(result.summary.ef_percent) - truth))
        overlaps.append(
            np.mean([iou(result.mask(index), mask) for index, mask in enumerate(masks)])
        )
    scores |= {"warped: worst EF error": np.max(errors), "warped: worst J": min(overlaps)}
    chambers = []
    for change, (of_frame, of_mask) in CHANGES.items():
        changed = (
            with_noise(frames, 10) if change == "noisier" else [of_frame(one) for one in frames]
        )
        result = examine_frames(changed, model=model)
        scores[f"{change}: EF change"] = _ef(result.summary.ef_percent) - scores["EF"]
        chambers.append(iou(result.mask(ed), of_mask(free.mask(ed).astype(np.uint8)) > 0))
    scores["changed: worst IoU with unchanged"] = min(chambers)
    trials = {
        "tight frame": (tightly_framed(frames, ed_mask, 30), FPS),
        "focus lost": (out_of_focus(frames, len(frames) // 2, 5), FPS),
    }
    for trial, arguments in trials.items():
        found = examine_frames(*arguments, model=model).summary
        scores[f"{trial}: EF change"] = _ef(found.ef_percent) - scores["EF"]
    slow, fast = (
        _ef(examine_frames(*arguments, model=model).summary.ef_percent)
        for arguments in ((frames[:100], FPS), (sped_up(frames[:100], 5), 5 * FPS))
    )
    scores["five times the frame rate: EF change"] = fast - slow
    ejections = [int(frame) for frame in reference(name)["ejection_frames"].split()]
    loop = [_scaled(0.5)(frame) for frame in frames[ejections[1] : ejections[6]]]
    areas = examine_frames(worn(np.stack(loop), 2000), model=model).measurements.shapes.area_px2
    scores["drift %"] = 100 * (areas[-3 * len(loop) :].max() / areas[: 3 * len(loop)].max() - 1)
    return scores


def score_phantoms(model: str, count: int = 40) -> None:
    base, errors = Phantom(length_s=6, width_px=256, height_px=192, radius_px=34), []
    for seed in range(70_000, 70_000 + count):
        rng = np.random.default_rng([seed, 1])
        varied = {"rate_bpm": rng.uniform(60, 130), "ef_percent": rng.uniform(10, 65)}
        drawn = film(replace(base, seed=seed, in_colour=bool(seed % 2), **varied))
        found = examine_frames(drawn.frames, drawn.times_s, model=model).summary
        errors.append(
            (
                _ef(found.heart_rate_bpm) - _ef(drawn.rate_bpm),
                _ef(found.ef_percent) - drawn.ef_percent,
            )
        )
    for label, sizes, limit in zip(("rate", "EF"), np.abs(errors).T, (0.5, 5), strict=True):
        print(
            f"phantom {label} error: mean {np.nanmean(sizes):.2f}, worst {np.nanmax(sizes):.2f}; "
            f"{np.sum(sizes <= limit)} of {count} within {limit}, {np.isnan(sizes).sum()} not given"
        )


def left_out_model(name: str, models: list[str]) -> str:
    unseen = [model for model in models if name not in load_model(model).trained_on]
    if not unseen:
        print(f"{name} is scored by a model that was trained on it")
    return (unseen or models)[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["compact"])
    parser.add_argument("--videos", nargs="*", default=OUTLINED)
    parser.add_argument("--phantoms", type=int, default=40, help="scored by the shipped model")
    options = parser.parse_args()
    scores = [score_video(name, left_out_model(name, options.models)) for name in options.videos]
    print(f"{'':34}", *(f"{name:>7}" for name in (*options.videos, "mean")))
    for key in scores[0] if scores else ():
        values = [one[key] for one in scores]
        print(f"{key:34}", *(f"{value:7.3f}" for value in (*values, np.mean(values))))
    score_fluorescence(options.models)
    if options.phantoms:
        score_phantoms("compact", options.phantoms)


if __name__ == "__main__":
    main()
