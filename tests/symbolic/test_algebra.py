import numpy as np
import pytest
import sympy as sp

from cl_lib.symbolic import differentiate, gamma, solve_for, squared_norm

X, E = sp.MatrixSymbol("X", 2, 3), sp.MatrixSymbol("E", 2, 3)
C = sp.MatrixSymbol("C", 3, 3)


def test_the_solution_solves_the_equation_for_numbers():
    equation = (X + E) * C * C.T + 2 * X - E
    rng = np.random.default_rng(0)
    numbers = E_, C_ = rng.normal(size=(2, 3)), rng.normal(size=(3, 3))
    X_ = sp.lambdify([E, C], solve_for(X, equation))(*numbers)
    np.testing.assert_allclose((X_ + E_) @ C_ @ C_.T + 2 * X_, E_, atol=1e-12)


@pytest.mark.parametrize(
    ("equation", "message"),
    [
        (E * E.T * X - E, "leftmost"),
        (X * X.T * E, "leftmost"),
        (E, "does not depend"),
        (C, "shape"),
    ],
)
def test_other_equations_are_refused(equation, message):
    with pytest.raises(ValueError, match=message):
        solve_for(X, equation)


def test_the_squared_norm_sums_the_squares():
    assert squared_norm(sp.ImmutableMatrix([[1, 2], [3, 4]])).doit() == 30


@pytest.mark.parametrize("scale", [sp.sqrt(gamma), sp.sqrt(1 - gamma), 1 / gamma, 2**gamma])
def test_a_loss_may_hold_any_power_of_a_number(scale):
    gradient = differentiate(squared_norm(scale * X - E) / 2, X)
    assert (gradient - scale**2 * X + scale * E).expand().doit().is_ZeroMatrix
