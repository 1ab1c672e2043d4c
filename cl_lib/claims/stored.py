"""The stored MNIST sweeps that claims are tested on, and ways to compare penalties in them."""

import numpy as np
import xarray as xr

from cl_lib import sweeps
from cl_lib.model.arrays import Array

STORED = "Stored runs at the laptop profile"


def laptop(name: str) -> xr.Dataset:
    """Return a sweep at the profile that every sweep is stored at."""
    return sweeps.load(name, profile="laptop")


def peaks(result: xr.Dataset) -> list[xr.DataArray]:
    """Return the Euclidean, layer-wise and diagonal runs at the top of their retention curves."""
    best = result.retention.mean("seed", skipna=False).argmax("strength")
    return by_metric(result.retention.isel(strength=best).drop_vars("strength"))


def at_equal_error(result: xr.Dataset, price: float) -> list[xr.DataArray]:
    """Return each metric's retention where task 2's error is `price` above the weakest λ's.

    It is interpolated between the strengths that did not diverge, run by run. A curve that never
    pays so much gives its last point, which understates it.
    """
    error = result.error.sel(stage=2, task=1, drop=True)
    paid = error - error.sel(variant="layerwise", drop=True).isel(strength=0, drop=True)

    def interpolate(x: Array, y: Array) -> float:
        stable = np.isfinite(x)
        return float(np.interp(price, np.maximum.accumulate(x[stable]), y[stable]))

    retention = xr.apply_ufunc(
        interpolate,
        paid,
        result.retention,
        input_core_dims=[["strength"], ["strength"]],
        vectorize=True,
    )
    return by_metric(retention)


def by_metric(values: xr.DataArray) -> list[xr.DataArray]:
    """Split into the Euclidean, layer-wise and diagonal penalties' values."""
    return [values.sel(variant=name, drop=True) for name in ("euclidean", "layerwise", "diagonal")]
