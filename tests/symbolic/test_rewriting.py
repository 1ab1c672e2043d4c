import numpy as np
import pytest
import sympy as sp
from hypothesis import given
from hypothesis import strategies as st

from cl_lib.symbolic import (
    A1,
    A2,
    B1,
    B2,
    D1,
    N_s,
    N_x,
    N_y,
    alpha,
    differentiate,
    expectation,
    factor_right,
    gamma,
    inverse_series,
    push_through,
    rho_a,
    rho_b,
    squared_norm,
    wide_error,
    wide_limit,
    woodbury,
)
from tests.symbolic.numeric import value

WIDE, M = sp.Identity(N_x), sp.MatrixSymbol("M", N_x, N_x)
seeds = st.integers(0, 10**6)


def numbers(seed, n_x=7, n_s=3, n_y=2):
    rng = np.random.default_rng(seed)
    A, fresh = rng.standard_normal((2, n_x, n_s)) / np.sqrt(n_s)
    values = {
        N_x: n_x,
        N_s: n_s,
        N_y: n_y,
        gamma: 0.7,
        alpha: 0.5,
        rho_a: 0.6,
        A1: A,
        A2: 0.6 * A + 0.8 * fresh,
    }
    values[B1], values[B2] = rng.standard_normal((2, n_y, n_s)) / np.sqrt(n_s)
    if n_x <= 2000:
        values |= {D1: np.diag(1.0 * (rng.random(n_x) < 0.5)), M: np.diag(1 + rng.random(n_x))}
    return values


def large_inverses(expression):
    return [
        inverse
        for inverse in expression.atoms(sp.Inverse)
        if inverse.rows == N_x and inverse.arg != M
    ]


@pytest.mark.parametrize(
    "expression",
    [
        sp.Inverse(gamma * WIDE + A1 * A1.T),
        B1 * A2.T * sp.Inverse(M + 3 * A1 * A2.T),
        sp.Trace(sp.Inverse(WIDE + D1 * A1 * A1.T * D1) ** 2),
    ],
)
@given(seed=seeds)
def test_woodbury_keeps_the_value_and_shrinks_the_inverse(expression, seed):
    rewritten, values = woodbury(expression), numbers(seed)
    assert not large_inverses(rewritten)
    np.testing.assert_allclose(
        value(rewritten, values), value(expression, values), rtol=1e-6, atol=1e-9
    )


@pytest.mark.parametrize(
    "expression",
    [
        2 * B1 * A1.T * sp.Inverse(gamma * WIDE + 5 * A1 * A1.T) * A2,
        A2.T * D1 * sp.Inverse(WIDE + A1 * A2.T * D1) + A1.T,
    ],
)
@given(seed=seeds)
def test_pushing_through_keeps_the_value_and_shrinks_the_inverse(expression, seed):
    rewritten, values = push_through(expression), numbers(seed)
    assert not large_inverses(rewritten)
    np.testing.assert_allclose(
        value(rewritten, values), value(expression, values), rtol=1e-6, atol=1e-9
    )


@pytest.mark.parametrize(
    "matrix", [A1.T * A1, A1.T * D1 * A1, A1.T * A1 + gamma * N_x * sp.Identity(N_s)]
)
@pytest.mark.parametrize("order", [0, 1, 2, 5])
def test_the_series_leaves_exactly_the_next_power(matrix, order):
    values = numbers(0, n_x=400)
    X, mean = value(matrix, values), value(expectation(matrix), values)
    deviation = np.eye(3) - X @ np.linalg.inv(mean)
    remainder = np.linalg.inv(X) - value(inverse_series(sp.Inverse(matrix), order), values)
    expected = np.linalg.matrix_power(deviation, order + 1) @ np.linalg.inv(X)
    np.testing.assert_allclose(remainder, expected, atol=1e-14)
    assert np.linalg.norm(deviation, 2) < 0.5


def test_nested_inverses_are_expanded_from_the_inside():
    new_part = A2.T * A2 - A2.T * A1 * (A1.T * A1).inv() * A1.T * A2
    scaled, values = N_x * sp.Inverse(new_part), numbers(0, n_x=10**6)
    # Entries fluctuate by the root of N_s / N_x.
    np.testing.assert_allclose(
        value(inverse_series(scaled), values), value(scaled, values), atol=0.05
    )


def test_the_wide_limit_is_what_very_tall_matrices_give():
    word = A1.T * A2 * A2.T * A1 * N_s**2 / N_x**2
    limit, values = wide_limit(expectation(word)), numbers(0, n_x=10**6)
    assert limit == rho_a**2 * sp.Identity(N_s)
    np.testing.assert_allclose(value(word, values), value(limit, values), atol=0.01)


def test_wide_error_gives_the_vanilla_transfer():
    assert wide_error(B2 - B1 * (A1.T * A1).inv() * A1.T * A2) == 1 - 2 * rho_a * rho_b + rho_a**2


def test_a_sum_of_traces_has_the_sum_of_the_gradients():
    W = sp.MatrixSymbol("W", N_y, N_x)
    loss = squared_norm(B1 - W * A1) / 2 + gamma * (squared_norm(W) + squared_norm(W * A2)) / 2
    values = numbers(0) | {W: np.random.default_rng(1).standard_normal((2, 7))}
    nudge = np.random.default_rng(2).standard_normal((2, 7))
    up, down = (value(loss, values | {W: values[W] + sign * nudge}).item() for sign in (1, -1))
    assert np.sum(value(differentiate(loss, W), values) * nudge) == pytest.approx((up - down) / 2)


def test_the_chain_rule_reaches_through_any_function():
    W = sp.MatrixSymbol("W", N_y, N_x)
    values = numbers(0) | {W: np.ones((2, 7))}
    gradient = differentiate(sp.log(1 + squared_norm(W)), W)
    np.testing.assert_allclose(value(gradient, values), 2 / 15)


def test_what_cancels_exactly_has_no_error():
    assert wide_error(B1 * A1.T * (WIDE - A1 * (A1.T * A1).inv() * A1.T)) == 0


def test_factoring_out_endings():
    assert factor_right(2 * B1 * A1.T * D1 - (B1 + B2) * A2.T, A1.T * D1, 3 * A2.T) == [
        2 * B1,
        -B1 / 3 - B2 / 3,
    ]


@pytest.mark.parametrize(
    ("step", "expression", "message"),
    [
        (woodbury, (A1.T * A1).inv(), "there is no inverse of the form"),
        (push_through, A2.T * sp.Inverse(WIDE + A1 * A1.T), "there is no product"),
        (inverse_series, sp.Inverse(WIDE + A1 * A1.T), "apply woodbury or push_through"),
        (inverse_series, sp.Inverse(B1 * B1.T), "does not settle"),
        (inverse_series, sp.Inverse(A1.T * A1 - A2.T * A2), "nonzero mean"),
        (woodbury, sp.Inverse(A1 * A1.T + A2 * A2.T), "M invertible"),
        (woodbury, sp.Inverse(D1 + A1 * A1.T), "M invertible"),
        (woodbury, sp.Inverse(sp.Identity(N_s) + A1.T * A1), "there is no inverse"),
        (wide_error, B1 * A1.T * woodbury(sp.Inverse(WIDE + A1 * A1.T)) * A2, "grows with N_x"),
        (wide_limit, N_x / N_s, "no wide limit"),
        (wide_limit, sp.Trace(D1), "take the expectation first"),
        (lambda e: factor_right(e, A1.T), B1 * A2.T, "ends in none"),
    ],
)
def test_a_step_that_does_not_apply_says_so(step, expression, message):
    with pytest.raises(ValueError, match=message):
        step(expression)
