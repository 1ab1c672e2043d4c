import numpy as np
import pytest
import xarray as xr

import cl_lib as cl
from cl_lib.checks import assert_matches
from cl_lib.linear import soft
from cl_lib.linear.schedule import Schedule
from tests.cases import each_simulator, similar_tasks
from tests.linear.test_given_matrices import assert_simulators_agree, awkward_tasks

METHOD = cl.SoftThreshold(0.5)


def sampled_twin(tasks, method, steps, lr, batch, rng):
    """Train and score as the paper does, on fresh samples of the latent at every step."""

    def examples(task):
        s = rng.standard_normal((tasks.n_s, batch))
        x = tasks.features[task] @ s
        return np.sign(x) * np.maximum(0, np.abs(x) - method.threshold), tasks.readouts[task] @ s

    def errors(W):
        return [np.mean((y - W @ x) ** 2) for x, y in map(examples, range(tasks.n_tasks))]

    W = np.zeros((tasks.n_y, tasks.n_x))
    history = [errors(W)]
    for task in range(tasks.n_tasks):
        for x, y in map(examples, [task] * steps):
            W += lr * (y - W @ x) @ x.T / batch
        history.append(errors(W))
    return history


@each_simulator
def test_exact_training_is_the_mean_of_sampled_training(simulator):
    tasks, rng = similar_tasks(3, n_x=12), np.random.default_rng(0)
    runs = [sampled_twin(tasks, METHOD, 15, 0.1, 2000, rng) for _ in range(40)]
    exact = cl.simulate(tasks, METHOD, 1, steps=15, lr=0.1, simulator=simulator).error[0]
    # Noisy steps add an error of order 1 / batch.
    assert_matches(xr.DataArray(runs, dims=("seed", "stage", "task")), exact, 1 / 2000)


@pytest.mark.parametrize("case", awkward_tasks())
def test_the_simulators_agree_on_awkward_tasks(case):
    assert_simulators_agree(awkward_tasks()[case], METHOD, steps=45, curves=True, lr=0.004)


def test_the_simulators_agree_at_the_fixed_point():
    assert_simulators_agree(similar_tasks(3, n_x=12, n_s=8), METHOD)


@pytest.mark.parametrize("zero_target", [False, True])
def test_the_krylov_shortcut_is_exact(zero_target, monkeypatch):
    sizes, eigh = [], np.linalg.eigh
    monkeypatch.setattr(np.linalg, "eigh", lambda M: sizes.append(len(M)) or eigh(M))
    tasks = similar_tasks(n_x=500, n_s=8)
    tasks = cl.GivenTasks(tasks.features, tasks.readouts * [[1], [not zero_target]])
    assert_simulators_agree(tasks, METHOD, steps=800, lr=0.01, curves=True)
    assert max(sizes) < 500 / 3


@each_simulator
def test_no_threshold_is_vanilla_learning(simulator):
    unthresholded, plain = (
        cl.simulate(similar_tasks(), m, simulator=simulator)
        for m in (cl.SoftThreshold(1), cl.Vanilla())
    )
    xr.testing.assert_allclose(unthresholded, plain, atol=1e-8)


def test_the_fixed_point_drops_only_eigenvalues_below_the_documented_cutoff():
    gain = soft._gain(np.array([2, 2.1e-12, 1.9e-12]), Schedule(steps=None, lr=1))
    np.testing.assert_allclose(gain, [0.5, 1 / 2.1e-12, 0])


def test_the_fixed_point_does_not_remember_the_first_task():
    both = similar_tasks(n_x=30, n_s=8)
    reverse = cl.GivenTasks(both.features[::-1], both.readouts[::-1])
    after_both, second_alone = (
        cl.simulate(both, METHOD, 1).error[0, 2],
        cl.simulate(reverse, METHOD, 1).error[0, 1],
    )
    np.testing.assert_allclose(after_both, second_alone[::-1], atol=1e-9)
