import itertools
import math

import numpy as np
import pytest
import sympy as sp
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from cl_lib.checks import assert_matches
from cl_lib.symbolic import (
    A1,
    A2,
    B1,
    B2,
    D1,
    D2,
    N_s,
    N_x,
    N_y,
    alpha,
    expectation,
    pairings,
    rho_a,
    rho_b,
    rho_g,
)
from tests.symbolic.numeric import value

tr = sp.Trace
NUMBERS = {rho_a: 0.6, rho_b: -0.3, alpha: 0.4, rho_g: 0.25}
# Each block takes a latent index to a latent index, so any sequence of them has a trace.
FEATURE_BLOCKS = [
    left.T * gate * right
    for left in (A1, A2)
    for gate in (1, D1, D2, D1 * D2)
    for right in (A1, A2)
]
BLOCKS = FEATURE_BLOCKS + [left.T * right for left in (B1, B2) for right in (B1, B2)] * 2


def random_product_of_traces(seed, n_blocks):
    rng = np.random.default_rng(seed)
    blocks = [BLOCKS[k] for k in rng.integers(len(BLOCKS), size=n_blocks)]
    blocks += [D1, D2][: rng.integers(3)]
    traces = [tr(blocks.pop()) for block in blocks[::-1] if block in (D1, D2)]
    cut = rng.integers(1, n_blocks + 1)
    return math.prod(
        [*traces, *(tr(sp.MatMul(*part).doit()) for part in (blocks[:cut], blocks[cut:]) if part)]
    )


def by_index_sums(expression, n_x, n_s, n_y):
    """Multiply out explicit matrices of independent variables, and average each monomial."""
    sizes = {N_x: n_x, N_s: n_s, N_y: n_y}
    names = [f"z{k}" for k in range(2 * (n_x + n_y) * n_s)] + [f"g{k}" for k in range(2 * n_x)]
    ring, *variables = sp.ring(names, sp.RR)
    fresh = iter(variables)

    def matrix(rows, columns):
        entries = np.empty(rows * columns, object)
        for k in range(len(entries)):
            entries[k] = next(fresh)
        return entries.reshape(rows, columns)

    values = sizes | NUMBERS
    for first, second, rows, rho in ((A1, A2, n_x, rho_a), (B1, B2, n_y, rho_b)):
        values[first] = matrix(rows, n_s) * n_s**-0.5
        values[second] = (
            NUMBERS[rho] * values[first]
            + matrix(rows, n_s) * ((1 - NUMBERS[rho] ** 2) / n_s) ** 0.5
        )
    values[D1], values[D2] = (np.diag(matrix(n_x, 1).ravel()) for _ in range(2))

    a, g = NUMBERS[alpha], NUMBERS[rho_g]
    gates = {
        (False, False): 1,
        (True, False): a,
        (False, True): a,
        (True, True): a * g + (1 - g) * a * a,
    }
    total = 0.0
    for powers, coefficient in ring(value(expression, values).item()).terms():
        normal, first, second = powers[: -2 * n_x], powers[-2 * n_x : -n_x], powers[-n_x:]
        moments = [0 if power % 2 else math.prod(range(1, power, 2)) for power in normal]
        total += (
            coefficient
            * math.prod(moments)
            * math.prod(gates[p > 0, q > 0] for p, q in zip(first, second, strict=True))
        )
    return float(total)


def sample(n_x, n_s, n_y, n_draws):
    rng = np.random.default_rng(0)
    values = {N_x: n_x, N_s: n_s, N_y: n_y} | NUMBERS
    for first, second, rows, rho in ((A1, A2, n_x, NUMBERS[rho_a]), (B1, B2, n_y, NUMBERS[rho_b])):
        values[first], fresh = rng.standard_normal((2, n_draws, rows, n_s)) / np.sqrt(n_s)
        values[second] = rho * values[first] + np.sqrt(1 - rho**2) * fresh
    one, anew = rng.random((2, n_draws, n_x)) < NUMBERS[alpha]
    two = np.where(rng.random(one.shape) < NUMBERS[rho_g], one, anew)
    values[D1], values[D2] = (gate[..., None] * np.eye(n_x) for gate in (one, two))
    return values


DRAWS = sample(5, 3, 4, 100_000)


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.parametrize("sizes", [(1, 2, 1), (2, 2, 1), (3, 1, 2)])
def test_against_explicit_index_sums(seed, sizes):
    expression = random_product_of_traces(seed, 2 + seed % 2)
    exact = expectation(expression).subs(dict(zip((N_x, N_s, N_y), sizes, strict=True)) | NUMBERS)
    assert float(exact) == pytest.approx(by_index_sums(expression, *sizes), abs=1e-10)


@pytest.mark.parametrize("seed", range(100, 130))
def test_against_monte_carlo(seed):
    expression = random_product_of_traces(seed, 2 + seed % 3)
    samples = xr.DataArray(value(expression, DRAWS).ravel(), dims="seed")
    assert_matches(samples, value(expectation(expression), DRAWS))


