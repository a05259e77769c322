"""Four-parameter dose-response fits, with no EC50 that the doses cannot support."""

from dataclasses import replace

import numpy as np
from scipy import special

from stavos.arrays import Array, Floats
from stavos.experiments.logistic import logistic
from stavos.experiments.plate import NO_EFFECT, NO_EFFECT_CONFIDENCE, DoseResponse

_LEAST_DOSES = 4
_HILL = (0.3, 10.0)
#: A curve must beat a flat line at this level; a plate has many curves.
_SIGNIFICANCE = 0.005
#: A search tries so many values, and then as many between the best one's neighbours.
_STEPS = np.linspace(0, 1, 11)


def fit_curve(
    compound: str,
    metric: str,
    loop: int | None,
    doses: Floats,
    responses: Floats,
    plates: Array | None = None,
    highest_dose: float = 0,
) -> DoseResponse:
    """One point for each embryo, with the vehicle's at dose 0. Each plate is a block.

    `highest_dose` is the highest that was given, whether or not an embryo was measured at it.
    """
    blocks = np.unique(0 * doses if plates is None else plates, return_inverse=True)[1]
    is_share = bool(np.isin(responses, (0, 1)).all())
    responses = _on_one_scale(doses, responses, blocks) if blocks.any() else responses
    curve = DoseResponse(
        compound,
        metric,
        loop,
        len(doses),
        doses=tuple(doses.tolist()),
        responses=tuple(responses.tolist()),
    )
    tested, freedom = (
        np.log(np.unique(doses[doses > 0])).tolist(),
        len(doses) - 4 - int(blocks.max()),
    )
    if len(tested) < _LEAST_DOSES or freedom < 1:
        return replace(
            curve, note=f"Too few embryos: a fit needs {_LEAST_DOSES} doses and the vehicle."
        )
    scale = float(np.abs(responses).max()) or 1.0
    # No metric is below zero, and a share is not above one.
    values, ceiling = responses / scale, 1.0 if is_share else 5.0
    surface = _Surface(doses, values, blocks, ceiling)
    log_ec50, cost = surface.best(tested[0] - 5, tested[-1] + 5)
    variance = max(cost / freedom, 1e-12)
    bent = special.fdtrc(3, freedom, max(surface.flat - cost, 0) / 3 / variance)
    if min(bent, surface.trend()) > _SIGNIFICANCE:
        # How far any of the two highest doses may differ from the lowest.
        lowest, *others = (values[doses == dose] for dose in np.unique(doses))
        margin = special.stdtrit(freedom, (1 + NO_EFFECT_CONFIDENCE) / 2) * np.sqrt(
            variance * (1 / len(lowest) + 1 / len(others[-1]))
        )
        possible = max(abs(one.mean() - lowest.mean()) for one in others[-2:]) + margin
        if possible > NO_EFFECT * (1 if is_share else lowest.mean()) or doses.max() < highest_dose:
            note = "Too few embryos for their scatter to tell whether the dose has an effect."
            return replace(curve, note=note)
        return replace(curve, note="No dose-dependent effect.", has_effect=False)

    curve = replace(curve, has_effect=True)
    if not tested[0] <= log_ec50 <= tested[-1]:
        side = "below" if log_ec50 < tested[0] else "above"
        return replace(curve, note=f"The EC50 lies {side} the tested doses.")
    # A profile interval: unlike one from the covariance, it shows when a plateau was never reached.
    allowed = np.sqrt(variance * special.fdtri(1, freedom, 0.95))
    ends = tested[0] - np.log(10), tested[-1]
    low, high = (surface.bound(log_ec50, end, cost, allowed) for end in ends)
    _, hill, baseline, plateau = (float(one[0]) for one in surface.profile(np.array([log_ec50])))
    # A plateau shows in two doses past the EC50, unless the effect can go no further.
    levelled = log_ec50 <= tested[-2] or min(plateau, ceiling - plateau) < 0.02
    if not levelled or low is None or high is None:
        return replace(
            curve, note="The effect reaches no plateau, so the doses do not fix an EC50."
        )
    return replace(
        curve,
        ec50=float(np.exp(log_ec50)),
        ec50_low=float(np.exp(low)),
        ec50_high=float(np.exp(high)),
        hill=hill,
        baseline=baseline * scale,
        plateau=plateau * scale,
    )


def _on_one_scale(doses: Floats, responses: Floats, blocks: Array) -> Floats:
    """Each plate divided by its own factor, which its vehicle and the doses that it shares give."""
    which, factors = np.unique(doses, return_inverse=True)[1], np.ones(blocks.max() + 1)
    for _ in range(12):
        own = factors[blocks]
        means = (np.bincount(which, own * responses) / np.bincount(which, own**2))[which]
        tiny = 1e-12 * np.square(means).sum() + 1e-300
        factors = (np.bincount(blocks, means * responses) + tiny) / (
            np.bincount(blocks, means**2) + tiny
        )
        factors = np.clip(factors / factors[blocks].mean(), 0.2, 5)
    return np.asarray(responses / factors[blocks])


