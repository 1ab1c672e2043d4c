"""Matrix algebra that sympy leaves to its user."""

import sympy as sp


def squared_norm(matrix: sp.MatrixExpr) -> sp.Expr:
    """Return the squared Frobenius norm, tr(M Mᵀ).

    >>> squared_norm(sp.MatrixSymbol("M", 2, 3))
    Trace(M*M.T)
    """
    return sp.Trace(matrix * matrix.T)


def differentiate(loss: sp.Expr, matrix: sp.MatrixSymbol) -> sp.MatrixExpr:
    """Return the gradient, with respect to a matrix, of a function of traces.

    It applies the chain rule itself, because sympy 1.14's `diff` of a sum of traces is
    silently 0.

    >>> X, E = sp.MatrixSymbol("X", 2, 3), sp.MatrixSymbol("E", 2, 3)
    >>> differentiate(squared_norm(X - E) / 2 + squared_norm(X), X)
    -E + 3*X
    """
    traces = {trace: sp.Dummy() for trace in as_expression(loss).atoms(sp.Trace)}
    outer, restore = loss.xreplace(traces), {dummy: trace for trace, dummy in traces.items()}
    if outer.has(matrix) or any(trace.arg.has(sp.Trace) for trace in traces):
        raise ValueError(f"the loss must be a function of traces that are not nested, got {loss}")
    gradients = [
        outer.diff(dummy).xreplace(restore) * _differentiate_trace(trace, matrix)
        for trace, dummy in traces.items()
        if trace.has(matrix)
    ]
    return sum(gradients, sp.ZeroMatrix(*matrix.shape)).doit().expand()


def _differentiate_trace(trace: sp.Trace, matrix: sp.MatrixSymbol) -> sp.MatrixExpr:
    # sympy takes a power of a number within a trace for a matrix power, and fails on a root.
    powers = {power: sp.Dummy() for power in trace.atoms(sp.Pow) if not power.has(sp.MatrixExpr)}
    return trace.xreplace(powers).diff(matrix).xreplace({v: k for k, v in powers.items()})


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
    for term in terms_of(expression):
        scalar, (first, *rest) = factors_of(term)
        if not term.has(unknown):
            constant += term
        elif first == unknown and not any(part.has(unknown) for part in (scalar, *rest)):
            coefficient += sp.MatMul(scalar, sp.Identity(size), *rest).doit()
        else:
            raise ValueError(
                f"{unknown} must stand once, leftmost, in each term, but not so in {term}"
            )
    if not terms_of(coefficient):
        raise ValueError(f"the equation does not depend on {unknown}")
    # Keep a lone scalar, or a leading minus sign, out of the inverse.
    first, *others = terms_of(coefficient)
    scalar = factors_of(first)[0]
    if others:
        scalar = -1 if scalar.could_extract_minus_sign() else 1
    numerator, denominator = ((side / scalar).doit().expand() for side in (-constant, coefficient))
    return (numerator * denominator.doit().inv()).doit()


def factor_right(expression: sp.MatrixExpr, *endings: sp.MatrixExpr) -> list[sp.MatrixExpr]:
    """Write an expression as C1 E1 + C2 E2 + ... for the given endings E, and return the Cs.

    Raises:
        ValueError: If some term ends in none of them.

    >>> X, Y, E = (sp.MatrixSymbol(name, 2, 2) for name in "XYE")
    >>> factor_right(X * E - 2 * Y * E, E)
    [X - 2*Y]
    """
    coefficients = [sp.ZeroMatrix(expression.rows, ending.rows) for ending in endings]
    for term in terms_of(expression):
        scalar, factors = factors_of(term)
        for index, ending in enumerate(endings):
            scale, last = factors_of(ending.doit())
            if factors[-len(last) :] == last:
                front = [sp.Identity(expression.rows), *factors[: -len(last)]]
                coefficients[index] += scalar / scale * product(front)
                break
        else:
            raise ValueError(f"the term {term} ends in none of {', '.join(map(str, endings))}")
    return coefficients


def as_expression(expression: object) -> sp.Basic:
    """Refuse what is not a sympy scalar or matrix."""
    if not isinstance(expression, sp.Expr | int | float):
        raise TypeError(f"expression must be a sympy scalar or matrix, got {expression!r}")
    return sp.sympify(expression)


def terms_of(matrix: sp.MatrixExpr) -> list[sp.MatrixExpr]:
    """Multiply out, and return the terms of the sum."""
    expanded = matrix.doit().expand().doit()
    if expanded.is_ZeroMatrix:
        return []
    return list(expanded.args) if isinstance(expanded, sp.MatAdd) else [expanded]


def factors_of(term: sp.MatrixExpr) -> tuple[sp.Expr, list[sp.MatrixExpr]]:
    """Return the scalar and the matrices of a product."""
    return term.as_coeff_matrices() if isinstance(term, sp.MatMul) else (sp.S.One, [term])


def product(factors: list[sp.MatrixExpr]) -> sp.MatrixExpr:
    """Return the product of matrices."""
    return sp.MatMul(*factors).doit()
