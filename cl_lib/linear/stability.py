"""The largest stable learning rate of any method, found from its gradient alone."""

import math

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigs

from cl_lib.linear.schedule import Schedule, UnstableRateError
from cl_lib.model.arrays import Array
from cl_lib.model.methods import Method, Stage

# Below this many weights the whole Jacobian is cheaper than Arnoldi's method.
_FEW_WEIGHTS = 32
# Errors are squares, so weights beyond this have overflowed or are about to.
_RUNAWAY = 1e100


def checked_rate(method: Method, stage: Stage, schedule: Schedule) -> float:
    """Return the learning rate for one task, having made sure that it does not diverge."""
    limit = stable_rate(method, stage)
    if not schedule.lr_is_binding and limit < math.inf:
        return limit / 2
    if schedule.lr >= limit:
        raise UnstableRateError(limit)
    return schedule.lr


def stable_rate(method: Method, stage: Stage) -> float:
    """Return 2 / (largest curvature), or infinity if the gradient is not linear in W.

    A step multiplies a deviation along an eigenvector of the gradient's Jacobian by
    1 - lr * eigenvalue, which must be smaller than 1 in size.
    """
    shape, size = stage.W_old.shape, stage.W_old.size
    at_start = _checked_gradient(method, stage.W_old, stage)
    # A long stride keeps the difference of two gradients well above their rounding.
    stride = 1 + np.abs(stage.W_old).max() + np.abs(stage.B).max() / (np.abs(stage.A).max() or 1)

    def jacobian(direction: Array) -> Array:
        moved = stage.W_old + stride * direction.reshape(shape)
        return (method.gradient(moved, stage) - at_start).ravel() / stride

    probe = np.random.default_rng(0).standard_normal(size)
    response = jacobian(probe)
    bend = np.abs(jacobian(-3 * probe) + 3 * response).max()
    if not bend < 1e-9 * np.abs(response).max():
        return math.inf

    if size <= _FEW_WEIGHTS:
        eigenvalues = np.linalg.eigvals([jacobian(direction) for direction in np.eye(size)])
    else:
        operator = LinearOperator((size, size), matvec=jacobian, dtype=float)
        eigenvalues = eigs(operator, k=1, v0=probe, tol=1e-8, return_eigenvectors=False)
    largest = eigenvalues[np.argmax(np.abs(eigenvalues))]
    if largest.real <= 0:
        raise ValueError(
            f"{type(method).__name__} diverges at every learning rate on task {stage.index}: "
            "its steps go uphill. A step is W -= lr * gradient, so check the gradient's sign"
        )
    return float(2 * largest.real / abs(largest) ** 2)


def check_finite(W: Array, method: Method, stage: Stage, lr: float) -> None:
    """Refuse weights that have run away, which `stable_rate` cannot foresee for every rule."""
    if not np.abs(W).max() < _RUNAWAY:
        raise ValueError(
            f"{type(method).__name__} diverged on task {stage.index} at lr={lr:.4g}: the "
            "weights ran away or became NaN; lower lr, or check the gradient"
        )


def _checked_gradient(method: Method, W: Array, stage: Stage) -> Array:
    name = f"{type(method).__name__}.gradient"
    gradient = method.gradient(W, stage)
    if not isinstance(gradient, np.ndarray):
        raise TypeError(f"{name} must return a numpy array, got {type(gradient).__name__}")
    if gradient.shape != W.shape:
        raise ValueError(f"{name} must return the shape of W, {W.shape}, got {gradient.shape}")
    if not np.isfinite(gradient).all():
        raise ValueError(f"{name} returned NaN or infinity at the start of task {stage.index}")
    return gradient
