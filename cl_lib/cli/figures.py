"""The command that writes the paper's figures."""

import json
from pathlib import Path
from typing import Any

import click

from cl_lib.cli import options


@click.command()
@click.argument("number", type=int)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="figures",
    help="The folder to write into.",
)
@click.option(
    "--format",
    "image_format",
    type=click.Choice(["png", "pdf", "svg"]),
    default="png",
    help="The kind of image.",
)
@options.profile
@options.data
@click.option(
    "--recompute",
    is_flag=True,
    help="Run the slow panels (4D, 6D) afresh, in place of reading them.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the two paths as JSON.")
def figure(number: int, out: Path, as_json: bool, **given: Any) -> None:
    """Write one of the paper's figures, and its numbers as CSV.

    \b
    NUMBER is the paper's:
      1  the model, and the two kinds of similarity on real digits
      2  transfer and retention under vanilla learning
      3  random activity gating
      4  adaptive gating, plasticity gating and the soft threshold
      5  the Euclidean penalty
      6  the Fisher penalty and its diagonal
      8  the three phases of random gating
      9  the best Euclidean penalty

    The linear model always runs at the paper's sizes, whatever the profile.

    \b
    Example:
      cl-lib figure 2 --out figures
    """
    from cl_lib import figures

    image, table = figures.save(number, out, **given)
    click.echo(
        json.dumps({"image": str(image), "csv": str(table)}) if as_json else f"{image}\n{table}"
    )
