"""The linear model in sympy: its symbols, and the steps that derivations take.

>>> squared_norm(B1).expand()
Trace(B1*B1.T)
"""

from cl_lib.symbolic.algebra import solve_for, squared_norm
from cl_lib.symbolic.display import evaluate, show
from cl_lib.symbolic.symbols import A1, A2, B1, B2, N_s, N_x, N_y, rho_a, rho_b

__all__ = [
    "A1",
    "A2",
    "B1",
    "B2",
    "N_s",
    "N_x",
    "N_y",
    "evaluate",
    "rho_a",
    "rho_b",
    "show",
    "solve_for",
    "squared_norm",
]
