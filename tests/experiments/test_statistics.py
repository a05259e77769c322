from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from stavos.experiments.comparison import compare_wells
from stavos.experiments.dose_response import fit_curve
from stavos.experiments.logistic import logistic
from stavos.experiments.plate import ROWS, Place, Plate, PlateMap, Treatment, WellResult
from stavos.results import Flag, Status, Summary

DOSES = np.repeat([0, *np.geomspace(0.1, 100, 7)], 8)
CELLS = [(row, column) for row in range(8) for column in range(12)]


def beating(rate, **values):
    return Summary(Status.BEATING, "", heart_rate_bpm=float(rate), **values)


def plate_of(
    summary_at, treatment_at=lambda row, column: (f"c{column}", 1), loops=(None,), positions=(None,)
):
    """Column 6 is the vehicle."""
    wells, treatments = [], []
    for order, (row, column) in enumerate(CELLS):
        well = f"{ROWS[row]}{column + 1:02}"
        treatments.append(
            Treatment(well, *(("DMSO", 0, "vehicle") if column == 5 else treatment_at(row, column)))
        )
        for loop in loops:
            summary = summary_at(row, column) if loop is None else summary_at(row, column, loop)
            wells += [
                WellResult(Place(f"{well}{loop}{one}", well, one, loop, order), "", "", summary)
                for one in positions
            ]
    return Plate("plate", tuple(wells), PlateMap(tuple(treatments)))


def group(statistics, compound, metric="heart_rate_bpm", loop=None):
    return next(
        one
        for one in statistics.groups
        if (one.compound, one.metric, one.loop) == (compound, metric, loop)
    )


def test_scores_against_their_definitions():
    rates = np.random.default_rng(0).normal(140, 4, (8, 12)) - 60 * (np.arange(12) == 2)
    plate = plate_of(
        lambda *at: beating(rates[at]),
        lambda _, column: (f"c{column}", 1, "positive" if column == 2 else "sample"),
    )
    found, ours, vehicle = compare_wells(plate), rates[:, 2], rates[:, 5]
    one, difference, sds = (
        group(found, "c2"),
        ours.mean() - vehicle.mean(),
        (ours.std(ddof=1), vehicle.std(ddof=1)),
    )
    assert one.percent_of_vehicle == pytest.approx(100 * ours.mean() / np.median(vehicle))
    assert one.robust_z == pytest.approx(
        (ours.mean() - np.median(vehicle)) / (1.4826 * stats.median_abs_deviation(vehicle)),
        rel=1e-4,
    )
    assert one.ssmd == pytest.approx(difference / np.hypot(*sds))
    assert one.z_prime == pytest.approx(1 - 3 * sum(sds) / abs(difference))
    assert one.p_value == pytest.approx(stats.ttest_ind(ours, vehicle, equal_var=False).pvalue)
    assert (one.hit, group(found, "c3").hit) == (True, False)
    assert group(found, "c3").note == "No effect of 25 % or more."
    assert found.warnings == ()


def test_plates_with_no_effect_rarely_have_a_hit_or_a_warning():
    plates = [np.random.default_rng(seed).normal(140, 6, (8, 12)) for seed in range(40)]
    found = [
        compare_wells(plate_of(lambda *at, rates=rates: beating(rates[at]))) for rates in plates
    ]
    assert sum(any(one.hit for one in each.groups) for each in found) <= 3
    assert sum(bool(each.warnings) for each in found) <= 1


def test_arrest_pause_and_block_are_findings_and_positions_are_one_embryo():
    def summary(row, column):
        if column == 0:
            return Summary(Status.NO_BEAT if row < 7 else Status.EMPTY, "")
        return beating(
            140 + row, flags=(Flag.PAUSE, Flag.AV_BLOCK) if column == 1 and row < 4 else ()
        )

    found = compare_wells(plate_of(summary, positions=(1, 2)))
    dead = group(found, "c0")
    assert (dead.well_count, dead.embryo_count, dead.arrest_share, dead.mean, dead.hit) == (
        8,
        7,
        1,
        0,
        True,
    )
    assert group(found, "c0", "arrest").hit
    assert (group(found, "c1").pause_share, group(found, "c1").block_share) == (0.5, 0.5)


def test_change_from_the_first_loop_and_q10():
    def summary(row, column, loop):
        return beating(
            (100 + 10 * row) * (0.5 if (column, loop) == (3, 2) else 1), temperature_c=18.0
        )

    found = compare_wells(replace(plate_of(summary, loops=(1, 2)), q10=2))
    assert group(found, "c3", loop=2).change_percent == pytest.approx(-50)
    assert group(found, "c3", loop=1).change_percent is None
    assert found.scores[0].q10_corrected == pytest.approx(200)


@pytest.mark.parametrize("artefact", ["Edge effect", "Drift"])
def test_artefacts_are_warned_of(artefact):
    noise = np.random.default_rng(1).normal(140, 3, (8, 12))
    shift = {
        "Edge effect": lambda r, c: 12 * (r in (0, 7) or c in (0, 11)),
        "Drift": lambda r, c: 3 * r,
    }[artefact]
    (warning,) = compare_wells(plate_of(lambda *at: beating(noise[at] + shift(*at)))).warnings
    assert warning.startswith(artefact)


def fit(ec50, seed, plateau=60):
    responses = logistic(DOSES, 140, plateau, np.log(ec50), 1.3) + np.random.default_rng(
        seed
    ).normal(0, 5, len(DOSES))
    return fit_curve("drug", "heart_rate_bpm", None, DOSES, responses)


def test_the_ec50s_interval_covers_the_truth():
    curves = [fit(3, seed) for seed in range(40)]
    assert np.median([one.ec50 for one in curves]) == pytest.approx(3, rel=0.05)
    assert sum(one.ec50_low < 3 < one.ec50_high for one in curves) >= 35
    assert max(one.ec50_high / one.ec50_low for one in curves) < 1.7


@pytest.mark.parametrize(("ec50", "plateau"), [(0.01, 60), (600, 0), (3, 140)])
def test_no_ec50_outside_the_doses_or_without_an_effect(ec50, plateau):
    assert [
        (one.ec50, bool(one.note)) for one in (fit(ec50, seed, plateau) for seed in range(10))
    ] == [(None, True)] * 10
