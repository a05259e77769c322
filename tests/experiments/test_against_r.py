"""The tables in tables/ are drawn, apart from ryegrass.csv: root lengths by Inderjit, Streibig and
Olofsdotter (2002), for which R's drc package gives an ED50 of 3.058.
"""

import subprocess
from pathlib import Path

import pandas as pd
import pytest

from stavos.experiments.comparison import compare_wells
from stavos.experiments.dose_response import fit_curve
from stavos.experiments.plate import Design, Place, Plate, PlateMap, Treatment, WellResult
from stavos.results import Status, Summary
from tests.processes import program

TABLES = Path(__file__).parent / "tables"


def plate_of(table):
    loops = {0: "before", 1: "rate"} if "before" in table else {None: "rate"}
    wells = (
        WellResult(
            Place(f"{row['plate']}{row['well']}{loop}", row["well"], loop=loop),
            f"{row['plate']}/{row['well']}.avi",
            "",
            Summary(
                Status.BEATING if row[column] else Status.NO_BEAT,
                "",
                heart_rate_bpm=row[column] or None,
            ),
        )
        for row in table.to_dict("records")
        for loop, column in loops.items()
    )
    doses = dict(zip(table.well, table.dose, strict=True))
    treatments = (
        Treatment(well, "drug", dose, "sample" if dose else "vehicle")
        for well, dose in doses.items()
    )
    return Plate(
        "",
        tuple(wells),
        PlateMap(tuple(treatments)),
        design=Design(baseline_loop=0 if 0 in loops else None),
    )


@pytest.mark.parametrize("name", ["one_plate", "duplicates", "three_plates", "paired"])
def test_p_values_and_fits(name):
    command = [program("Rscript"), Path(__file__).with_name("reference.R"), TABLES / f"{name}.csv"]
    lines = (line.split() for line in subprocess.check_output(command, text=True).splitlines())
    theirs = {kind: list(map(float, values)) for _, kind, *values in lines}
    found = compare_wells(plate_of(pd.read_csv(TABLES / f"{name}.csv")))
    rates, arrests = (
        [one for one in found.groups if one.metric == metric and one.p_value is not None]
        for metric in ("heart_rate_bpm", "arrest")
    )
    assert [one.p_value for one in rates] == pytest.approx(theirs["p"], rel=1e-6, abs=0)
    assert [one.q_value for one in rates] == pytest.approx(theirs["q"], rel=1e-6, abs=0)
    assert [one.p_value for one in arrests] == pytest.approx(theirs["arrest"], rel=1e-6)
    curve = found.curves[0]
    # R fits the plates' factors together with the curve, and we fit them first.
    tolerance = 0.02 if name == "three_plates" else 0.002
    assert [curve.ec50, curve.ec50_low, curve.ec50_high] == pytest.approx(
        theirs["ec50"], rel=tolerance
    )


def test_the_published_ed50_of_ryegrass():
    table = pd.read_csv(TABLES / "ryegrass.csv")
    curve = fit_curve("ferulic acid", "root", None, table.dose.to_numpy(), table.root.to_numpy())
    assert curve.ec50 == pytest.approx(3.058, abs=0.001)