class _Surface:
    """Sums of squares. Given the EC50 and the slope, the rest is linear and solved outright."""

    def __init__(self, doses: Floats, values: Floats, blocks: Array, ceiling: float) -> None:
        self._doses, which = np.unique(doses, return_inverse=True)
        counts = np.zeros((blocks.max() + 1, len(self._doses)))
        np.add.at(counts, (blocks, which), 1)
        sizes, self._counts, self._ceiling = counts.sum(1), counts.sum(0), ceiling
        within = values - (np.bincount(blocks, values) / sizes)[blocks]
        #: The cost of a flat line on each plate.
        self.flat, self._mean = float(within @ within), float(values.mean())
        # The quadratic form on a shape over the doses, and its product with the values, within
        # plates.
        self._form = np.diag(self._counts) - counts.T @ (counts / sizes[:, None])
        self._product, self._freedom = np.bincount(which, within), len(doses) - len(sizes) - 1

    def trend(self) -> float:
        """The p-value of a straight line over the doses' ranks, which needs fewer embryos."""
        ranks = np.arange(len(self._doses))
        explained = (ranks @ self._product) ** 2 / (ranks @ self._form @ ranks + 1e-12)
        left = max(self.flat - explained, 1e-12) / self._freedom
        return float(special.fdtrc(1, self._freedom, explained / left))

    def _solve(self, log_ec50s: Floats, log_hills: Floats) -> tuple[Floats, Floats, Floats]:
        shape = logistic(self._doses, 0, 1, log_ec50s[:, None, None], np.exp(log_hills)[..., None])
        total, mean = self._counts.sum(), self._mean
        share = shape @ self._counts / total
        spread, product = ((shape @ self._form) * shape).sum(-1) + 1e-12, shape @ self._product
        # Unbounded, and then each end in turn within its bounds.
        cross = total * share * (1 - share) - spread
        plateau = np.clip(mean + product / spread * (1 - share), 0, self._ceiling)
        baseline = (total * mean * (1 - share) - product - cross * plateau) / (
            total * (1 - share) ** 2 + spread
        )
        baseline = np.clip(baseline, 0, self._ceiling)
        plateau = (total * mean * share + product - cross * baseline) / (total * share**2 + spread)
        step = np.clip(plateau, 0, self._ceiling) - baseline
        cost = (
            self.flat
            - 2 * step * product
            + step**2 * spread
            + total * (baseline + step * share - mean) ** 2
        )
        return cost, baseline, baseline + step

    def profile(self, log_ec50s: Floats, rounds: int = 4) -> tuple[Floats, Floats, Floats, Floats]:
        """For each EC50: the least cost, and its slope, baseline and plateau."""
        rows = np.arange(len(log_ec50s))
        low, high = (np.full(len(rows), np.log(end)) for end in _HILL)
        for _ in range(rounds):
            hills = low[:, None] + (high - low)[:, None] * _STEPS
            cost, baseline, plateau = self._solve(log_ec50s, hills)
            best = cost.argmin(1)
            low, high = (hills[rows, (best + by).clip(0, len(_STEPS) - 1)] for by in (-1, 1))
        return (
            cost[rows, best],
            np.exp(hills[rows, best]),
            baseline[rows, best],
            plateau[rows, best],
        )

    def best(self, low: float, high: float) -> tuple[float, float]:
        """The log EC50 of least cost, and that cost."""
        tried = np.linspace(low, high, 81)
        costs = self.profile(tried, 2)[0]
        # Where a flat line does about as well, no digit of the EC50 matters.
        for _ in range(
            5
            if self.flat - costs.min() > 4 * self.flat / self._freedom
            or costs.min() < self.flat / 2
            else 0
        ):
            best = int(costs.argmin())
            first, last = tried[max(best - 1, 0)], tried[min(best + 1, len(tried) - 1)]
            tried = first + (last - first) * _STEPS
            costs = self.profile(tried, 5)[0]
        return float(tried[costs.argmin()]), max(float(costs.min()), 0)

    def bound(self, start: float, end: float, cost: float, allowed: float) -> float | None:
        """Where the root of the added cost last passes `allowed`; None if it is within at `end`."""
        tried = start + (end - start) * np.append(0, np.geomspace(1e-4, 1, 24))
        for _ in range(2):
            excess = np.sqrt(np.maximum(self.profile(tried)[0] - cost, 0))
            last = int(np.flatnonzero(excess <= allowed).max(initial=0))
            if last == len(tried) - 1:
                return None
            found = float(np.interp(allowed, excess[last : last + 2], tried[last : last + 2]))
            tried = tried[last] + (tried[last + 1] - tried[last]) * _STEPS
        return found
