"""Read and write a result as netCDF, whole or not at all."""

import os
import uuid
from pathlib import Path

import xarray as xr

FORMAT_VERSION = 1


def read(path: Path) -> xr.Dataset:
    """Read a stored result, refusing a format that this release does not know."""
    try:
        result = xr.load_dataset(path, engine="scipy")
    except (TypeError, ValueError, IndexError) as error:
        raise ValueError(f"{path} is damaged, or is not a result; delete it and rerun") from error
    if (version := result.attrs.get("format_version")) != FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}; this release reads {FORMAT_VERSION}"
        )
    return result


def write(result: xr.Dataset, path: Path) -> None:
    """Store a result. A failed write leaves what was there before."""
    content = result.assign_attrs(format_version=FORMAT_VERSION).to_netcdf(engine="scipy")
    # A name of its own, because two sweeps may be finishing the same piece of work.
    partial = path.with_suffix(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
