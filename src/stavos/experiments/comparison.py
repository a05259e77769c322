"""A screen's statistics: each treatment against the vehicle of the same time point."""

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import product, takewhile

import numpy as np
from scipy import stats

from stavos.arrays import Floats
from stavos.experiments.artefacts import plate_warnings
from stavos.experiments.dose_response import fit_curve
from stavos.experiments.embryos import Embryo, embryos_of, q10_corrected, values_of
from stavos.experiments.plate import (
    FINDINGS,
    METRICS,
    DoseResponse,
    Group,
    Plate,
    Score,
    Statistics,
)

FALSE_DISCOVERY_RATE = 0.05
_LEAST_VEHICLES = 3
_FITTED = ("heart_rate_bpm", "ef_percent", "fs_minor_percent", "sv_px3", "arrest")


def _values(embryos: list[Embryo], metric: str) -> Floats:
    return np.array([one.values[metric] for one in embryos if metric in one.values])


@dataclass(frozen=True)
class _Vehicle:
    """The reference for one metric. Its arrested embryos count under `arrest` alone."""

    values: Floats

    def percent(self, value: float) -> float | None:
        centre = float(np.median(self.values)) if len(self.values) else 0
        return 100 * value / centre if centre else None

    def varies(self, spread: float) -> bool:
        """Tied values differ by rounding alone."""
        return bool(spread > 1e-9 * np.abs(self.values).max())

    def robust_z(self, value: float) -> float | None:
        if len(self.values) < _LEAST_VEHICLES:
            return None
        spread = float(stats.median_abs_deviation(self.values, scale="normal"))
        return float(value - np.median(self.values)) / spread if self.varies(spread) else None


def compare_wells(plate: Plate) -> Statistics:
    embryos = embryos_of(plate)
    loops = sorted({one.loop for one in embryos}, key=lambda loop: loop or 0)
    firsts = {
        one.plate + one.well: one for one in sorted(embryos, key=lambda one: -(one.loop or 0))
    }
    warnings = plate_warnings(plate, embryos)
    scores, groups, curves = list[Score](), list[Group](), list[DoseResponse]()
    for loop, background in product(loops, sorted({one.background for one in embryos})):
        present = [one for one in embryos if (one.loop, one.background) == (loop, background)]
        if not present:
            continue
        # A line that has no vehicle of its own is compared with that of its plate.
        around = [one for one in embryos if (one.loop, one.plate) == (loop, present[0].plate)]
        controls = _vehicles(present) or _vehicles(around)
        living = [one for one in controls if one.values.get("arrest") == 0]
        vehicles = {
            name: _Vehicle(_values(controls if name == "arrest" else living, name))
            for name in METRICS | FINDINGS
        }
        if plate.plate_map.treatments and len(living) < _LEAST_VEHICLES:
            during = f" in loop {loop}" if len(loops) > 1 else ""
            during += f" in {background}" if background else ""
            warnings.append(
                f"{len(living)} wells with the role vehicle have a beating heart{during}; "
                f"hits need {_LEAST_VEHICLES}."
            )
        scores += [score for one in present for score in _scores(one, vehicles, firsts, plate.q10)]
        treated = defaultdict(list)
        for one in present:
            if one.treatment:
                treated[one.treatment.compound, one.treatment.dose, one.treatment.role].append(one)
        for key in sorted(
            treated, key=lambda key: (key[2] != "vehicle", key[0], key[1] or 0, key[2])
        ):
            groups += [_group(key, treated[key], name, vehicles[name], firsts) for name in vehicles]
        curves += [
            replace(one, background=background) for one in _curves(present, controls, living, loop)
        ]
    return Statistics(tuple(scores), _with_hits(groups), tuple(curves), tuple(warnings))


def _vehicles(embryos: list[Embryo]) -> list[Embryo]:
    return [one for one in embryos if one.treatment and one.treatment.role == "vehicle"]


def _change(embryo: Embryo, first: Embryo, metric: str, value: float) -> float | None:
    before = first.values.get(metric) if first is not embryo and metric in METRICS else None
    return 100 * (value / before - 1) if before else None


def _scores(
    embryo: Embryo, vehicles: dict[str, _Vehicle], firsts: dict[str, Embryo], q10: float | None
) -> list[Score]:
    return [
        Score(
            one.place.name,
            metric,
            vehicles[metric].percent(value),
            vehicles[metric].robust_z(value),
            _change(embryo, firsts[embryo.plate + embryo.well], metric, value),
            q10_corrected(one.summary, q10) if metric == "heart_rate_bpm" else None,
            one.heart,
        )
        for one in embryo.recordings
        for metric, value in values_of(one.summary).items()
        if metric in METRICS
    ]


