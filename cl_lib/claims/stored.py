"""The stored MNIST sweeps that claims are tested on, and ways to compare penalties in them."""

from functools import partial

import numpy as np
import xarray as xr

from cl_lib import sweeps
from cl_lib.claims.claim import claim
from cl_lib.model.arrays import Array

STORED = "Stored runs at the laptop profile"
FRESH = (
    "The figure's runs were too few to settle this, so we fixed a larger number and stored as many "
    "new runs at the laptop profile, from seed 1"
)

# Every network that these claims are tested on is narrower than the paper's.
network_claim = partial(claim, reduced=True)


def laptop(name: str) -> xr.Dataset:
    """Return a sweep at the profile that every sweep is stored at."""
    return sweeps.load(name, profile="laptop")


def peak(retention: xr.DataArray) -> xr.DataArray:
    """Return the runs at the strength where their mean is highest."""
    best = retention.mean("seed", skipna=False).argmax("strength")
    return retention.isel(strength=best).drop_vars("strength")


def at_equal_error(retention: xr.DataArray, paid: xr.DataArray, price: float) -> xr.DataArray:
    """Return the retention at the strength where what task 2 has paid reaches the price.

    It is interpolated between the strengths that did not diverge, run by run. A curve that never
    pays so much gives its last point, which understates it.
    """

    def interpolate(x: Array, y: Array) -> float:
        stable = np.isfinite(x)
        return float(np.interp(price, np.maximum.accumulate(x[stable]), y[stable]))

    found: xr.DataArray = xr.apply_ufunc(
        interpolate, paid, retention, input_core_dims=[["strength"], ["strength"]], vectorize=True
    )
    return found


def by_variant(values: xr.DataArray) -> list[xr.DataArray]:
    """Split into the penalties' values, in the order Euclidean, layer-wise, diagonal."""
    return [values.sel(variant=name, drop=True) for name in values.variant.values]
