"""Print a result as a table or as JSON."""

import json

import click
import numpy as np
import pandas as pd
import xarray as xr

from cl_lib.checks import standard_error

_OWN_DIMS = ("seed", "stage", "task", "step")


def require_json_for_curves(curves: bool, as_json: bool) -> None:
    """Refuse to compute curves that the table would not show."""
    if curves and not as_json:
        raise click.UsageError("--curves needs --json, because the table has no room for them")


def caution(message: object) -> None:
    """Print one line on stderr about something that does not stop the command."""
    click.echo(f"cl-lib: caution: {message}", err=True)


def runs(result: xr.Dataset) -> str:
    """Say how many runs a result has, and from which seed."""
    count = result.sizes["seed"]
    return f"{count} {'run' if count == 1 else 'runs'} from seed {result.attrs['seed']}"


def show(result: xr.Dataset, title: str, as_json: bool) -> None:
    """Print a row for each grid point: means over the seeds, and their standard errors."""
    summary = _summary(result)
    grid = [str(dim) for dim in result.error.dims if dim not in _OWN_DIMS]
    records = []
    for index in np.ndindex(*(summary.sizes[dim] for dim in grid)):
        point = summary.isel(dict(zip(grid, index, strict=True)))
        records.append({name: point[name].values.tolist() for name in [*grid, *summary.data_vars]})
    if as_json:
        steps = {"step": result.step.values.tolist()} if "step" in result.dims else {}
        report = {"settings": result.attrs, **steps, "results": records}
        click.echo(json.dumps(report, allow_nan=False))
        return
    scalars = [name for name, value in records[0].items() if not isinstance(value, list)]
    click.echo(title)
    # Adding zero turns -0.0 into 0.0.
    table = pd.DataFrame(records, columns=scalars).round(4) + 0.0
    table[grid] = [[f"{record[name]:.10g}" for name in grid] for record in records]
    click.echo(table.to_string(index=False, float_format="{:.4f}".format))


def _summary(result: xr.Dataset) -> xr.Dataset:
    if "seed" not in result.dims:
        return result
    summary = xr.Dataset()
    for name, samples in result.data_vars.items():
        summary[name] = samples.mean("seed")
        if result.sizes["seed"] > 1:
            summary[f"{name}_se"] = standard_error(samples)
    return summary
