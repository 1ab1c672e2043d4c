"""Read and write the results that ship in the package, as netCDF."""

from pathlib import Path

import xarray as xr

from cl_lib.model import validation
from cl_lib.sweeps.linear import EXPERIMENTS

FORMAT_VERSION = 1
FOLDER = Path(__file__).parents[1] / "results"


def load(name: str, *, recompute: bool = False) -> xr.Dataset:
    """Return the stored result of a slow experiment, or run it afresh.

    The names are "soft_threshold_prior", "soft_threshold_drift" and "diagonal_fisher_prior".
    `attrs["call"]` lists the calls that made the result.

    >>> load("diagonal_fisher_prior").retention.dims
    ('protocol', 'rho_a', 'rho_b', 'gamma', 'seed')
    """
    validation.one_of("name", name, EXPERIMENTS)
    if validation.flag("recompute", recompute):
        return EXPERIMENTS[name]()
    return read(FOLDER / f"{name}.nc")


def read(path: Path) -> xr.Dataset:
    """Read a stored result, refusing a format that this release does not know."""
    result = xr.load_dataset(path, engine="scipy")
    if (version := result.attrs.get("format_version")) != FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}; this release reads {FORMAT_VERSION}"
        )
    return result


def write(result: xr.Dataset, path: Path) -> None:
    """Store a result. A failed write leaves what was there before."""
    partial = path.with_suffix(".partial")
    try:
        result.assign_attrs(format_version=FORMAT_VERSION).to_netcdf(partial, engine="scipy")
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
