"""Averages over similarities that are unknown: each uniform on [0, 1].

They are taken by Gauss-Legendre quadrature, which with n points is exact for a polynomial
of degree 2n - 1. Except under adaptive gating, a mean error is linear in rho_b, so one
point is enough there.
"""

from typing import Any, TypeVar

import numpy as np
import xarray as xr

from cl_lib.model import validation
from cl_lib.model.arrays import Array
from cl_lib.model.tasks import TaskPair

__all__ = ["average", "tasks"]

Result = TypeVar("Result", xr.Dataset, xr.DataArray)

MAX_POINTS = 1000


def tasks(n_a: int = 3, n_b: int = 1, **sizes: Any) -> TaskPair:
    """Return a grid of n_a by n_b similarities for `average`. `sizes` go to `TaskPair`.

    >>> tasks(n_a=1, n_b=1, n_x=100)
    TaskPair(rho_a=(0.5,), rho_b=(0.5,), n_x=100, n_s=30, n_y=10, coupling='mix')
    """
    rho_a, _ = _rule(validation.whole_number("n_a", n_a, 1, MAX_POINTS))
    rho_b, _ = _rule(validation.whole_number("n_b", n_b, 1, MAX_POINTS))
    return TaskPair(rho_a, rho_b, **sizes)


def average(result: Result) -> Result:
    """Return the integral over rho_a and rho_b of a result on the grid from `tasks`.

    >>> import cl_lib as cl
    >>> round(60 * float(average(cl.predict(tasks(), cl.Vanilla())).retention), 10)
    43.0
    """
    for name in ("rho_a", "rho_b"):
        points, weights = _rule(result.sizes.get(name, 1))
        if name not in result.dims or not np.allclose(result[name], points):
            raise ValueError(f"average needs a result on the grid of {name} from prior.tasks()")
        result = result.weighted(xr.DataArray(weights, dims=name)).sum(name, skipna=False)
    return result


def _rule(n: int) -> tuple[Array, Array]:
    points, weights = np.polynomial.legendre.leggauss(n)
    return (points + 1) / 2, weights / 2
