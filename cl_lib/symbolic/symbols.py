"""The sizes, similarities and matrices of the teacher-student model."""

import sympy as sp

N_x, N_s, N_y = sp.symbols("N_x N_s N_y", positive=True, integer=True)
rho_a, rho_b = sp.symbols("rho_a rho_b", real=True)

A1, A2 = (sp.MatrixSymbol(name, N_x, N_s) for name in ("A1", "A2"))
B1, B2 = (sp.MatrixSymbol(name, N_y, N_s) for name in ("B1", "B2"))
