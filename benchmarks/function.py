"""EF, its interval and the atrium, on phantoms of every style. Two in three are ordinary.

With --calibrate it fits the weights of stavos.heart.interval, on other seeds than it is scored on.
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd
from scipy import optimize

from benchmarks.accuracy import left_out_model
from benchmarks.medaka import OUTLINED, video
from stavos.embedded import examine_frames
from stavos.heart.function import measure_beats, measure_shapes
from stavos.heart.interval import clues
from stavos.heart.wall import judge_wall
from stavos.imaging.geometry import iou
from stavos.phantom.film import film
from stavos.phantom.trials import styled_phantom
from stavos.runtime.pools import process_pool
from stavos.runtime.process import core_count, use_one_thread

REAL_HALF_WIDTH = 8
#: Phantoms beat more evenly than real hearts, so they cannot show what uneven beats should cost.
LEAST_WEIGHTS = {"beats": 0.05}


def is_ordinary(seed):
    return seed // 6 % 3 > 0


def examined(model, seed):
    drawn = film(phantom := styled_phantom(seed, is_ordinary(seed)))
    return row_of(phantom, drawn, examine_frames(drawn.frames, drawn.times_s, model=model))


def row_of(phantom, drawn, found):
    summary, some = found.summary, range(0, len(drawn.frames), 7)

    def overlap(chamber, truth):
        return np.mean([iou(found.mask(frame, chamber), truth[frame]) for frame in some])

    areas = drawn.atrium_masks.sum((1, 2))
    row = {
        "seed": phantom.seed,
        "style": phantom.style,
        "ordinary": is_ordinary(phantom.seed),
        "truth": drawn.ef_percent,
        "ef": summary.ef_percent,
        "low": summary.ef_low_percent,
        "high": summary.ef_high_percent,
        "iou": overlap("ventricle", drawn.masks),
        "iou with the atrium": overlap("ventricle", drawn.atrium_masks),
    }
    if summary.atrial_fac_percent:
        row |= {
            "atrium's iou": overlap("atrium", drawn.atrium_masks),
            "atrial FAC error": abs(
                summary.atrial_fac_percent - 100 * (1 - areas.min() / areas.max())
            ),
            "AV delay error": abs((summary.av_delay_ms or np.nan) - 1000 * drawn.av_delay_s),
        }
    if beats := beats_of(found):
        row["clues"] = clues(found.tracking, beats)
        row["error"] = abs(np.mean([one.ef_percent for one in beats]) - drawn.ef_percent)
    return row


def beats_of(found):
    """Those that have an EF, however wide its interval."""
    seen = found.observation
    if not (found.summary.heart_rate_bpm and found.tracking):
        return []
    shapes = measure_shapes(seen, found.tracking)
    wall = judge_wall(seen, shapes, found.measurements.atrium)
    beats = measure_beats(seen.times_s, wall.beats, shapes if wall.resolved else None, None)
    return [one for one in beats if one.es_frame]


def scores(table):
    given = table.dropna(subset="ef")
    wrong = ((given.ef - given.truth).abs() > 10) | (given["iou with the atrium"] > given.iou)
    return {
        "hearts": len(table),
        "EFs": len(given),
        "wrong": wrong.sum(),
        "% in interval": 100 * given.truth.between(given.low, given.high).mean(),
        "mean error": (given.ef - given.truth).abs().mean(),
        "mean width": (given.high - given.low).mean(),
        "IoU": given.iou.mean(),
        "atria": table["atrium's iou"].count(),
        **table[["atrium's iou", "atrial FAC error", "AV delay error"]].mean(),
    }


def report(table):
    parts = dict(list(table[table.ordinary].groupby("style")))
    parts |= {"all ordinary": table[table.ordinary], "hard": table[~table.ordinary], "all": table}
    print(pd.DataFrame({name: scores(part) for name, part in parts.items()}).T.round(2).to_string())


def calibrate(table, folds):
    """The 90th percentile of the logarithm of the error, as a linear function of the clues.

    Real videos have no true EF. The fit is held to give each, left out of training, a narrow enough
    interval: by every clue they are like the faintest phantoms, and would otherwise get no EF.
    """
    table = table.dropna(subset="error")
    design, errors = pd.DataFrame(list(table.clues)), np.log(table.error.to_numpy() + 1e-3)
    found = (examine_frames(video(name), model=left_out_model(name, folds)) for name in OUTLINED)
    real = pd.DataFrame([clues(one.tracking, beats_of(one)) for one in found])
    count, each = len(design), np.eye(len(design))
    fit = optimize.linprog(
        np.repeat([0, 0.9, 0.1], [design.shape[1], count, count]),
        np.hstack([real, np.zeros((len(real), 2 * count))]),
        np.full(len(real), np.log(REAL_HALF_WIDTH)),
        np.hstack([design, each, -each]),
        errors,
        [(LEAST_WEIGHTS.get(name), None) for name in design] + [(0, None)] * 2 * count,
    )
    return dict(zip(design, fit.x.round(2).tolist(), strict=False))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=700_000)
    parser.add_argument("--count", type=int, default=900)
    parser.add_argument("--model", default="compact")
    parser.add_argument("--calibrate", nargs="+", metavar="FOLD")
    options = parser.parse_args()
    use_one_thread()
    first = 600_000 if options.calibrate else options.first_seed
    with process_pool(core_count()) as pool:
        table = pd.DataFrame(
            pool.map(partial(examined, options.model), range(first, first + options.count))
        )
    print(calibrate(table, options.calibrate)) if options.calibrate else report(table)


if __name__ == "__main__":
    main()
