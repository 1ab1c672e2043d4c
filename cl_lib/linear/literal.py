"""The literal simulator: explicit matrices, one gradient step at a time.

Read `run` and `descend` beside the equations. The gradients are in `cl_lib.model.methods`.
"""

from collections import deque
from collections.abc import Iterator

import numpy as np

from cl_lib.linear import stability
from cl_lib.linear.draws import Draw
from cl_lib.linear.schedule import Schedule
from cl_lib.model.arrays import Array
from cl_lib.model.methods import Method, Stage

MAX_STEPS_TO_FIXED_POINT = 100_000
# At the fixed point, a step is this small a fraction of the weights: some 500 roundings.
SETTLED = 1e-13


def run(draw: Draw, method: Method, schedule: Schedule, curves: bool) -> tuple[Array, Array | None]:
    """Train on each task in turn; return error(run, stage, task) and curve(run, step, task).

    The draw holds a single run.
    """
    [inputs], [readouts] = draw.inputs(method), draw.readouts

    def errors(W: Array) -> list[float]:
        return [np.sum((B - W @ A) ** 2) / len(B) for A, B in zip(inputs, readouts, strict=True)]

    [W] = draw.initial_weights()
    error, curve = [errors(W)], [errors(W)]
    for task in range(len(readouts)):
        stage = _stage(draw, task, W)
        for W in descend(method, stage, schedule):
            if curves:
                curve.append(errors(W))
        error.append(errors(W))
    return np.array([error]), np.array([curve]) if curves else None


def descend(method: Method, stage: Stage, schedule: Schedule) -> Iterator[Array]:
    """Yield the weights after each gradient step on one task."""
    lr = stability.checked_rate(method, stage, schedule)
    to_fixed_point = schedule.steps is None
    W = stage.W_old
    for _ in range(MAX_STEPS_TO_FIXED_POINT if schedule.steps is None else schedule.steps):
        step = lr * method.gradient(W, stage)
        W = W - step
        stability.check_finite(W, method, stage, lr)
        yield W
        if to_fixed_point and _size(step) <= SETTLED * max(_size(W), _size(stage.W_old)):
            return
    if to_fixed_point:
        raise ValueError(
            f"{type(method).__name__} reached no fixed point on task {stage.index} in "
            f"{MAX_STEPS_TO_FIXED_POINT:,} steps at lr={lr:.4g}; give steps to stop earlier"
        )


def learn(draw: Draw, task: int, W: Array, method: Method, schedule: Schedule) -> Array:
    """Return the weights after one task."""
    last = deque(descend(method, _stage(draw, task, W[0]), schedule), maxlen=1)
    return np.array(last) if last else W


def stable_rate(draw: Draw, task: int, method: Method) -> float:
    """Return the learning rate from which gradient descent on one task diverges."""
    return stability.stable_rate(method, _stage(draw, task, draw.initial_weights()[0]))


def _stage(draw: Draw, task: int, W: Array) -> Stage:
    return Stage(
        index=task,
        A=draw.features[0, task],
        B=draw.readouts[0, task],
        W_old=W,
        A_old=tuple(A[0] for A in draw.earlier_features(task)),
        gate=draw.gates[0, task],
    )


def _size(matrix: Array) -> float:
    return float(np.abs(matrix).max())
