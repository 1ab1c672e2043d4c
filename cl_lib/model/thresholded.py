"""Exact moments of the soft-thresholded input psi(A s), for s ~ N(0, I).

Input i is Gaussian with its own standard deviation, the length of row i of A. Below, t is
the threshold in units of that deviation, and r the correlation between two inputs.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import erfc, ndtr, owens_t

from cl_lib.model.arrays import Array

# Up to this correlation, the terms from later Hermite polynomials are below 1e-13.
_WEAK_CORRELATION = 0.5
_LAST_HERMITE = 30
# An input whose threshold is this many deviations away is silent, to the last bit.
_SILENT = 40.0
_NUMBERS_PER_BLOCK = 2**15


@dataclass(frozen=True, eq=False)
class Moments:
    """All that a linear student's error depends on."""

    second: Array  # E[psi psiᵀ], n_x by n_x
    cross: Array  # E[psi sᵀ], n_x by n_s

    def gradient(self, W: Array, B: Array) -> Array:
        """Return the gradient of ½ E||B s - W psi||²."""
        return W @ self.second - B @ self.cross.T

    def error(self, W: Array, B: Array) -> float:
        """Return E||B s - W psi||² / n_y."""
        total = np.sum(B**2) - 2 * np.sum(W @ self.cross * B) + np.sum(W @ self.second * W)
        return max(float(total), 0.0) / len(B)


def moments(A: Array, threshold: float) -> Moments:
    """Return the moments of psi(A s), where psi(x) = sgn(x) max(0, |x| - threshold)."""
    if threshold == 0:
        return Moments(A @ A.T, A)
    deviation = np.linalg.norm(A, axis=1)
    scale = np.maximum(deviation, threshold / _SILENT)
    t, unit_rows = threshold / scale, A / scale[:, None]
    coefficients = hermite_coefficients(t)

    second = np.empty((len(A), len(A)))
    height = max(1, _NUMBERS_PER_BLOCK // len(A))
    for start in range(0, len(A), height):
        rows, columns = slice(start, start + height), slice(start, None)
        r = np.clip(unit_rows[rows] @ unit_rows[columns].T, -1, 1)
        block = _mehler_series(coefficients[:, rows], coefficients[:, columns], r)
        i, j = np.nonzero(np.abs(r) > _WEAK_CORRELATION)
        block[i, j] = pair_moment(t[start + i], t[start + j], r[i, j])
        block *= np.outer(deviation[rows], deviation[columns])
        second[rows, columns], second[columns, rows] = block, block.T
    # Stein's lemma: E[psi(a·s) s] = E[psi'] a, and E[psi'] is the first coefficient.
    return Moments(second, coefficients[0][:, None] * A)


def pair_moment(t1: Array, t2: Array, r: Array) -> Array:
    """Return E[psi(z1) psi(z2)] for standard normal z1, z2: the plain twin of the series."""
    return 2 * (_ramp_moment(t1, t2, r) - _ramp_moment(t1, t2, -r))


def hermite_coefficients(t: Array) -> Array:
    """Return E[psi(z) He_k(z)] / sqrt(k!) for k = 1, 3, 5, ...; the even ones are zero.

    Integrating by parts twice leaves psi'', which is a spike at each threshold.
    """
    coefficients = [erfc(t / np.sqrt(2))]
    before, hermite = _density(t), t * _density(t)  # density * He_n / sqrt(n!), for n = 0, 1
    for n in range(1, _LAST_HERMITE):
        if n % 2:
            coefficients.append(2 * hermite / np.sqrt((n + 1) * (n + 2)))
        before, hermite = hermite, (t * hermite - np.sqrt(n) * before) / np.sqrt(n + 1)
    return np.array(coefficients)


def _mehler_series(left: Array, right: Array, r: Array) -> Array:
    """Return the sum over odd k of left_k right_k r^k, by Horner's rule."""
    total, r_squared = np.zeros_like(r), r**2
    for left_k, right_k in zip(left[::-1], right[::-1], strict=True):
        total *= r_squared
        total += left_k[:, None] * right_k
    return total * r


def _ramp_moment(t1: Array, t2: Array, r: Array) -> Array:
    """Return E[max(0, z1 - t1) max(0, z2 - t2)], through Owen's T function."""
    # Written so that nothing cancels near r = 1, which is the whole diagonal.
    spread = np.maximum(np.sqrt((1 - r) * (1 + r)), 1e-100)
    u1, u2 = (t2 - t1 + (1 - r) * t1) / spread, (t1 - t2 + (1 - r) * t2) / spread
    both_above = (ndtr(-t1) + ndtr(-t2)) / 2 - owens_t(t1, u1 / t1) - owens_t(t2, u2 / t2)
    edges = t2 * _density(t1) * ndtr(-u1) + t1 * _density(t2) * ndtr(-u2)
    return (r + t1 * t2) * both_above - edges + spread * _density(t1) * _density(u1)


def _density(z: Array) -> Array:
    return np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
