"""How a design was understood, and what is amiss with it, in words."""

from collections.abc import Iterable, Iterator

from stavos.experiments.normalising import EVERY_BACKGROUND, Normalised
from stavos.experiments.plate import EXCLUSIONS
from stavos.experiments.significance import LEAST_CONTROLS
from stavos.experiments.tidy import GROUP, Experiment, withholds

_LISTED, _MOST_GROUPS = 12, 30


def listed(names: Iterable[object]) -> str:
    some = [str(one) for one in names]
    return ", ".join(some[:_LISTED]) + " ..." * (len(some) > _LISTED)


def group_name(background: str, group: str) -> str:
    return f"{group} ({background})" if background else group


def describe_design(experiment: Experiment) -> Iterator[str]:
    """Lines for the terminal. They need no result."""
    design, embryos = experiment.design, experiment.embryos.drop_duplicates("embryo")
    plates, loops = experiment.hearts["plate"].unique().tolist(), experiment.loops
    sizes = (
        embryos[embryos["group"] != ""]
        .groupby(["background", "group", "is_control"], sort=False)
        .size()
    )
    if len(plates) < 2 and sizes.empty:
        return
    yield f"{len(plates)} plates: {listed(plates)}" if len(plates) > 1 else "1 plate"
    if len(loops) > 1:
        baseline = f"; each embryo is paired with itself in loop {design.baseline_loop}"
        yield f"{len(loops)} loops: {listed(loops)}" + baseline * (design.baseline_loop is not None)
    yield f"{len(sizes)} groups, by {experiment.grouped_by}:"
    rows = sizes.reset_index(name="n").sort_values("is_control", ascending=False, kind="stable")
    for background, group, is_control, size in rows.head(_MOST_GROUPS).to_numpy().tolist():
        yield f"  {group_name(background, group)}: n = {size}" + ", control" * is_control
    if len(sizes) > _MOST_GROUPS:
        yield f"  and {len(sizes) - _MOST_GROUPS} more"
    if excluded := experiment.hearts["excluded"].sum():
        yield f"{excluded} excluded"


def design_faults(experiment: Experiment) -> Iterator[str]:
    """What cannot be meant, once every recording is there."""
    design, hearts, rows = (
        experiment.design,
        experiment.hearts,
        experiment.plate.plate_map.treatments,
    )
    if hearts.empty:
        return
    if rows and not any(one.treatment for one in experiment.placed):
        plates = dict.fromkeys(one.plate for one in rows if one.plate)
        cause = f"its plates ({listed(plates)}) name no folder" if len(plates) > 1 else ""
        cause = cause or "no recording is named for a well or a file that it lists"
        yield f"The map cannot apply: {cause}."
    elif design.control and not hearts["is_control"].any():
        groups = listed(one for one in hearts["group"].unique() if one) or "none"
        yield f"--control {design.control} is no group; the groups are: {groups}."
    if design.baseline_loop is not None and design.baseline_loop not in experiment.loops:
        loops = listed(one for one in experiment.loops if one >= 0) or "none"
        yield f"--baseline-loop {design.baseline_loop} is no loop; the loops are: {loops}."


