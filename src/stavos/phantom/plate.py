"""A drawn plate: one drug that slows the heart, at a known EC50."""

from pathlib import Path

import numpy as np

from stavos.experiments.logistic import logistic
from stavos.experiments.plate import ROWS
from stavos.phantom.film import Condition, Phantom, film, write_video

EC50 = 3.0
_HEALTHY_BPM, _DRUGGED_BPM = 140.0, 65.0


def write_plate(
    folder: Path,
    rows: int,
    columns: int,
    seed: int = 0,
    conditions: dict[str, Condition] | None = None,
) -> dict[str, Phantom]:
    """Videos and `layout.csv`. The first column is the vehicle."""
    folder.mkdir(parents=True)
    rng = np.random.default_rng(seed)
    doses = np.array([0, *np.geomspace(EC50 / 20, EC50 * 20, columns - 1)])
    rates = logistic(doses, _HEALTHY_BPM, _DRUGGED_BPM, np.log(EC50), 1.5)
    phantoms, lines = {}, ["well,compound,dose (uM),role"]
    for row, column in np.ndindex(rows, columns):
        well = f"{ROWS[row]}{column + 1:02}"
        phantoms[well] = Phantom(
            seed=int(rng.integers(1 << 30)),
            rate_bpm=float(rates[column] * rng.normal(1, 0.02)),
            condition=(conditions or {}).get(well, "healthy"),
            length_s=5,
            width_px=160,
            height_px=128,
            radius_px=22,
        )
        drawn = film(phantoms[well])
        write_video(folder / f"{well}.avi", drawn.frames, drawn.times_s)
        lines.append(
            f"{well},slowamide,{doses[column]:.4g},sample" if column else f"{well},DMSO,0,vehicle"
        )
    (folder / "layout.csv").write_text("\n".join(lines) + "\n")
    return phantoms
