import itertools
import warnings

import numpy as np
import pytest
import sympy as sp

import cl_lib as cl
from cl_lib.checks import assert_exceeds, assert_matches
from cl_lib.symbolic import A1, A2, B1, B2, D1, D2, N_s, N_x, error_series, evaluate, rho_a, rho_g
from tests.theory.quiet_runs import quiet_errors

GRID = np.linspace(-1, 1, 7)
# For each method: the direction in which a task moves the weights, and the inputs that it sees.
FEATURES = {
    cl.Vanilla(): ((A1, A2), (A1, A2)),
    cl.ActivityGating([0.2, 0.5, 0.7, 0.9, 1]): ((D1 * A1, D2 * A2), (D1 * A1, D2 * A2)),
    cl.PlasticityGating([0.2, 0.5, 1]): ((D1 * A1, D2 * A2), (A1, A2)),
}


@pytest.mark.parametrize("method", FEATURES, ids=lambda method: type(method).__name__)
def test_the_terms_are_those_that_the_engine_derives(method):
    (P1, P2), (S1, S2) = FEATURES[method]
    W1 = B1 * (P1.T * S1).doit().inv() * P1.T
    W2 = W1 + (B2 - W1 * S2) * (P2.T * S2).doit().inv() * P2.T
    for score, residual in [("transfer", B2 - W1 * S2), ("retention", B1 - W2 * S1)]:
        wide, first = (c.subs(rho_g, 0) for c in error_series(residual))
        for n_s in (1, 7):
            tasks = cl.TaskPair(GRID, GRID, n_x=10**8, n_s=n_s)
            finite = cl.predict(tasks, method, finite_size=True)
            found = tasks.n_x * (1 - finite[score] - evaluate(wide, finite))
            assert abs(found - evaluate(first, finite)).max() < 1e-3


def test_the_second_order_of_transfer_continues_the_exact_formula():
    series = error_series(B2 - B1 * (A1.T * A1).inv() * A1.T * A2, order=2)
    assert sp.expand(series[2] - (1 - rho_a**2) * N_s * (N_s + 1)) == 0


def test_a_mean_that_is_no_single_power_of_the_width_is_expanded_too():
    shrunk = B1 * (A1.T * A1 + sp.Identity(N_s)).inv() * A1.T * A1
    # The weights fall short by the factor 1 - N_s / N_x, and the square by twice that.
    assert error_series(shrunk) == [1, -2 * N_s]


def test_the_series_refuses_what_it_cannot_expand():
    inner = (A1.T * A1).inv()
    with pytest.raises(ValueError, match="inverse within an inverse"):
        error_series(B1 * sp.Inverse(sp.Identity(N_s) + N_x * inner))
    with pytest.raises(ValueError, match="grows with N_x"):
        error_series(B1 * A1.T * A1)


def test_vanilla_transfer_is_exact_in_a_tiny_network():
    tasks = cl.TaskPair([-0.5, 0, 0.8, 1], [0, 0.9], n_x=14, n_s=4, n_y=20)
    measured = cl.simulate(tasks, cl.Vanilla(), 4000).transfer
    wide, exact = (cl.predict(tasks, cl.Vanilla(), finite).transfer for finite in (False, True))
    first_order = wide - (1 - wide.rho_a**2) * tasks.n_s / tasks.n_x
    assert_matches(measured, exact, rival=[wide, first_order])


@pytest.mark.parametrize(
    "method", [cl.Vanilla(), cl.ActivityGating(0.5), cl.PlasticityGating(0.5)], ids=repr
)
def test_simulation_meets_the_first_order_where_the_limit_fails(method):
    tasks = cl.TaskPair([0, 0.5, 0.9], [-1, 0.3], n_x=320, n_s=8, n_y=40)
    measured = cl.simulate(tasks, method, 600).error
    ratio = tasks.n_s / (getattr(method, "alpha", 1) * tasks.n_x)
    wide, finite = (cl.predict(tasks, method, finite).error for finite in (False, True))
    assert_matches(measured, finite, 3 * ratio**2, rival=wide)


