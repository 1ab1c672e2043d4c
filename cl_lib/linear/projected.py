"""Gradient descent whose steps are multiplied by P = (I + O Oᵀ / c)⁻¹, in closed form.

With Δ = Δ' √P, it is plain descent for Δ' on the features √P A.
"""

from collections.abc import Callable

import numpy as np

from cl_lib.linear.ridge import RidgeDescent
from cl_lib.model.arrays import RANK_CUTOFF, Array


class ProjectedDescent:
    """One task for a batch of runs, with A and the old features O of shape (run, row, column)."""

    def __init__(self, A: Array, old: Array, c: float) -> None:
        self._U, s, _ = np.linalg.svd(old, full_matrices=False)
        is_old = s > RANK_CUTOFF * s[:, :1]
        self._removed = 1 - np.sqrt(np.divide(c, c + s**2, out=np.ones_like(s), where=is_old))
        self.X = self._root_times(A)
        # Where no direction is free, what is left of A is rounding, which must not be fitted.
        sizes = [np.linalg.norm(M, axis=(1, 2)) for M in (self.X, A)]
        self.X[sizes[0] <= RANK_CUTOFF * sizes[1]] = 0.0
        self._plain = RidgeDescent(self.X)

    def curvature(self, harmless: float = 0.0) -> float:
        """Return the batch's largest curvature, or a bound on it that is below `harmless`."""
        return self._plain.curvature(harmless)

    def change(self, R: Array, steps: int | None, lr: float) -> Array:
        """Return Δ after `steps` steps, or at the fixed point."""
        return self._root_times(self._plain.change(R, steps, lr).mT).mT

    def path(self, R: Array, inputs: Array, steps: int, lr: float) -> Callable[[Array], Array]:
        """Return the map from step numbers to Δ @ inputs, with axes (run, step, output, column)."""
        return self._plain.path(R, self._root_times(inputs), steps, lr)

    def _root_times(self, M: Array) -> Array:
        return M - self._U @ (self._removed[..., None] * (self._U.mT @ M))
