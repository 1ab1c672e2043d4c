"""Parameters given as sequences, and the grid of settings that they span."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any, TypeVar, cast

from cl_lib.model.validation import is_sequence

Grid = Mapping[str, tuple[float, ...]]
Settings = TypeVar("Settings")

_RESULT_NAMES = ("seed", "stage", "task", "step", "error", "curve", "transfer", "retention")


def parameters(settings: object) -> dict[str, Any]:
    """Return the fields of a dataclass, or the public attributes of any other object."""
    if not dataclasses.is_dataclass(settings):
        attributes = getattr(settings, "__dict__", {})
        return {name: value for name, value in attributes.items() if not name.startswith("_")}
    return {field.name: getattr(settings, field.name) for field in dataclasses.fields(settings)}


def _axes(settings: object) -> Iterator[tuple[str, tuple[float, ...]]]:
    if not dataclasses.is_dataclass(settings):
        return
    for field in dataclasses.fields(settings):
        values = getattr(settings, field.name)
        if not (field.init and field.metadata.get("grid", True) and is_sequence(values)):
            continue
        if len(values) and all(isinstance(value, Real) for value in values):
            yield field.name, tuple(values)


def grid_of(*settings: object) -> Grid:
    """Return the name and the values of each parameter that was given as a sequence."""
    grid: dict[str, tuple[float, ...]] = {}
    for name, values in itertools.chain.from_iterable(map(_axes, settings)):
        if name in grid or name in _RESULT_NAMES:
            raise ValueError(
                f"the parameter {name!r} cannot span a grid, because the result already uses "
                "that name; rename it"
            )
        grid[name] = values
    return grid


def shape_of(grid: Grid) -> tuple[int, ...]:
    """Return the number of values along each axis."""
    return tuple(map(len, grid.values()))


def points(grid: Grid) -> Iterator[dict[str, float]]:
    """Yield every combination of the grid's values, the last axis changing fastest."""
    for values in itertools.product(*grid.values()):
        yield dict(zip(grid, values, strict=True))


def at_point(settings: Settings, point: Mapping[str, float]) -> Settings:
    """Return `settings` with each of its sequences replaced by the point's value."""
    chosen = {name: point[name] for name, _ in _axes(settings)}
    return dataclasses.replace(cast(Any, settings), **chosen) if chosen else settings
