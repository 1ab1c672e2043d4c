import re

import numpy as np
import pytest

import cl_lib as cl
from tests.cases import each_rule, each_simulator, similar_tasks


def stated_rate(*arguments, **options):
    with pytest.raises(ValueError, match=r"learning rate.*diverge") as refusal:
        cl.simulate(*arguments, **options)
    return float(re.search(r"largest stable rate.* is (\S+)$", str(refusal.value))[1])


@each_simulator
@pytest.mark.parametrize("steps", [1, None])
def test_the_stated_rate_is_two_over_the_largest_curvature(simulator, steps):
    tasks = similar_tasks(3)
    limit = 2 / max(np.linalg.norm(A, 2) ** 2 for A in tasks.features)
    rate = stated_rate(tasks, cl.Vanilla(), steps=steps, lr=10, simulator=simulator)
    assert 0.999 * limit < rate < limit


@each_rule
@each_simulator
def test_the_stated_rate_holds_for_every_seed_and_grid_point(method, simulator):
    tasks = cl.TaskPair([0, 0.9], -0.5, n_x=30, n_s=3, n_y=20)
    options = {"n_seeds": 4, "steps": 20, "simulator": simulator}
    rate = stated_rate(tasks, method, lr=10, **options)
    assert np.isfinite(cl.simulate(tasks, method, lr=rate, **options).error).all()
    assert stated_rate(tasks, method, lr=1.002 * rate, **options) == rate


@each_simulator
def test_a_strong_penalty_has_a_fixed_point_even_if_the_default_rate_diverges(simulator):
    arguments = cl.TaskPair(n_x=60, n_s=3), cl.Euclidean(0.01)
    assert (cl.simulate(*arguments, simulator=simulator).retention < 0.2).all()
    with pytest.raises(ValueError, match="the default"):
        cl.simulate(*arguments, steps=10, simulator=simulator)


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"n_seeds": 0}, ValueError, "n_seeds must be an integer of at least 1, got 0"),
        ({"seed": -1}, ValueError, "seed"),
        ({"seed": None}, TypeError, "seed"),
        ({"steps": -1}, ValueError, "steps"),
        ({"steps": 1.5}, TypeError, "steps"),
        ({"lr": 0}, ValueError, "lr must be a finite number above 0"),
        ({"lr": np.nan}, ValueError, "lr.*nan"),
        ({"lr": [0.1]}, TypeError, "lr"),
        ({"curves": True}, ValueError, "curves=True needs a number of steps"),
        ({"simulator": "quick"}, ValueError, "simulator must be one of"),
        ({"n_seeds": 10**9}, ValueError, "above the limit"),
        ({"steps": 10**8, "curves": True}, ValueError, "above the limit"),
    ],
)
def test_bad_options_are_refused_by_name(options, kind, message):
    with pytest.raises(kind, match=message):
        cl.simulate(cl.TaskPair(), cl.Vanilla(), **options)


@pytest.mark.parametrize(
    ("tasks", "method", "message"),
    [
        (cl.TaskPair(n_x=10**7), cl.DiagonalFisher(0.5), r"n_x \* n_s is 300,000,000"),
        (cl.TaskPair(n_x=10**7, coupling="resample"), cl.Vanilla(), "draw every entry"),
        (cl.TaskPair(n_x=10**7, n_s=10**5), cl.Vanilla(), "compressed rows"),
        (cl.TaskPair(n_y=10**7), cl.Vanilla(), r"n_y \* n_s"),
        (cl.TaskPair(n_x=6000), cl.SoftThreshold(0.5), "as SoftThreshold needs"),
        (cl.TaskPair(), cl.Fisher(1e-300), "gamma must be at least 1e-12"),
    ],
)
def test_what_is_too_large_is_refused_before_the_work(tasks, method, message):
    with pytest.raises(ValueError, match=message):
        cl.simulate(tasks, method)


def test_overflow_is_an_error_and_not_a_nan():
    tasks = cl.GivenTasks([[[1e-200]], [[1e50]]], [[[1e50]], [[1.0]]])
    with pytest.raises(ValueError, match="overflowed"):
        cl.simulate(tasks, cl.Vanilla())
