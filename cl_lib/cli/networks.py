"""The commands for MNIST. They import torch only once they run, which keeps the others quick."""

import json
from pathlib import Path
from typing import Any

import click

from cl_lib.cli import options, report


@click.command()
@options.grid_option("--rho-a", "The fraction of pixels that stay in place, in [0, 1].", "0.8")
@options.grid_option("--rho-b", "The fraction of the readout that is kept, in [0, 1].", "0.3")
@options.profile
@click.option("--n-seeds", type=int, help="The number of runs.  [default: 3; 10 for paper]")
@options.seed
@click.option("--device", default="auto", help="cuda, cuda:N, mps or cpu; auto takes the first.")
@options.data
@options.curves
@options.as_json
def train(rho_a: Any, rho_b: Any, as_json: bool, **given: Any) -> None:
    """Transfer and retention of a network on two MNIST tasks.

    Prints means over the runs; a column that ends in _se is a standard error.

    \b
    Examples:
      cl-lib train --rho-a 1 --rho-b 0
      cl-lib train --rho-a 0,1 --rho-b 0,1 --profile laptop --json
    """
    from cl_lib import networks

    report.require_json_for_curves(given["curves"], as_json)
    result = networks.train(networks.LatentMNIST(rho_a, rho_b), progress=True, **given)
    title = (
        f"Latent MNIST at rho_a={rho_a}, rho_b={rho_b}: {result.attrs['profile']} profile, "
        f"{report.runs(result)}, on {result.attrs['device']}"
    )
    report.show(result, title, as_json)


@click.command()
@click.option(
    "--data",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder to fill or to verify.  [default: CL_LIB_DATA, or the cache]",
)
@click.option(
    "--mirror",
    "mirrors",
    multiple=True,
    metavar="URL",
    help="Download from here in place of the public mirrors. May be repeated.",
)
@click.option("--offline", is_flag=True, help="Only verify the files; download nothing.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def data(folder: Path | None, mirrors: tuple[str, ...], offline: bool, as_json: bool) -> None:
    """Download the full MNIST set (11 MB) and verify it.

    Files that are already there are verified, not fetched again. They may be plain or
    gzipped IDX files, or in torchvision's layout. The quick profile needs none of this.

    \b
    Examples:
      cl-lib data
      cl-lib data --data ~/datasets/MNIST --offline
    """
    from cl_lib.networks import download_mnist, load_mnist, mnist

    folder = mnist.data_folder(folder)
    if not offline:
        download_mnist(folder, mirrors=mirrors or None, progress=True)
    digits = load_mnist(folder)
    n_train, n_test = len(digits.train_labels), len(digits.test_labels)
    if as_json:
        found = {"folder": str(folder), "train": n_train, "test": n_test}
        click.echo(json.dumps(found | {"checksum": digits.checksum}))
    else:
        click.echo(
            f"MNIST is verified in {folder}: {n_train:,} training and {n_test:,} test digits"
        )
