"""The statistics on drawn experiments: false hits, EC50s' intervals, power, and a large screen."""

import argparse
import resource
import time
from collections import Counter
from dataclasses import replace

import numpy as np

from stavos.embedded import LocalStages
from stavos.experiments.analysis import report_screen
from stavos.experiments.comparison import compare_wells
from stavos.experiments.plate import ROWS, Place, Plate, PlateMap, Treatment, WellResult
from stavos.phantom.experiments import DOSES, Trial, drawn_experiment, random_trial
from stavos.results import Beat, Status, Summary
from stavos.storage.sheets import records


def errors(count: int, seed: int) -> None:
    """Half of the experiments have no effect, and half one of 40 %."""
    seen = Counter[str]()
    for number in range(count):
        rng = np.random.default_rng([seed, number])
        trial = random_trial(rng, 0.4 * (number % 2))
        found = compare_wells(drawn_experiment(trial, rng))
        groups = [one for one in found.groups if one.metric == "heart_rate_bpm" and one.loop != 0]
        curve = next(one for one in found.curves if one.metric == "heart_rate_bpm")
        if not trial.effect:
            seen["without an effect"] += 1
            seen["of those, with a false hit"] += any(one.hit for one in groups)
            seen["of those, with a false hit for arrest"] += any(
                one.hit for one in found.groups if one.metric == "arrest"
            )
            seen["of those, with a false EC50"] += bool(curve.ec50)
            continue
        seen["with an effect"] += 1
        seen["of those, called no effect"] += (
            curve.has_effect is False or "No effect" in groups[-1].note
        )
        seen["of those, with an EC50"] += bool(curve.ec50)
        seen["whose interval holds the truth"] += bool(
            curve.ec50 and curve.ec50_low < trial.ec50 < curve.ec50_high
        )
    for name, total in seen.items():
        print(f"{total:6} {name}")


def power(count: int) -> None:
    """How often a dose is a hit, in a series whose three highest doses have the whole effect."""
    print("embryos a dose, plates, paired: % of hits at an effect of 10, 20 and 40 %")
    for embryos, plates, paired in (
        (1, 1, False),
        (2, 1, False),
        (4, 1, False),
        (8, 1, False),
        (4, 3, False),
        (4, 1, True),
    ):
        shares = []
        for effect in (0.1, 0.2, 0.4):
            trial = Trial(embryos, 8, plates, paired, effect, ec50=DOSES[3], hill=10)
            found = (
                compare_wells(drawn_experiment(trial, np.random.default_rng([1, seed])))
                for seed in range(count)
            )
            hits = [
                bool(one.hit)
                for each in found
                for one in each.groups
                if one.metric == "heart_rate_bpm" and one.loop != 0 and one.dose > DOSES[3]
            ]
            shares.append(f"{100 * np.mean(hits):.0f}")
        print(embryos, plates, paired, *shares, flush=True)


def large(plates: int, doses: int) -> None:
    """Plates of 384 wells with 32 vehicles each. A tenth of the compounds act."""
    rng, wells, treatments = np.random.default_rng(0), [], []
    for plate, index in np.ndindex(plates, 384):
        well, (compound, step) = (
            f"{ROWS[index % 16]}{index // 16 + 1:02}",
            divmod(index - 32, doses),
        )
        own = (
            Treatment(well, f"c{plate}-{compound}", 3.0**step)
            if index >= 32
            else Treatment(well, "DMSO", 0, "vehicle")
        )
        treatments.append(replace(own, plate=f"plate{plate}"))
        share = 1 - 0.5 * (compound % 10 == 0) * own.dose / (own.dose + 3 ** ((doses - 1) / 2))
        names = (
            "heart_rate_bpm",
            "ef_percent",
            "fs_minor_percent",
            "edv_px3",
            "sv_px3",
            "arrhythmia_index",
            "atrial_fac_percent",
            "av_delay_ms",
        )
        values = share * rng.normal(1, 0.06, 8) * [140, 45, 20, 3e5, 1e5, 0.02, 30, 150]
        summary = Summary(Status.BEATING, "", **dict(zip(names, values.tolist(), strict=True)))
        summary = Summary(Status.NO_BEAT, "") if rng.random() < 0.05 else summary
        wells.append(
            WellResult(Place(f"{plate}_{well}", well), f"plate{plate}/{well}.avi", "", summary)
        )
    beats = records("beats.csv", Beat, [Beat(*rng.random(21).tolist()) for _ in range(25)]).content
    start_s = time.perf_counter()
    plate = Plate("large", tuple(wells), PlateMap(tuple(treatments)))
    _, files = report_screen(LocalStages(), plate, lambda *_: beats)
    print(
        f"{plates} plates, {doses} doses a compound: {time.perf_counter() - start_s:.0f} s, "
        f"{time.process_time():.0f} s of CPU in all, "
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB, {len(files)} files"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("errors", "power", "large"))
    parser.add_argument("--count", type=int, help="experiments, or plates")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--doses", type=int, default=8)
    options = parser.parse_args()
    if options.part == "errors":
        errors(options.count or 2400, options.seed)
    elif options.part == "power":
        power(options.count or 60)
    else:
        large(options.count or 50, options.doses)


if __name__ == "__main__":
    main()
