"""Time the symbolic engine, the soft threshold and the figures.

Exits with status 1 if a target is missed.
"""

import sys
import timeit
from functools import partial

import numpy as np
import sympy as sp
from measure import in_fresh_process, report

import cl_lib as cl
from cl_lib import figures
from cl_lib.symbolic import A1, A2, D1, D2, expectation

STEPS, LR, SAMPLES = 5000, 0.01, 10_000


def twelve_factors() -> None:
    """Average a word of twelve features and six gates."""
    expectation(sp.Trace((A1.T * D1 * A2 * A2.T * D2 * A1) ** 3))


def sampled_run_seconds() -> float:
    """Return the time of a run that samples its gradients, from the best of three steps."""
    tasks, threshold = cl.TaskPair().draw(), cl.SoftThreshold(0.6).threshold
    W, rng = np.zeros((tasks.n_y, tasks.n_x)), np.random.default_rng(0)

    def step() -> None:
        s = rng.standard_normal((tasks.n_s, SAMPLES))
        x = tasks.features[0] @ s
        x -= np.clip(x, -threshold, threshold)
        W[...] += LR * (tasks.readouts[0] @ s - W @ x) @ x.T / SAMPLES

    return 2 * STEPS * min(timeit.repeat(step, number=1, repeat=3))


def main() -> int:
    """Print the targets."""
    engine, _ = in_fresh_process(twelve_factors)
    targets = {f"Twelve Gaussian factors take {engine:.1f} s (under 5)": engine < 5}
    for number in (2, 3, 5, 8, 9):
        seconds, _ = in_fresh_process(partial(figures.draw, number))
        targets[f"Fig. {number} is computed and drawn in {seconds:.1f} s (under 10)"] = seconds < 10
    run = partial(cl.simulate, cl.TaskPair(), cl.SoftThreshold(0.6), 1, steps=STEPS, lr=LR)
    seconds, megabytes = in_fresh_process(run)
    text = (
        f"A soft-threshold run takes {seconds:.1f} s (under 15) and {megabytes:.0f} MB "
        f"(under 2 GB), {sampled_run_seconds() / seconds:.0f} times faster than sampling"
    )
    return report(targets | {text: seconds < 15 and megabytes < 2000})


if __name__ == "__main__":
    sys.exit(main())
