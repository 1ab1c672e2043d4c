"""How the commands read users' text, and print it."""

import json
from collections.abc import Iterable

import click

from cl_lib.cli import options
from cl_lib.model import delimited

reading = options.Together(
    click.option(
        "--encoding",
        default=delimited.ENCODING,
        metavar="NAME",
        help="The text files' encoding, such as cp1252 or utf-16.",
    ),
    click.option(
        "--separator",
        type=click.Choice(list(delimited.SEPARATORS)),
        metavar="MARK",
        help="What divides their cells: , ; | tab or space.  [default: as in each file]",
    ),
)


def joined(names: Iterable[str]) -> str:
    r"""Return names on one line, in quotes where one could pass for several.

    >>> print(joined(["oak", "ash, elm", "two\nlines"]))
    oak, "ash, elm", "two\nlines"
    """
    return ", ".join(
        name if name.isprintable() and "," not in name else json.dumps(name, ensure_ascii=False)
        for name in names
    )
