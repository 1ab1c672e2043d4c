"""The array type of the linear model, and two small tools for it."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

# Singular values below this fraction of the largest are rounding, and count as zero.
RANK_CUTOFF = 1e-12


def mean_squared(residual: Array) -> Array:
    """Return ||B - W A||² / N_y from the residual B - W A, over any leading axes."""
    return np.einsum("...ij,...ij->...", residual, residual) / residual.shape[-2]


def read_only(array: Array) -> Array:
    """Return a view that a user's method cannot change by accident."""
    view = array.view()
    view.flags.writeable = False
    return view
