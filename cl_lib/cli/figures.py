"""The command that writes the paper's figures."""

import json
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

import click

from cl_lib.cli import options, report

_FOLDER = click.Path(file_okay=False, path_type=Path)


def _parse_setting(text: str) -> tuple[str, str | int | None]:
    from cl_lib.sweeps import slurm

    name, equals, value = text.partition("=")
    name = name.replace("-", "_")
    if equals and not value and name in slurm.DEFAULTS | slurm.GPU_DEFAULTS:
        return name, None
    if not (name and value):
        raise ValueError(f"{text!r} is not NAME=VALUE, as in partition=short")
    return name, int(value) if value.isdecimal() else value


sweep_options = options.Together(
    click.option(
        "--work",
        "folder",
        type=_FOLDER,
        help="Where a sweep saves each finished piece, to resume from.  [default: OUT/runs]",
    ),
    options.data,
    options.device,
    click.option(
        "--jobs", type=int, help="Pieces to run at once.  [default: one per core, up to 4]"
    ),
    click.option("--minutes", type=float, help="Start no piece after so long."),
    click.option("--slurm", is_flag=True, help="Submit the pieces to Slurm, and wait for them."),
    click.option(
        "--sbatch",
        type=_parse_setting,
        multiple=True,
        metavar="NAME=VALUE",
        help="An option for Slurm, such as partition=short or time=60; mem= removes that default. "
        "May be repeated.",
    ),
)


@click.command()
@click.argument("number", type=int)
@click.option("--out", type=_FOLDER, default="figures", help="The folder to write into.")
@click.option(
    "--format",
    "image_format",
    type=click.Choice(["png", "pdf", "svg"]),
    default="png",
    help="The kind of image.",
)
@options.profile(None)
@click.option("--recompute", is_flag=True, help="Run the slow panels, in place of reading them.")
@click.option("--dry-run", is_flag=True, help="Only estimate how long the MNIST sweeps would take.")
@sweep_options
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def figure(
    number: int,
    out: Path,
    image_format: str,
    profile: str | None,
    recompute: bool,
    dry_run: bool,
    as_json: bool,
    **given: Any,
) -> None:
    """Write one of the paper's figures, and its numbers as CSV.

    \b
    NUMBER is the paper's:
      1  the model, and the two kinds of similarity on real digits
      2  transfer and retention under vanilla learning
      3  random activity gating
      4  adaptive gating, plasticity gating and the soft threshold
      5  the Euclidean penalty
      6  the Fisher penalty and its diagonal
      7  latent MNIST: similarity, gating and penalties
      8  the three phases of random gating
      9  the best Euclidean penalty
      10  latent MNIST: long training, and a strength for each layer
      11  the penalties in a deep network
      12  MNIST with permuted pixels and labels

    The linear model always runs at the paper's sizes. Figs. 7, 10, 11 and 12 are drawn from
    the largest stored profile, unless you name one; --recompute runs it (laptop by default),
    and quick always runs. A sweep that is stopped goes on when the command is repeated.

    \b
    Examples:
      cl-lib figure 7 --out figures
      cl-lib figure 7 --profile laptop --recompute --dry-run
      cl-lib figure 11 --profile paper --recompute --slurm --device cuda
    """
    from cl_lib.figures import catalog
    from cl_lib.sweeps import Runner

    sbatch = dict(given.pop("sbatch"))
    if sbatch and not given["slurm"]:
        raise click.UsageError("--sbatch needs --slurm")
    if given["slurm"] and not (recompute or dry_run or profile == "quick"):
        raise click.UsageError("--slurm needs --recompute, or there is nothing to submit")
    with _cautions(has_work=given["folder"] is not None):
        given |= {
            "folder": given["folder"] or out / "runs",
            "slurm": sbatch if given["slurm"] else None,
        }
        runner = Runner(progress=True, **given)
        if dry_run:
            estimate = catalog.estimate(number, profile, runner)
            click.echo(json.dumps(estimate) if as_json else _in_words(estimate))
            return
        image, table = catalog.save(
            number,
            out,
            profile=profile,
            recompute=recompute,
            runner=runner,
            image_format=image_format,
        )
    click.echo(
        json.dumps({"image": str(image), "csv": str(table)}) if as_json else f"{image}\n{table}"
    )


@contextmanager
def _cautions(has_work: bool) -> Iterator[None]:
    """Print each warning as one line when it comes, with options spelled as they are typed."""
    from cl_lib.sweeps.unused import UnusedWarning

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        if isinstance(message, UnusedWarning):
            names = [name for name in message.names if name != "folder" or has_work]
            if not names:
                return
            flags = ["--work" if name == "folder" else f"--{name}" for name in names]
            message = UnusedWarning(flags, message.reason)
        report.caution(message)

    with warnings.catch_warnings(action="always", category=UnusedWarning):
        warnings.showwarning = show
        yield


def _in_words(estimate: dict[str, Any]) -> str:
    return (
        f"{estimate['pieces_left']:,} of {estimate['pieces']:,} pieces are left, with "
        f"{estimate['epochs_left']:,} epochs: about {timedelta(seconds=round(estimate['seconds']))}"
        f" (h:mm:ss), {estimate['workers']} at a time, as timed on this {estimate['timed_on']}."
    )
