"""The few main ways in which pictures differ."""

import numpy as np

from stavos.arrays import Array, Floats

#: Subspace iteration carries this many more directions than are wanted, through so many rounds.
_SPARE, _ROUNDS = 6, 4


def main_components(products: Array, count: int) -> tuple[Floats, Floats]:
    """The largest eigenvalues of a Gram matrix, rising, and their vectors as columns.

    Solving for all of them takes ten times as long.
    """
    products = products.astype(float)
    basis = np.random.default_rng(0).standard_normal((len(products), count + _SPARE))
    for _ in range(_ROUNDS):
        basis = np.linalg.qr(products @ (products @ basis))[0]
    strengths, ways = np.linalg.eigh(basis.T @ products @ basis)
    return strengths[-count:], basis @ ways[:, -count:]
