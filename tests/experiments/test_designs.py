"""What must not be pooled, and what must not be claimed."""

import numpy as np
import pytest

from stavos.experiments.comparison import compare_wells
from stavos.experiments.dose_response import fit_curve
from stavos.experiments.plate import Place, Plate, WellResult
from stavos.experiments.plate_map import read_plate_map
from stavos.reports.screen import render_screen
from stavos.results import Status, Summary
from stavos.settings import File


def summary(rate):
    return Summary(Status.BEATING, "", heart_rate_bpm=rate) if rate else Summary(Status.NO_BEAT, "")


def plate_of(rates, lines):
    """`rates` is by source, which ends with its well."""
    wells = tuple(
        WellResult(
            Place(source.replace("/", "_"), source[-3:]),
            source,
            "",
            summary(rate),
        )
        for source, rate in rates.items()
    )
    return Plate("plate", wells, read_plate_map(File("map.csv", "\n".join(lines).encode())))


def rate_groups(plate):
    groups = compare_wells(plate).groups
    return {(one.background, one.compound): one for one in groups if one.metric == "heart_rate_bpm"}


def row(letter, vehicle_bpm, drug_bpm, folder=""):
    rates = [vehicle_bpm - 1, vehicle_bpm, vehicle_bpm + 1, drug_bpm]
    return {f"{folder}{letter}0{column}": rate for column, rate in enumerate(rates, 1)}


def mapped(letter, *cells):
    return [
        ",".join([f"{letter}{column}", "drug" if column == 4 else "DMSO", *cells])
        for column in range(1, 5)
    ]


def test_lines_are_compared_with_their_own_vehicle():
    lines = ["well,compound,Line", *mapped("A", "wild type"), *mapped("B", "mutant")]
    groups = rate_groups(plate_of(row("A", 140, 70) | row("B", 90, 90), lines))
    drugged = [groups[line, "drug"] for line in ("wild type", "mutant")]
    assert [(one.percent_of_vehicle, one.hit) for one in drugged] == [(50, True), (100, False)]


def test_one_well_of_two_plates_is_two_embryos():
    rates = row("A", 140, 70, "plate1/") | row("A", 100, 50, "plate2/")
    groups = rate_groups(plate_of(rates, ["well,compound", *mapped("A")]))
    assert [groups[name, "drug"].percent_of_vehicle for name in ("plate1", "plate2")] == [50, 50]


def test_an_excluded_well_keeps_its_row_and_is_no_hit():
    lines = ["well,compound,Exclude", *mapped("A", "no")[:3], "A4,drug,a bubble"]
    plate = plate_of(row("A", 140, 70), lines)
    statistics = compare_wells(plate)
    assert list(rate_groups(plate)) == [("", "DMSO")]
    assert statistics.warnings == ("1 wells are excluded by the plate map: A04.",)
    assert b"sample,a bubble" in render_screen(plate, statistics)[0].content


def test_tied_vehicles_give_no_score_and_no_verdict():
    rates = {"A01": 0.3, "A02": 0.1 + 0.2, "A03": 0.3 + 2e-16, "A04": 0.2}
    group = rate_groups(plate_of(rates, ["well,compound", *mapped("A")]))["", "drug"]
    assert (group.robust_z, group.p_value, group.hit) == (None, None, None)


@pytest.mark.parametrize(
    ("rates", "note"),
    [
        ([140, 150, 110, 125, 70, 75], "Too few embryos"),
        ([140, 141, 139, 140, 141, 140], "No dose"),
    ],
)
def test_too_few_embryos_are_not_no_effect(rates, note):
    curve = fit_curve(
        "drug", "heart_rate_bpm", None, np.array([0, 0.1, 0.3, 1, 3, 10]), np.array(rates, float)
    )
    assert curve.note.startswith(note)


@pytest.mark.parametrize("dead", ["A03", "A05", "A08"])
def test_a_chance_death_in_duplicates_does_not_move_the_ec50(dead):
    doses = dict(enumerate([0, 0.03, 0.1, 0.3, 1, 3, 10, 30], 1))
    wells = {f"{letter}0{column}": dose for letter in "AB" for column, dose in doses.items()}
    noise = iter(np.random.default_rng(0).normal(0, 1, len(wells)))
    rates = {well: 70 + 70 / (1 + dose**1.5) + next(noise) for well, dose in wells.items()}
    lines = [f"{well},{'drug' if dose else 'DMSO'},{dose}" for well, dose in wells.items()]
    curve = compare_wells(plate_of(rates | {dead: 0}, ["well,compound,dose", *lines])).curves[0]
    assert (curve.metric, curve.ec50) == ("heart_rate_bpm", pytest.approx(1, rel=0.07))