def _group(
    key: tuple[str, float | None, str],
    embryos: list[Embryo],
    metric: str,
    vehicle: _Vehicle,
    firsts: dict[str, Embryo],
) -> Group:
    def mean(values: Floats) -> float | None:
        return float(values.mean()) if len(values) else None

    values, control = _values(embryos, metric), vehicle.values
    changes = [
        _change(one, firsts[one.plate + one.well], metric, one.values[metric])
        for one in embryos
        if metric in one.values
    ]
    group = Group(
        *key,
        loop=embryos[0].loop,
        background=embryos[0].background,
        metric=metric,
        well_count=len(embryos),
        embryo_count=len(_values(embryos, "arrest")),
        measured_count=len(values),
        arrest_share=mean(_values(embryos, "arrest")),
        pause_share=mean(_values(embryos, "pause")),
        block_share=mean(_values(embryos, "block")),
        mean=mean(values),
        sd=float(values.std(ddof=1)) if len(values) > 1 else None,
        change_percent=mean(np.array([one for one in changes if one is not None])),
    )
    if group.mean is None:
        return group
    if metric in METRICS:
        group = replace(
            group,
            percent_of_vehicle=vehicle.percent(group.mean),
            robust_z=vehicle.robust_z(group.mean),
        )
    if group.role == "vehicle" or len(control) < _LEAST_VEHICLES:
        return group
    if metric in FINDINGS:
        counts = [[int(some.sum()), int(len(some) - some.sum())] for some in (values, control)]
        return replace(group, p_value=float(stats.fisher_exact(np.array(counts), "greater").pvalue))

    difference, control_sd = float(values.mean() - control.mean()), float(control.std(ddof=1))
    if not vehicle.varies(control_sd):
        return group
    # A treatment's own few embryos may happen to agree, so it is never taken to vary less than the
    # vehicle. That also lets a single well be tested.
    sd = max(group.sd or 0, control_sd)
    error = np.sqrt(sd**2 / len(values) + control_sd**2 / len(control))
    separated = group.role == "positive" and group.sd is not None and difference
    return replace(
        group,
        ssmd=difference / float(np.hypot(control_sd if group.sd is None else group.sd, control_sd)),
        z_prime=1 - 3 * ((group.sd or 0) + control_sd) / abs(difference) if separated else None,
        p_value=float(2 * stats.t.sf(abs(difference) / error, len(control) - 1)),
    )


def _with_hits(groups: list[Group]) -> tuple[Group, ...]:
    """Benjamini and Hochberg's procedure, over the treatments and time points of each metric."""
    for metric in METRICS | FINDINGS:
        tested = [
            i for i, one in enumerate(groups) if one.metric == metric and one.p_value is not None
        ]
        p_values = np.array([groups[index].p_value for index in tested], float)
        for index, q in zip(tested, stats.false_discovery_control(p_values).tolist(), strict=True):
            groups[index] = replace(groups[index], q_value=q, hit=q <= FALSE_DISCOVERY_RATE)
    return tuple(groups)


def _curves(
    present: list[Embryo], controls: list[Embryo], living: list[Embryo], loop: int | None
) -> list[DoseResponse]:
    series = defaultdict(list)
    for one in present:
        if one.treatment and one.treatment.role != "vehicle" and one.treatment.dose is not None:
            series[one.treatment.compound].append((one.treatment.dose, one))
    curves = []
    for compound, dosed in sorted(series.items()):
        for metric in _FITTED if len({dose for dose, _ in dosed}) > 1 else ():
            untreated = [(0.0, one) for one in (controls if metric == "arrest" else living)]
            points = [(dose, one) for dose, one in untreated + dosed if metric in one.values]
            kept = points if metric == "arrest" else _without_chance_arrests(points)
            doses, responses = np.reshape(
                [(dose, one.values[metric]) for dose, one in kept], (-1, 2)
            ).T
            if doses.any():
                curve = fit_curve(compound, metric, loop, doses, responses)
                if left_out := len(points) - len(kept):
                    remark = f"Arrested hearts left out as chance deaths: {left_out}."
                    curve = replace(curve, note=f"{curve.note} {remark}".strip())
                curves.append(curve)
    return curves


def _without_chance_arrests(points: list[tuple[float, Embryo]]) -> list[tuple[float, Embryo]]:
    """One embryo that died of handling would move an EC50 by a fifth.

    Arrests count as zeros from the dose on at which they are at least half at every dose, if there
    are two of them. The rest have their own curve.
    """
    arrests = defaultdict(list)
    for dose, one in points:
        arrests[dose].append(one.values["arrest"])
    lethal = list(takewhile(lambda dose: np.mean(arrests[dose]) >= 0.5, sorted(arrests)[::-1]))
    lethal = lethal if sum(sum(arrests[dose]) for dose in lethal) >= 2 else []
    return [(dose, one) for dose, one in points if not one.values["arrest"] or dose in lethal]
