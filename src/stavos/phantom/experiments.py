"""Drawn experiments with no videos: rates whose effects and EC50 are known."""

from dataclasses import dataclass

import numpy as np

from stavos.experiments.logistic import logistic
from stavos.experiments.plate import (
    COLUMNS,
    ROWS,
    Design,
    Place,
    Plate,
    PlateMap,
    Treatment,
    WellResult,
)
from stavos.results import Status, Summary

DOSES = np.geomspace(0.1, 100, 7)


@dataclass(frozen=True)
class Trial:
    #: Of each dose on each plate.
    embryos: int = 4
    vehicles: int = 8
    plates: int = 1
    paired: bool = False
    #: The share by which a saturating dose lowers the rate.
    effect: float = 0.4
    ec50: float = 3.0
    hill: float = 1.5
    #: SDs, as shares of the rate: between embryos, between two films of one, and between plates.
    embryo_sd: float = 0.07
    film_sd: float = 0.04
    plate_sd: float = 0.15
    deaths: float = 0.05


def drawn_experiment(trial: Trial, rng: np.random.Generator) -> Plate:
    doses = np.concatenate([np.zeros(trial.vehicles), np.repeat(DOSES, trial.embryos)])
    names = [f"{ROWS[index // COLUMNS]}{index % COLUMNS + 1:02}" for index in range(len(doses))]
    shares = logistic(doses, 1, 1 - trial.effect, np.log(trial.ec50), trial.hill)
    wells = []
    for plate in range(trial.plates):
        own = 140 * np.exp(
            rng.normal(0, trial.plate_sd) + rng.normal(0, trial.embryo_sd, len(doses))
        )
        dead = rng.random(len(doses)) < trial.deaths
        for loop in (0, 1) if trial.paired else (None,):
            day = np.exp(
                rng.normal(0, trial.plate_sd / 3) + rng.normal(0, trial.film_sd, len(doses))
            )
            rates = own * day * (1 if loop == 0 else shares * ~dead)
            for name, rate in zip(names, rates.tolist(), strict=True):
                found = (
                    Summary(Status.BEATING, "", heart_rate_bpm=rate)
                    if rate
                    else Summary(Status.NO_BEAT, "")
                )
                place = Place(f"{plate}_{name}_{loop}", name, loop=loop)
                wells.append(WellResult(place, f"plate{plate + 1}/{name}.avi", "", found))
    treatments = (
        Treatment(name, "drug", dose) if dose else Treatment(name, "DMSO", 0, "vehicle")
        for name, dose in zip(names, doses.tolist(), strict=True)
    )
    return Plate(
        "trial",
        tuple(wells),
        PlateMap(tuple(treatments)),
        design=Design(baseline_loop=0 if trial.paired else None),
    )


def random_trial(rng: np.random.Generator, effect: float) -> Trial:
    embryos = int(rng.integers(1, 9))
    return Trial(
        embryos=embryos,
        vehicles=int(rng.choice([embryos, 8])),
        plates=int(rng.integers(1, 5)),
        paired=bool(rng.integers(2)),
        effect=effect,
        ec50=float(np.exp(rng.uniform(0, 2))),
        hill=rng.uniform(1, 2.5),
    )
