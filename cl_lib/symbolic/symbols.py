"""The sizes, parameters and random matrices of the teacher-student model."""

import sympy as sp


class Gate(sp.MatrixSymbol):  # type: ignore[misc]
    """A diagonal matrix of zeros and ones, so that Dᵀ = D and D D = D."""

    def _eval_transpose(self) -> "Gate":
        return self

    def _eval_power(self, exponent: sp.Expr) -> sp.MatrixExpr:
        return self if exponent.is_positive else sp.MatPow(self, exponent)


N_x, N_s, N_y = sp.symbols("N_x N_s N_y", positive=True, integer=True)
rho_a, rho_b, rho_g = sp.symbols("rho_a rho_b rho_g", real=True)
alpha, gamma = sp.symbols("alpha gamma", positive=True)

A1, A2 = (sp.MatrixSymbol(name, N_x, N_s) for name in ("A1", "A2"))
B1, B2 = (sp.MatrixSymbol(name, N_y, N_s) for name in ("B1", "B2"))
D1, D2 = (Gate(name, N_x, N_x) for name in ("D1", "D2"))

GAUSSIANS = (A1, A2, B1, B2)
GATES = (D1, D2)
RANDOM = GAUSSIANS + GATES