@pytest.mark.parametrize(
    "word",
    [
        D1 * A1 * A2.T * D2,
        B1 * A1.T * A2 * B2.T,
        (A1.T * D1 * A2 - 2 * B1.T * B2) ** 2,
        tr(A1.T * A2) * A2.T * A1 + sp.Identity(N_s),
        sp.Transpose(A1.T * A2 + B1.T * B1) * A1.T * A1,
    ],
)
def test_the_mean_of_a_matrix(word):
    samples = xr.DataArray(value(word, DRAWS), dims=("seed", "i", "j"))
    assert_matches(samples, xr.DataArray(value(expectation(word), DRAWS), dims=("i", "j")))


def test_odd_and_oblong_words_have_mean_zero():
    assert expectation(A1 * A1.T * A2) == sp.ZeroMatrix(N_x, N_s)
    assert expectation(B1 * A1.T) == sp.ZeroMatrix(N_y, N_x)


def test_the_moments_of_the_real_wishart_distribution():
    W, n, p = N_s * A1.T * A1, N_x, N_s
    known = {
        tr(W): n * p,
        tr(W) ** 2: n * p * (n * p + 2),
        tr(W) ** 3: n * p * (n * p + 2) * (n * p + 4),
        tr(W**2): n * p * (n + p + 1),
        tr(W**3): n * p * (n**2 + p**2 + 3 * n * p + 3 * n + 3 * p + 4),
        tr(W**4): n
        * p
        * (n**3 + p**3 + 6 * n * p * (n + p) + 6 * (n**2 + p**2) + 17 * n * p + 21 * (n + p) + 20),
    }
    for moment, formula in known.items():
        assert expectation(moment) == sp.expand(formula)


def test_twelve_factors_give_the_narayana_numbers():
    moment = sp.Poly(expectation(tr((N_s * A1.T * A1) ** 6)), N_x, N_s)
    assert [moment.coeff_monomial(N_x**k * N_s ** (7 - k)) for k in range(1, 7)] == [
        1,
        15,
        50,
        50,
        15,
        1,
    ]
    assert moment(1, 1) == 10395


def test_gates_are_idempotent_and_binomial():
    assert expectation(tr(D1 * D2 * D1 * D2)) == expectation(tr(D1 * D2))
    binomial = sum(math.comb(7, k) * 0.4**k * 0.6 ** (7 - k) * k**12 for k in range(8))
    assert float(
        expectation(tr(D2) ** 12).subs({N_x: 7, alpha: sp.Rational(2, 5)})
    ) == pytest.approx(binomial)


@given(st.lists(st.sampled_from(BLOCKS), min_size=1, max_size=3))
def test_identities_that_every_mean_obeys(blocks):
    word = sp.MatMul(*blocks).doit()
    mean = expectation(tr(word))
    assert sp.expand(sum(pairing.weight for pairing in pairings(tr(word)))) == mean
    assert expectation(tr(word.xreplace({A1: A2, A2: A1, B1: B2, B2: B1, D1: D2, D2: D1}))) == mean
    same = {rho_a: 1, rho_b: 1, rho_g: 1}
    assert expectation(tr(word.xreplace({A2: A1, B2: B1, D2: D1}))) == mean.subs(same)


def test_pairings_are_complete_and_ordered():
    found = pairings(tr((A1.T * A2) ** 3))
    assert len({pairing.pairs for pairing in found}) == 15
    assert all(sorted(itertools.chain(*pairing.pairs)) == list(range(6)) for pairing in found)
    assert [pairing.order for pairing in found] == [0] + [1] * 6 + [2] * 8


@pytest.mark.parametrize(
    ("expression", "kind", "message"),
    [
        (A1 * A2, ValueError, "mismatched shapes.*N_s is not N_x"),
        (tr(A1), ValueError, "mismatched shapes in the trace"),
        (A1 + B1, ValueError, "mismatched shapes.*plus"),
        ((A1.T * A1).inv(), ValueError, "inverse.*inverse_series"),
        (1 / tr(D1), ValueError, "inverse"),
        (sp.sqrt(tr(D1)), ValueError, "whole number"),
        (sp.exp(tr(D1)), ValueError, "cannot average exp"),
        (sp.MatrixSymbol("W", N_y, N_x) * A1, ValueError, "cannot average W"),
        (tr((A1.T * A2) ** 8), ValueError, "too long.*2,027,025 pairings"),
        (tr((A1.T * A2) ** 1000), ValueError, "too long"),
        (tr((A1.T * A2 + B1.T * B2 + A2.T * A2) ** 30), ValueError, "too long"),
        (tr(D1) ** 40, ValueError, "too long.*40 gates"),
        ("A1", TypeError, "sympy scalar or matrix"),
    ],
    ids=lambda case: case if isinstance(case, str) else "",
)
def test_what_cannot_be_averaged_is_refused_with_its_cause(expression, kind, message):
    with pytest.raises(kind, match=message):
        expectation(expression)
