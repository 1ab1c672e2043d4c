"""Two MNIST tasks whose feature and readout similarity can be set apart."""

from dataclasses import dataclass
from typing import cast

import numpy as np
from numpy.typing import NDArray

from cl_lib.model import validation
from cl_lib.model.arrays import Array
from cl_lib.model.grid import grid_of
from cl_lib.model.streams import Streams
from cl_lib.model.validation import Parameter
from cl_lib.networks.mnist import N_PIXELS

N_OUTPUTS = 10
# Row d is the four bits of the digit d, the highest first, each less one half.
CENTRED_BITS = ((np.arange(10)[:, None] >> np.arange(3, -1, -1)) & 1) - 0.5


@dataclass(frozen=True, eq=False)
class LatentTask:
    """One task: the input is ``image[pixels]``, and the target is ``targets[label]``."""

    pixels: NDArray[np.int64]
    readout: Array

    @property
    def targets(self) -> Array:
        """B (s - ½) for each of the ten digits."""
        return CENTRED_BITS @ self.readout.T


@dataclass(frozen=True)
class LatentMNIST:
    """Map a digit's image to y = B (s - ½), where s is the digit's four bits.

    B is 10 by 4 and standard normal. The first task sees the plain images. The second
    moves a fraction 1 - `rho_a` of the pixels, and keeps each entry of B with probability
    `rho_b`, drawing the others anew. Each similarity is a number in [0, 1], or a 1-D
    sequence that spans a grid.

    >>> first, second = LatentMNIST(rho_a=0.75, rho_b=1).draw(seed=0)
    >>> int((first.pixels != second.pixels).sum()), bool((first.readout == second.readout).all())
    (196, True)
    """

    rho_a: Parameter = 0.8
    rho_b: Parameter = 0.3

    def __post_init__(self) -> None:
        validation.store(
            self,
            rho_a=validation.number_or_grid("rho_a", self.rho_a, 0, 1),
            rho_b=validation.number_or_grid("rho_b", self.rho_b, 0, 1),
        )

    def draw(self, seed: int = 0, run: int = 0) -> tuple[LatentTask, LatentTask]:
        """Return the two tasks of one of `train`'s runs, with `pixels`, `readout` and `targets`."""
        if grid := grid_of(self):
            raise ValueError(f"draw needs one value of {' and '.join(grid)}, got a sequence")
        rng = Streams(seed)[f"tasks of run {validation.whole_number('run', run, 0)}"]
        readout, fresh = rng.standard_normal((2, N_OUTPUTS, CENTRED_BITS.shape[1]))
        kept = rng.random(readout.shape) < cast(float, self.rho_b)
        pixels = partial_permutation(N_PIXELS, cast(float, self.rho_a), rng)
        return (
            LatentTask(np.arange(N_PIXELS), readout),
            LatentTask(pixels, np.where(kept, readout, fresh)),
        )


def partial_permutation(n: int, similarity: float, rng: np.random.Generator) -> NDArray[np.int64]:
    """Return a permutation that moves round(n (1 - similarity)) of n items, none onto itself.

    One item cannot move alone, so a count of 1 becomes 2.

    >>> order = partial_permutation(10, 0.7, np.random.default_rng(0))
    >>> int((order != np.arange(10)).sum())
    3
    """
    n = validation.whole_number("n", n, 2)
    kept = validation.number_or_grid("similarity", similarity, 0, 1)
    if isinstance(kept, tuple):
        raise TypeError(f"similarity must be one number in [0, 1], got {similarity!r}")
    count = round(n * (1 - kept))
    moved = rng.permutation(n)[: 2 if count == 1 else count]
    order = np.arange(n)
    order[moved] = np.roll(moved, 1)
    return order
