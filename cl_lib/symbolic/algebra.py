"""Matrix algebra that sympy leaves to its user."""

import sympy as sp


def squared_norm(matrix: sp.MatrixExpr) -> sp.Expr:
    """Return the squared Frobenius norm, tr(M Mᵀ).

    >>> squared_norm(sp.MatrixSymbol("M", 2, 3))
    Trace(M*M.T)
    """
    return sp.Trace(matrix * matrix.T)


def solve_for(unknown: sp.MatrixSymbol, expression: sp.MatrixExpr) -> sp.MatrixExpr:
    """Solve X C + E = 0 for the matrix X, given the left side: X = -E C⁻¹.

    C must be square, and is assumed to be invertible.

    >>> X, C, E = (sp.MatrixSymbol(name, 2, 2) for name in "XCE")
    >>> solve_for(X, X * C - E)
    E*C**(-1)
    """
    size = unknown.cols
    if expression.shape != unknown.shape:
        raise ValueError(
            f"the equation has shape {expression.shape} and {unknown} has shape "
            f"{unknown.shape}; they must be the same"
        )
    coefficient, constant = sp.ZeroMatrix(size, size), sp.ZeroMatrix(*unknown.shape)
    expanded = expression.doit().expand()
    for term in expanded.args if isinstance(expanded, sp.MatAdd) else [expanded]:
        scalar, (first, *rest) = term.as_coeff_matrices() if term.is_MatMul else (sp.S.One, [term])
        if not term.has(unknown):
            constant += term
        elif first == unknown and not any(part.has(unknown) for part in (scalar, *rest)):
            coefficient += sp.MatMul(scalar, sp.Identity(size), *rest).doit()
        else:
            raise ValueError(
                f"{unknown} must stand once, leftmost, in each term, but not so in {term}"
            )
    if coefficient.is_ZeroMatrix:
        raise ValueError(f"the equation does not depend on {unknown}")
    return (-constant * coefficient.inv()).doit()
