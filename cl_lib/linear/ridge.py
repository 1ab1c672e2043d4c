"""Gradient descent on ½||R - Δ X||² + ½ lam ||Δ||², from Δ = 0, in closed form.

After n steps Δ = R f(Xᵀ X + lam I) Xᵀ, with f(h) = (1 - (1 - lr h)^n) / h. The singular
value decomposition of X gives this in every case; two shortcuts spare it in the usual ones.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cl_lib.linear.modes import progress
from cl_lib.model.arrays import RANK_CUTOFF, Array

# Repeated squaring loses about steps * 1e-16, and an inverse about condition * 1e-16.
_MAX_SQUARED_STEPS = 10**5
_MAX_CONDITION = 1e6


@dataclass(frozen=True, eq=False)
class RidgeDescent:
    """One task for a batch of runs, with X of shape (run, row, column)."""

    X: Array
    lam: float = 0.0

    def curvature(self, harmless: float = 0.0) -> float:
        """Return the batch's largest curvature, or a bound on it that is below `harmless`."""
        bound = np.abs(self._kernel).sum(axis=-1).max()
        return float(bound if bound < harmless else np.linalg.eigvalsh(self._kernel).max())

    def change(self, R: Array, steps: int | None, lr: float) -> Array:
        """Return Δ after `steps` steps, or at the fixed point."""
        if steps is None:
            return self._fixed_point(R)
        if steps > _MAX_SQUARED_STEPS:
            return self.spectral_change(R, steps, lr)
        return self._push_through(R, lambda M: _power_series(M, self._kernel, steps, lr))

    def spectral_change(self, R: Array, steps: int | None, lr: float) -> Array:
        """Return Δ, mode by mode: the plain twin of `change`."""
        U, s, Vt = self._svd
        if steps is None:
            safe = np.where(s > 0, s, 1.0)
            gain = (s > 0) / (safe + self.lam / safe)
        else:
            gain = s * progress(s**2 + self.lam, steps, lr)
        return (R @ Vt.mT * gain[:, None]) @ U.mT

    def path(self, R: Array, inputs: Array, steps: int, lr: float) -> Callable[[Array], Array]:
        """Return the map from step numbers to Δ @ inputs, with axes (run, step, output, column)."""
        U, s, Vt = self._svd
        left, right = R @ Vt.mT, U.mT @ inputs

        def at(numbers: Array) -> Array:
            gain = s[:, None] * progress(s[:, None] ** 2 + self.lam, numbers[:, None], lr)
            scaled = left[:, None] * gain[:, :, None]
            moved = scaled.reshape(len(s), -1, s.shape[-1]) @ right
            return moved.reshape(*scaled.shape[:-1], -1)

        return at

    @cached_property
    def _is_tall(self) -> bool:
        return self.X.shape[-2] >= self.X.shape[-1]

    @cached_property
    def _kernel(self) -> Array:
        """The smaller of Xᵀ X + lam I and X Xᵀ + lam I."""
        kernel = self.X.mT @ self.X if self._is_tall else self.X @ self.X.mT
        _diagonal(kernel)[...] += self.lam
        return kernel

    @cached_property
    def _svd(self) -> tuple[Array, Array, Array]:
        U, s, Vt = np.linalg.svd(self.X, full_matrices=False)
        return U, s * (s > RANK_CUTOFF * s[:, :1]), Vt

    def _push_through(self, R: Array, times_f_of_kernel: Callable[[Array], Array]) -> Array:
        """Return R f(Xᵀ X) Xᵀ, which is also R Xᵀ f(X Xᵀ)."""
        if self._is_tall:
            return times_f_of_kernel(R) @ self.X.mT
        return times_f_of_kernel(R @ self.X.mT)

    def _fixed_point(self, R: Array) -> Array:
        try:
            inverse = np.linalg.inv(self._kernel)
        except np.linalg.LinAlgError:
            return self.spectral_change(R, None, 0.0)
        condition = np.linalg.norm(self._kernel, 1, (1, 2)) * np.linalg.norm(inverse, 1, (1, 2))
        change = self._push_through(R, lambda M: M @ inverse)
        if (hard := ~(condition < _MAX_CONDITION)).any():
            change[hard] = RidgeDescent(self.X[hard], self.lam).spectral_change(R[hard], None, 0.0)
        return change


def _power_series(M: Array, kernel: Array, steps: int, lr: float) -> Array:
    """Return lr M (I + P + ... + P^(steps - 1)) for P = I - lr kernel, by repeated squaring."""
    power = -lr * kernel
    _diagonal(power)[...] += 1
    total, block = np.zeros_like(M), lr * M
    while steps:
        # With power = P^k, block is the sum of the first k terms.
        if steps % 2:
            total = block + total @ power
        steps //= 2
        if steps:
            block += block @ power
            power = power @ power
    return total


def _diagonal(matrices: Array) -> Array:
    """Return a writable view of the diagonals."""
    return np.einsum("...ii->...i", matrices)