@pytest.mark.parametrize(
    ("n_x", "method"), [(31, cl.Vanilla()), (3100, cl.ActivityGating([0.01, 0.5]))], ids=str
)
def test_too_few_open_inputs_are_refused(n_x, method):
    with pytest.raises(ValueError, match=r"more than n_s \+ 1 = 31 open inputs, got 31 .*simulate"):
        cl.predict(cl.TaskPair(n_x=n_x), method, finite_size=True)


each_kind = pytest.mark.parametrize(
    ("method", "gated"),
    [
        (cl.Vanilla(), "activity"),
        (cl.ActivityGating(0.6), "activity"),
        (cl.PlasticityGating(0.6), "plasticity"),
    ],
    ids=["vanilla", "activity", "plasticity"],
)


@each_kind
@pytest.mark.parametrize(("a", "b"), [(0, 0), (0.3, 1)])
def test_what_retention_leaves_out_falls_as_the_square(method, gated, a, b):
    alpha, n_s, scaled = getattr(method, "alpha", 1), 6, {}
    for ratio in (1 / 10, 1 / 20, 1 / 40):
        n_x = round(n_s / (alpha * ratio))
        theory = cl.predict(cl.TaskPair(a, b, n_x, n_s), method, finite_size=True)
        measured = quiet_errors(a, b, alpha, n_x, n_s, 10_000, gated)[1]
        scaled[ratio] = (measured - theory.error[2, 0].item()) / ratio**2
        assert_exceeds(scaled[ratio])
    # The next term is smaller by a few times the ratio. A fall as the first power would double it.
    for narrow, wide in itertools.pairwise(scaled):
        rise = scaled[wide] - scaled[narrow]
        assert_matches(rise, 0.0, 5 * narrow, rival=scaled[narrow].mean())


@each_kind
def test_the_books_allowance_holds_over_the_plane_at_its_limits(method, gated):
    alpha, n_s, ratio = getattr(method, "alpha", 1), 10, 0.1
    n_x = round(n_s / (alpha * ratio))
    # The errors are linear in b, and blind to negating both similarities.
    for a, b in itertools.product([0, 0.2, 0.4, 0.6, 0.8, 1], [-1, 1]):
        theories = (cl.predict(cl.TaskPair(a, b, n_x, n_s), method, f) for f in (False, True))
        wide, finite = (1 - t[["transfer", "retention"]].to_dataarray("score") for t in theories)
        measured = quiet_errors(a, b, alpha, n_x, n_s, 1000, gated)
        # The cost of chance fades as the features become the same.
        assert_matches(measured, finite, 3 * ratio**2, rival=wide if a <= 0.4 else ())


def test_under_sparse_gates_the_assumed_denominator_beats_the_plain_series():
    tasks, method = cl.TaskPair(0, 0, n_x=1000, n_s=10), cl.ActivityGating(0.06)
    wide, finite = (cl.predict(tasks, method, f).error[1, 1].item() for f in (False, True))
    measured = quiet_errors(0, 0, method.alpha, tasks.n_x, tasks.n_s, 4000)[0]
    # For transfer between unrelated features, the formula leaves out only that the number of open
    # inputs is random, which raises the cost by the relative variance of its denominator.
    n_open = method.alpha * tasks.n_x
    allowance = (finite - wide) * n_open / (n_open - tasks.n_s - 1) ** 2
    assert_matches(measured, finite, allowance, rival=wide + tasks.n_s / tasks.n_x)


def test_gates_near_the_threshold_get_a_warning():
    with pytest.warns(UserWarning, match="fewer than 3 open inputs for each latent"):
        cl.predict(cl.TaskPair(), cl.ActivityGating([0.029, 0.5]), finite_size=True)
    with warnings.catch_warnings(action="error"):
        cl.predict(cl.TaskPair(), cl.ActivityGating(0.031), finite_size=True)
