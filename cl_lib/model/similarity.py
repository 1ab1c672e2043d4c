"""Matrices of similarities between tasks: which are possible, and the vectors behind them."""

import reprlib
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import lapack

from cl_lib.model import validation
from cl_lib.model.arrays import Array

TOLERANCE = 1e-8
# About a hundred roundings in single precision, as a long sum gathers them.
SINGLE_TOLERANCE = 1e-5
MAX_TASKS = 2000
_LIKE_ROUNDING = 0.02


def correlation_matrix(name: str, value: Any, like: Any = None) -> Array:
    """Return a read-only copy of a correlation matrix, or say why it is not one.

    A labelled data frame is put in the order of the rows of `like`, or else of its own.
    If single precision holds every entry exactly, its rounding is allowed for and removed.
    """
    if validation.is_sequence(value) and len(value) > MAX_TASKS:
        raise ValueError(f"{name} has {len(value):,} rows, above the limit of {MAX_TASKS:,} tasks")
    K = validation.matrix(name, _in_the_order_of(like, value, name))
    if K.shape[0] != K.shape[1]:
        raise ValueError(
            f"{name} must be square, with a row and a column for each task, got shape {K.shape}"
        )
    with np.errstate(over="ignore"):
        is_single = np.array_equal(K, K.astype(np.float32))
    K = without_rounding(name, K) if is_single else _checked(name, K, TOLERANCE, TOLERANCE)[0]
    K.flags.writeable = False
    return K


def without_rounding(name: str, K: Array) -> Array:
    """Return the correlation matrix that a square matrix of single precision stands for.

    Its rounding gives tasks that are mixtures of others a faint direction of their own, which the
    Fisher penalty would take for real. Such directions are dropped.
    """
    # Roundings of eps in every entry move an eigenvalue by at most n eps.
    faint = SINGLE_TOLERANCE + len(K) * float(np.finfo(np.float32).eps)
    K, powers = _checked(name, K, SINGLE_TOLERANCE, faint)
    if (np.abs(powers[powers < faint]) <= TOLERANCE).all():
        return K
    powers, directions = np.linalg.eigh(K)
    vectors = directions[:, powers >= faint] * np.sqrt(powers[powers >= faint])
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return _checked(name, vectors @ vectors.T, TOLERANCE, TOLERANCE)[0]


def _checked(name: str, K: Array, in_entries: float, in_eigenvalues: float) -> tuple[Array, Array]:
    """Return K, made symmetric with a diagonal of ones, and its eigenvalues, or refuse it."""
    refusal = f"{name} is not a correlation matrix"
    row, column = np.unravel_index(np.abs(K - K.T).argmax(), K.shape)
    if abs(K[row, column] - K[column, row]) > in_entries:
        raise ValueError(
            f"{refusal}: it is asymmetric, with {K[row, column]:.10g} at [{row}, {column}] and "
            f"{K[column, row]:.10g} at [{column}, {row}]; it must be symmetric"
            + _if_rounding(K[row, column] - K[column, row], "take (K + K.T) / 2")
        )
    task = np.abs(K.diagonal() - 1).argmax()
    if abs(K[task, task] - 1) > in_entries:
        raise ValueError(
            f"{refusal}: its diagonal must be 1, but has {K[task, task]:.10g} at [{task}, {task}]"
            + _if_rounding(K[task, task] - 1, "set the diagonal to 1")
        )
    K = (K + K.T) / 2
    np.fill_diagonal(K, 1.0)
    powers = np.asarray(np.linalg.eigvalsh(K), np.float64)
    if (least := powers[0]) < -in_eigenvalues:
        raise ValueError(
            f"{refusal}: it has the negative eigenvalue {least:.3g}, so no tasks can have all "
            "these similarities at once; it must be positive semidefinite"
            + _if_rounding(least, f"divide the entries off the diagonal by 1 + {-2 * least:.1g}")
        )
    return K, powers


def _in_the_order_of(first: Any, value: Any, name: str) -> Any:
    if not _is_labelled(value):
        return value
    labels = first.index if _is_labelled(first) else value.index
    for axis in value.axes:
        if not axis.is_unique or set(axis) != set(labels):
            raise ValueError(
                f"{name} must name each task once in its rows and in its columns, as "
                f"{reprlib.repr(labels.tolist())}; got {reprlib.repr(axis.tolist())}"
            )
    return value.loc[labels, labels]


def _is_labelled(value: Any) -> bool:
    return isinstance(value, pd.DataFrame) and not any(
        isinstance(axis, pd.RangeIndex) for axis in value.axes
    )


def _if_rounding(fault: float, repair: str) -> str:
    return f". If that is only rounding, {repair}" if abs(fault) < _LIKE_ROUNDING else ""


def unit_vectors(K: Array) -> Array:
    """Return a unit vector for each task, as rows of least length whose Gram matrix is K."""
    vectors = square_root(K, TOLERANCE)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def square_root(matrix: Array, negligible: float) -> Array:
    """Return F with F Fᵀ = matrix, and only as many columns as its rank.

    Unlike eigenvectors, a pivoted Cholesky factor has no signs left to the machine's choice.
    """
    lower, pivots, rank, _ = lapack.dpstrf(matrix, tol=negligible, lower=1)
    return np.tril(lower[:, :rank])[np.argsort(pivots)]
