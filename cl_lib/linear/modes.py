"""Gradient descent along one eigenvector of a quadratic loss."""

import numpy as np
from numpy.typing import ArrayLike

from cl_lib.model.arrays import Array


def progress(curvature: Array, steps: ArrayLike, lr: float) -> Array:
    """Return (1 - (1 - lr h)^n) / h: how far n steps go, per unit of initial gradient."""
    rate, n = np.broadcast_arrays(lr * curvature, np.asarray(steps, dtype=float))
    # 1 - rate would round a slow mode's progress away.
    slow = -np.expm1(n * np.log1p(-np.minimum(rate, 0.5)))
    covered = np.where(rate < 0.5, slow, 1 - (1 - rate) ** n)
    return lr * np.divide(covered, rate, out=n.copy(), where=rate != 0)
