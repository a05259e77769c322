"""Where a dose-response curve's marks lie on a logarithmic axis, for the page and the figures."""

from collections.abc import Sequence

import numpy as np

from stavos.arrays import Floats
from stavos.experiments.logistic import logistic
from stavos.experiments.plate import DoseResponse


def foremost_curves(curves: Sequence[DoseResponse], most: int) -> list[DoseResponse]:
    """Those with an effect, with or without an EC50; and then the other curves of the rate."""
    worth = [one for one in curves if one.has_effect or one.metric == "heart_rate_bpm"]
    return sorted(worth, key=lambda one: not one.has_effect)[:most]


class CurveAxis:
    def __init__(self, curve: DoseResponse) -> None:
        self._curve, doses = curve, np.array(curve.doses)
        low, high = np.log10([doses[doses > 0].min(), doses.max()]).tolist()
        zero = low - max(0.5, 0.3 * (high - low))  # where the vehicle is shown
        self.range = zero - 0.15, high + 0.15
        self.points = np.column_stack(
            [np.log10(np.where(doses > 0, doses, 10**zero)), curve.responses]
        )
        self.ticks = {zero: "0"} if (doses == 0).any() else {}
        for dose in np.unique(doses[doses > 0]).tolist():
            if np.log10(dose) - max(self.ticks, default=-np.inf) >= 0.17 * (high - zero):
                self.ticks[float(np.log10(dose))] = np.format_float_positional(
                    dose, 6, fractional=False, trim="-"
                )

    @property
    def interval(self) -> tuple[float, float]:
        assert self._curve.ec50_low and self._curve.ec50_high
        return np.log10(self._curve.ec50_low), np.log10(self._curve.ec50_high)

    @property
    def line(self) -> Floats:
        curve, places = self._curve, np.linspace(*self.range, 80)
        assert (
            curve.ec50 and curve.hill and curve.baseline is not None and curve.plateau is not None
        )
        fitted = logistic(10**places, curve.baseline, curve.plateau, np.log(curve.ec50), curve.hill)
        return np.column_stack([places, fitted])
