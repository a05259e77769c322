"""What must not be pooled, and what must not be claimed."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy import stats

from stavos.experiments.comparison import compare_wells
from stavos.experiments.dose_response import fit_curve
from stavos.experiments.finding import place_of
from stavos.experiments.plate import Design, Place, Plate, PlateMap, WellResult
from stavos.experiments.plate_map import read_plate_map
from stavos.phantom.experiments import Trial, drawn_experiment, random_trial
from stavos.reports.screen import render_screen
from stavos.results import Status, Summary
from stavos.settings import File
from stavos.storage.results import read_table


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
    group = rate_groups(plate_of(rates, ["well,compound", *mapped("A")]))["", "drug"]
    assert (group.embryo_count, group.plate_count, group.percent_of_vehicle) == (2, 2, 50)
    assert group.hit


def test_an_excluded_well_keeps_its_row_and_is_no_hit():
    lines = ["well,compound,Exclude", *mapped("A", "no")[:3], "A4,drug,a bubble"]
    plate = plate_of(row("A", 140, 70), lines)
    statistics = compare_wells(plate)
    assert list(rate_groups(plate)) == [("", "DMSO")]
    assert statistics.warnings == ("1 wells are excluded: A04.",)
    assert b"sample,,a bubble" in render_screen(plate, statistics)[0].content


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


def screen_of(rates, lines=(), **design):
    """`rates` is by source. Wells and loops are read from the names, as in a screen."""
    wells = tuple(
        WellResult(
            replace(place_of("", source), name=source),
            source,
            "",
            one if isinstance(one, Summary) else summary(one),
        )
        for source, one in rates.items()
    )
    plate_map = read_plate_map(File("map.csv", "\n".join(lines).encode())) if lines else PlateMap()
    return Plate("plate", wells, plate_map, design=Design.of(**design))


def groups_of(plate, metric="heart_rate_bpm", loop=None):
    found = compare_wells(plate).groups
    return {
        (one.background, one.group): one
        for one in found
        if (one.metric, one.loop) == (metric, loop)
    }


@pytest.mark.parametrize("name", ["plate{}/{}.avi", "Plate_0{}_{}.avi", "day 1/P{}x/{}/heart.avi"])
def test_a_map_may_lay_out_each_plate_its_own_way(name):
    label = "P{}x" if "x/" in name else "{}"
    rates, lines = {}, ["Plate,Well,Compound"]
    for plate, (level, drugged) in enumerate([(140, "A01"), (100, "A04")], 1):
        for step, well in enumerate(("A01", "A02", "A03", "A04")):
            rates[name.format(plate, well)] = level * (0.5 if well == drugged else 1 + step / 100)
            lines.append(f"{label.format(plate)},{well},{'drug' if well == drugged else 'DMSO'}")
    group = groups_of(screen_of(rates, lines))["", "drug"]
    assert (group.plate_count, group.percent_of_vehicle, group.hit) == (
        2,
        pytest.approx(49.3, abs=0.1),
        True,
    )


def test_one_plates_map_may_name_it_as_it_likes():
    plate = screen_of(row("A", 140, 70), ["well,compound,plate", *mapped("A", "barcode 77")])
    assert groups_of(plate)["", "drug"].hit
    assert set(read_table(render_screen(plate, compare_wells(plate))[0].content).plate) == {
        "barcode 77"
    }


def test_a_plate_with_no_vehicle_is_not_compared_with_another():
    rates = row("A", 140, 140, "plate1/") | {"plate2/A04": 100, "plate2/A05": 100}
    found = compare_wells(screen_of(rates, ["well,compound", *mapped("A"), "A5,other"]))
    assert not any(one.hit for one in found.groups)
    assert any("no beating control" in one and "plate2" in one for one in found.warnings)


FISH = {
    f"{line}/fish {n}.avi": rate + n
    for line, rate in (("wt", 140), ("mutant", 100))
    for n in range(1, 5)
}


@pytest.mark.parametrize(
    ("lines", "design"),
    [
        ((), {}),
        ((), {"by": "Folder", "control": "WT"}),
        (["File;Genotype", *(f"{one};{one.split('/')[0]}" for one in FISH)], {}),
        (
            [
                "file,kind",
                *(f"D:\\{one[:-4]},{one.split('/')[0]}".replace("/", "\\") for one in FISH),
            ],
            {"by": "kind", "control": "wt"},
        ),
    ],
)
def test_fish_in_folders(lines, design):
    groups = groups_of(screen_of(FISH, lines, **design))
    expected = stats.ttest_ind(*np.reshape(list(FISH.values()), (2, 4)), equal_var=False).pvalue
    assert (groups["", "wt"].is_control, groups["", "mutant"].embryo_count) == (True, 4)
    assert groups["", "mutant"].p_value == pytest.approx(expected)


def test_folders_of_wells_may_be_groups():
    rates = row("A", 140, 140, "wt/") | row("A", 100, 100, "mutant/")
    assert groups_of(screen_of(rates, by="folder", control="wt"))["", "mutant"].hit


def test_other_columns_are_compared_within_and_pooled_ones_are_named():
    lines = [
        "well,compound,genotype,tank",
        *mapped("A", "wt", "1"),
        *mapped("B", "mut", "1"),
        *mapped("C", "mut", "2"),
    ]
    plate = screen_of(
        row("A", 140, 70) | row("B", 90, 45) | row("C", 90, 45),
        lines,
        by="genotype,compound",
        control="wt",
    )
    assert {
        key: round(one.percent_of_vehicle)
        for key, one in groups_of(plate).items()
        if key[1] == "mut"
    } == {("DMSO", "mut"): 64, ("drug", "mut"): 64}
    assert "pool over these columns of the map: tank." in " ".join(compare_wells(plate).warnings)


@pytest.mark.parametrize("name", ["{well}_loop{loop}.avi", "{when}/{well}.avi"])
def test_each_embryo_is_compared_with_its_own_baseline(name):
    """Embryos that were slow all along are no hit, and fast ones that the drug slowed are."""
    rng, rates, lines = np.random.default_rng(0), {}, ["well,compound"]
    for letter, compound, before, share in (
        ("A", "DMSO", 140, 1),
        ("B", "inert", 100, 1),
        ("C", "drug", 175, 0.8),
    ):
        for well in (f"{letter}0{column}" for column in range(1, 5)):
            own = before * rng.normal(1, 0.03)
            rates[name.format(well=well, loop=0, when="before")] = own
            rates[name.format(well=well, loop=1, when="after")] = (
                own * share * rng.normal(1.1, 0.01)
            )
            lines.append(f"{well},{compound}")
    plate = screen_of(rates, lines, baseline_loop=0)
    assert {one.hit for one in groups_of(plate, loop=0).values()} == {None}
    after = groups_of(plate, loop=1)
    assert (after["", "inert"].hit, after["", "drug"].hit) == (False, True)
    assert after["", "drug"].percent_of_vehicle == pytest.approx(80, abs=1.5)


@pytest.mark.parametrize("last", [["A4,drug,,loop 1: a bubble"], ["A4,drug,,", "A4,,1,a bubble"]])
def test_one_loop_of_a_well_can_be_excluded(last):
    rates = {
        f"{well}_loop{loop}": rate for well, rate in row("A", 140, 70).items() for loop in (0, 1)
    }
    plate = screen_of(rates, ["well,compound,loop,exclude", *mapped("A")[:3], *last])
    assert [("", "drug") in groups_of(plate, loop=loop) for loop in (0, 1)] == [True, False]
    wells = read_table(render_screen(plate, compare_wells(plate))[0].content)
    assert wells.dropna(subset="excluded")[["well", "loop", "compound"]].values.tolist() == [
        ["A04", 1, "drug"]
    ]


def test_withheld_efs_are_called_a_biased_sample():
    def beating(ef):
        return Summary(Status.BEATING, "", heart_rate_bpm=140.0, ef_percent=ef)

    efs = {"A01": 40.0, "A02": 42.0, "A03": 41.0, "B01": 41.0, "B02": None, "B03": None}
    lines = ["well,compound", *(f"{well},{'DMSO' if well < 'B' else 'drug'}" for well in efs)]
    plate = screen_of({well: beating(ef) for well, ef in efs.items()}, lines)
    assert "biased sample" in groups_of(plate, "ef_percent")["", "drug"].note
    assert "no EF in: drug." in " ".join(compare_wells(plate).warnings)


def test_a_single_chance_death_is_no_hit():
    rates = {f"A{column:02}": 138 + column % 5 for column in range(1, 13)} | {"A11": 0, "A12": 0}
    lines = ["well,compound", *(f"A{n},DMSO" for n in range(1, 10)), "A10,a", "A11,a", "A12,b"]
    assert not any(one.hit for one in compare_wells(screen_of(rates, lines)).groups)


def test_drawn_experiments_keep_their_error_rates():
    """A small part of `python -m benchmarks.experiments errors`."""
    false_hits, covered = [], []
    for seed in range(80):
        rng = np.random.default_rng([99, seed])
        trial = random_trial(rng, 0.4 * (seed % 2))
        found = compare_wells(drawn_experiment(trial, rng))
        curve = found.curves[0]
        assert not (trial.effect and curve.has_effect is False)
        false_hits += [] if trial.effect else [any(one.hit for one in found.groups)]
        covered += [curve.ec50_low < trial.ec50 < curve.ec50_high] if curve.ec50 else []
    assert sum(false_hits) <= 5 and len(covered) >= 30 and np.mean(covered) >= 0.85


@given(st.permutations(range(3)), st.floats(0.3, 3))
@settings(max_examples=8)
def test_neither_the_order_nor_a_plates_own_level_changes_a_test(order, factor):
    plate = drawn_experiment(Trial(2, 3, 3), np.random.default_rng(1))
    plates = [[one for one in plate.wells if one.source.startswith(f"plate{n + 1}")] for n in order]
    plates[0] = [
        replace(one, summary=summary((one.summary.heart_rate_bpm or 0) * factor))
        for one in plates[0]
    ]
    changed = replace(plate, wells=tuple(one for some in plates for one in some))
    first, second = (
        [one.p_value for one in groups_of(each).values()][1:] for each in (plate, changed)
    )
    assert second == pytest.approx(first)


@given(st.data())
@settings(max_examples=30, phases=[Phase.generate])
def test_any_small_experiment_has_a_row_for_each_well_and_no_crash(data):
    """However few of its wells were filmed, beat or are in the map."""
    sources = [
        f"{plate}{well}{loop}"
        for plate in ("", "p2/")
        for well in ("A01", "A02", "B01", "fish")
        for loop in ("", "_loop1")
    ]
    outcomes = st.sampled_from(
        [140, 90, 0, *(Summary(one, "") for one in (Status.FAILED, Status.EMPTY))]
    )
    rates = data.draw(st.dictionaries(st.sampled_from(sources), outcomes))
    rows = st.lists(
        st.sampled_from(["A1,DMSO,0,wt,", "A2,drug,1,,x", "B1,drug,2,mut,", "B2,,,,"]),
        min_size=1,
        unique=True,
    )
    lines = data.draw(
        st.just([]) | rows.map(lambda some: ["well,compound,dose,line,exclude", *some])
    )
    by = data.draw(
        st.sampled_from([(), "folder", "plate", *["line", "compound,dose"] * bool(lines)])
    )
    plate = screen_of(
        rates,
        lines,
        by=by,
        control=data.draw(st.sampled_from([None, "wt"])),
        baseline_loop=data.draw(st.sampled_from([None, 0, 1])),
    )
    with patch("stavos.reports.figures.Figure.savefig"):
        files = render_screen(plate, compare_wells(plate))
    assert sorted(read_table(files[0].content).source) == sorted(rates)
