"""The tasks of the linear model: a latent s ~ N(0, I), an input x = A s, a target y = B s."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, cast

import numpy as np
from numpy.typing import ArrayLike

from cl_lib.model import validation
from cl_lib.model.arrays import Array
from cl_lib.model.grid import grid_of
from cl_lib.model.streams import Streams
from cl_lib.model.validation import Parameter

MAX_SIZE = 10**12
MAX_MATRIX_ENTRIES = 20_000_000


@dataclass(frozen=True)
class TaskPair:
    """Two random tasks with feature similarity `rho_a` and readout similarity `rho_b`.

    A is n_x by n_s and B is n_y by n_s, with entries drawn from N(0, 1/n_s). With
    ``coupling="mix"`` the second task has A2 = rho_a A1 + sqrt(1 - rho_a²) Ã, where Ã is
    a fresh draw. With ``"resample"`` each entry of A1 is kept with probability |rho_a|,
    negated if rho_a < 0, and otherwise taken from Ã. B2 follows B1 likewise.

    Each similarity is a number in [-1, 1], or a 1-D sequence that spans a grid.

    >>> TaskPair(rho_a=[0, 0.5, 1], rho_b=0.3)
    TaskPair(rho_a=(0.0, 0.5, 1.0), rho_b=0.3, n_x=3000, n_s=30, n_y=10, coupling='mix')
    """

    rho_a: Parameter = 0.8
    rho_b: Parameter = 0.3
    n_x: int = 3000
    n_s: int = 30
    n_y: int = 10
    coupling: Literal["mix", "resample"] = "mix"

    def __post_init__(self) -> None:
        validation.store(
            self,
            rho_a=validation.number_or_grid("rho_a", self.rho_a, -1, 1),
            rho_b=validation.number_or_grid("rho_b", self.rho_b, -1, 1),
            n_x=validation.whole_number("n_x", self.n_x, 1, MAX_SIZE),
            n_s=validation.whole_number("n_s", self.n_s, 1, MAX_SIZE),
            n_y=validation.whole_number("n_y", self.n_y, 1, MAX_SIZE),
            coupling=validation.one_of("coupling", self.coupling, ("mix", "resample")),
        )

    @property
    def n_tasks(self) -> int:
        """The number of tasks, which is 2."""
        return 2

    def draw(self, seed: int = 0) -> "GivenTasks":
        """Draw the four matrices: those of the literal simulator's first run with this seed.

        >>> A1, A2 = TaskPair(rho_a=0.8).draw(seed=0).features
        >>> A1.shape, round(float(np.corrcoef(A1.ravel(), A2.ravel())[0, 1]), 2)
        ((3000, 30), 0.8)
        """
        if grid := grid_of(self):
            raise ValueError(f"draw needs one value of {' and '.join(grid)}, got a sequence")
        check_matrix_size("n_x * n_s", self.n_x * self.n_s)
        check_matrix_size("n_y * n_s", self.n_y * self.n_s)
        streams = Streams(seed)
        return GivenTasks(draw_features(self, streams, 1)[0], draw_readouts(self, streams, 1)[0])


@dataclass(frozen=True, eq=False, repr=False, init=False)
class GivenTasks:
    """Any number of tasks with your own matrices, trained in the order given.

    Task k maps the input ``features[k] @ s`` to the target ``readouts[k] @ s``. All
    features are n_x by n_s and all readouts n_y by n_s. They are copied.

    >>> tasks = GivenTasks(features=[[[1], [0]], [[1], [1]]], readouts=[[[1]], [[-1]]])
    >>> tasks.n_tasks, tasks.n_x, tasks.n_s, tasks.n_y
    (2, 2, 1, 1)
    """

    features: Array = field(metadata={"grid": False})
    readouts: Array = field(metadata={"grid": False})

    def __init__(
        self, features: Sequence[ArrayLike] | Array, readouts: Sequence[ArrayLike] | Array
    ) -> None:
        A = validation.matrices("features", features)
        B = validation.matrices("readouts", readouts)
        if len(A) != len(B):
            raise ValueError(
                f"features has {len(A)} matrices but readouts has {len(B)}; "
                "each task needs one of each"
            )
        if A.shape[2] != B.shape[2]:
            raise ValueError(
                f"features have shape {A.shape[1:]} and readouts have shape {B.shape[1:]}; "
                "they must be (n_x, n_s) and (n_y, n_s), with the same number of columns"
            )
        validation.store(self, features=A, readouts=B)

    @property
    def n_tasks(self) -> int:
        """The number of tasks."""
        return len(self.features)

    @property
    def n_x(self) -> int:
        """The number of inputs."""
        return self.features.shape[1]

    @property
    def n_s(self) -> int:
        """The number of latent variables."""
        return self.features.shape[2]

    @property
    def n_y(self) -> int:
        """The number of outputs."""
        return self.readouts.shape[1]

    def __repr__(self) -> str:
        digest = hashlib.sha256(self.features.tobytes() + self.readouts.tobytes()).hexdigest()
        return (
            f"GivenTasks(<{self.n_tasks} tasks, n_x={self.n_x}, n_s={self.n_s}, "
            f"n_y={self.n_y}, sha256={digest[:16]}>)"
        )


Tasks = TaskPair | GivenTasks


def check_matrix_size(
    what: str, entries: int, advice: str = "", limit: int = MAX_MATRIX_ENTRIES
) -> None:
    """Refuse a matrix that is too large to hold, before it is allocated."""
    if entries > limit:
        raise ValueError(
            f"{what} is {entries:,}, above the limit of {limit:,} matrix entries{advice}"
        )


def mix(first: Array, fresh: Array, rho: Parameter) -> Array:
    """Return `first` and its correlated partner, stacked along a new task axis."""
    rho = cast(float, rho)
    return np.stack([first, rho * first + np.sqrt(1 - rho**2) * fresh], axis=1)


def draw_features(tasks: TaskPair, streams: Streams, n_runs: int) -> Array:
    """Draw A1 and A2, with axes (run, task, input, latent)."""
    return _draw_pair(tasks, tasks.rho_a, tasks.n_x, streams, "features", n_runs)


def draw_readouts(tasks: TaskPair, streams: Streams, n_runs: int) -> Array:
    """Draw B1 and B2, with axes (run, task, output, latent)."""
    return _draw_pair(tasks, tasks.rho_b, tasks.n_y, streams, "readouts", n_runs)


def _draw_pair(
    tasks: TaskPair, rho: Parameter, n_rows: int, streams: Streams, purpose: str, n_runs: int
) -> Array:
    entries = streams[purpose].standard_normal((n_runs, 2, n_rows, tasks.n_s))
    entries /= np.sqrt(tasks.n_s)
    first, fresh = entries[:, 0], entries[:, 1]
    if tasks.coupling == "mix":
        return mix(first, fresh, rho)
    kept = streams[f"kept {purpose}"].random(first.shape) < np.abs(rho)
    return np.stack([first, np.where(kept, np.sign(rho) * first, fresh)], axis=1)
