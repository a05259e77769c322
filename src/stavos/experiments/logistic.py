"""The four-parameter dose-response curve."""

import numpy as np

from stavos.arrays import Floats


def logistic(
    doses: Floats, baseline: float, plateau: float, log_ec50: float | Floats, hill: float | Floats
) -> Floats:
    """`baseline` at dose 0, `plateau` at a saturating one."""
    steepness = hill * (np.log(np.maximum(doses, 1e-300)) - log_ec50)
    return np.asarray(baseline + (plateau - baseline) * (0.5 + 0.5 * np.tanh(steepness / 2)))
