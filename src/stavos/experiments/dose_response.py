"""Four-parameter dose-response fits, with no EC50 that the doses cannot support."""

from dataclasses import replace

import numpy as np
from scipy import optimize, stats

from stavos.arrays import Floats
from stavos.experiments.logistic import logistic
from stavos.experiments.plate import DoseResponse

_LEAST_DOSES = 4
_HILL = (0.3, 10.0)
#: A curve must beat a flat line at this level; a plate has many curves.
_SIGNIFICANCE = 0.005
#: There is no effect only if one of this share is ruled out.
_NO_EFFECT = 0.25


def fit_curve(
    compound: str, metric: str, loop: int | None, doses: Floats, responses: Floats
) -> DoseResponse:
    """One point for each embryo, with the vehicle's at dose 0."""
    curve = DoseResponse(
        compound,
        metric,
        loop,
        len(doses),
        doses=tuple(doses.tolist()),
        responses=tuple(responses.tolist()),
    )
    tested = np.log(np.unique(doses[doses > 0]))
    if len(tested) < _LEAST_DOSES or len(doses) < 6:
        return replace(curve, note=f"A fit needs {_LEAST_DOSES} doses with a measured embryo.")
    scale = float(np.abs(responses).max()) or 1.0
    values = responses / scale
    flat = float(np.square(values - values.mean()).sum())

    def residuals(parameters: Floats) -> Floats:
        return logistic(doses, *parameters) - values

    # No metric is below zero, and a share is not above one.
    highest = 1.0 if set(responses) <= {0, 1} else 5.0
    bounds = [0, 0, tested[0] - 5, _HILL[0]], [highest, highest, tested[-1] + 5, _HILL[1]]
    ends = np.clip(
        [values[doses == dose].mean() for dose in (doses.min(), doses.max())], 1e-3, 0.999
    )
    starts = np.percentile(tested, [20, 50, 80])
    fits = (
        optimize.least_squares(residuals, [*ends, start, 1.2], bounds=bounds) for start in starts
    )
    best = min(fits, key=lambda fit: fit.cost)
    baseline, plateau, log_ec50, hill = best.x.tolist()
    freedom = len(doses) - 4
    variance = max(2 * best.cost / freedom, 1e-12)
    if stats.f.sf((flat - 2 * best.cost) / 3 / variance, 3, freedom) > _SIGNIFICANCE:
        # How far the highest dose may differ from the lowest.
        lowest, *others = (values[doses == dose] for dose in np.unique(doses))
        margin = stats.t.ppf(0.975, freedom) * np.sqrt(
            variance * (1 / len(lowest) + 1 / len(others[-1]))
        )
        possible = abs(others[-1].mean() - lowest.mean()) + margin
        if possible > _NO_EFFECT * (1 if highest == 1 else lowest.mean()):
            return replace(
                curve,
                note="Too few embryos for their scatter to tell whether the dose has an effect.",
            )
        return replace(curve, note="No dose-dependent effect.")

    # A profile interval: unlike one from the covariance, it shows when a plateau was never reached.
    allowed = best.cost + variance * stats.f.ppf(0.95, 1, freedom) / 2

    def excess(fixed: float) -> float:
        def others(parameters: Floats) -> Floats:
            return residuals(np.insert(parameters, 2, fixed))

        lower, upper, start = (np.delete(one, 2) for one in (*bounds, best.x))
        fit = optimize.least_squares(others, start, bounds=(lower, upper))
        return float(fit.cost - allowed)

    outside = tested[0] - np.log(10), tested[-1] + np.log(10)
    if not tested[0] <= log_ec50 <= tested[-1]:
        side = "below" if log_ec50 < tested[0] else "above"
        return replace(curve, note=f"The EC50 lies {side} the tested doses.")
    # A plateau shows in two doses past the EC50, unless the effect can go no further.
    levelled = log_ec50 <= tested[-2] or min(plateau, highest - plateau) < 0.02
    if not levelled or min(map(excess, (outside[0], tested[-1]))) <= 0:
        return replace(
            curve, note="The effect reaches no plateau, so the doses do not fix an EC50."
        )
    low, high = (
        float(np.exp(optimize.brentq(excess, log_ec50, end, xtol=1e-4))) for end in outside
    )
    return replace(
        curve,
        ec50=float(np.exp(log_ec50)),
        ec50_low=low,
        ec50_high=high,
        hill=hill,
        baseline=baseline * scale,
        plateau=plateau * scale,
    )