def design_warnings(experiment: Experiment, normalised: Normalised) -> Iterator[str]:
    yield from _map_warnings(experiment)
    plate, embryos = experiment.plate, normalised.embryos
    if plate.q10 and any(
        one.summary.heart_rate_bpm and one.summary.temperature_c is None for one in plate.wells
    ):
        yield "Recordings with no temperature have no Q10-corrected rate."
    if embryos.empty:
        return
    if pooled := pooled_columns(experiment):
        yield (
            "The groups pool over these columns of the map: "
            f"{listed(pooled)}. Split them with --by."
        )
    if experiment.design.by and not embryos["is_control"].any():
        yield "No group is the control, so nothing is tested; name one with --control."
        return
    if normalised.nested:
        yield (
            "No plate holds both a control and another group, "
            "so a difference between plates would pass for an effect."
        )
    if embryos["is_control"].any() and len(
        borrowing := embryos[embryos["reference"] == EVERY_BACKGROUND]
    ):
        yield (
            "These have no control of their own, and are compared with the others': "
            f"{listed(borrowing['background'].unique())}."
        )
    later, living = embryos[embryos["tested"]], normalised.beating_controls
    counts, blocks = (
        living.groupby(["loop", "reference"]).size(),
        set(map(tuple, living[["loop", "reference", "stratum"]].to_numpy().tolist())),
    )
    for (loop, reference), some in later.groupby(["loop", "reference"]):
        where = f" in loop {loop}" * (len(experiment.loops) > 1) + f" in {reference}" * bool(
            str(reference).strip()
        )
        if (count := counts.get((loop, reference), 0)) < LEAST_CONTROLS:
            kind = "control embryos" if experiment.design.by else "wells with the role vehicle"
            yield f"{count} {kind} have a beating heart{where}; hits need {LEAST_CONTROLS}."
        elif bare := [
            one for one in some["stratum"].unique() if (loop, reference, one) not in blocks
        ]:
            yield (
                f"These plates have no beating control{where}, "
                f"and are left out of the tests: {listed(bare)}."
            )
    if experiment.design.baseline_loop is not None:
        unpaired = later["arrest"].isna() & experiment.embryos.loc[later.index, "arrest"].notna()
        if count := later.loc[unpaired, "embryo"].nunique():
            yield (
                f"{count} embryos have no beating heart in the baseline loop, "
                "and are left out of the tests."
            )


def _map_warnings(experiment: Experiment) -> Iterator[str]:
    rows, pairs = (
        experiment.plate.plate_map.treatments,
        list(zip(experiment.plate.wells, experiment.placed, strict=True)),
    )
    several = len({one.plate for one in experiment.placed}) > 1
    names = [f"{at.plate} " * several + (one.place.well or one.source) for one, at in pairs]
    used = {
        (at.treatment.plate, at.treatment.well, at.treatment.file)
        for _, at in pairs
        if at.treatment
    }
    wells = {(plate, well, "") for plate, well, _ in used if well}
    known = used | wells
    unused = {
        f"{one.plate} " * several + (one.well or one.file)
        for one in rows
        if (one.plate, one.well, one.file) not in known
    }
    for found, fault in (
        (
            {name for name, (_, at) in zip(names, pairs, strict=True) if rows and not at.treatment},
            "are not in the plate map",
        ),
        ({one.strip() for one in unused}, "are in the plate map, and have no recording"),
        ({name for name, (_, at) in zip(names, pairs, strict=True) if at.excluded}, "are excluded"),
    ):
        if found:
            yield f"{len(found)} wells {fault}: {listed(sorted(found))}."


def pooled_columns(experiment: Experiment) -> list[str]:
    """Those of the map that differ within a group."""
    plate_map, hearts = experiment.plate.plate_map, experiment.hearts
    rows = [one.treatment for one in experiment.placed]
    columns = {
        name: [one.extras[index].casefold() if one else "" for one in rows]
        for index, name in enumerate(plate_map.extra_columns)
        if name.lower()
        not in (*EXCLUSIONS, "row", "column", "col", "plate", "file", "loop", "unit", "units")
    }
    table = hearts[["compound", "dose"]].assign(**columns)[
        (hearts["group"] != "") & ~hearts["excluded"]
    ]
    counts = table.groupby([hearts[name] for name in GROUP]).nunique().max()
    return [str(name) for name, count in counts.items() if count > 1]


def withheld_warnings(experiment: Experiment) -> Iterator[str]:
    embryos = experiment.embryos[experiment.embryos["group"] != ""]
    biased = withholds(embryos, [embryos[name] for name in GROUP], "ef_percent")
    if names := dict.fromkeys(group_name(*key[1:]) for key in biased.index[biased]):
        yield (
            f"Many beating hearts have no EF in: {listed(names)}. "
            "Those that have one are a biased sample."
        )
