"""Evaluate sympy's matrix expressions on numbers, with none of the engine's code."""

import operator
from functools import reduce

import numpy as np
import sympy as sp


def value(expression, values):
    """Return the value for arrays with any leading axes; a scalar gets the shape (..., 1, 1)."""
    if expression in values:
        return values[expression]
    if expression.is_Integer:
        return int(expression)
    if not expression.has(sp.MatrixExpr):
        return float(
            expression.subs({k: v for k, v in values.items() if k.is_Symbol and not k.is_Matrix})
        )
    if isinstance(expression, sp.Identity):
        return np.eye(int(value(expression.rows, values)))
    parts = [value(part, values) for part in expression.args]
    if isinstance(expression, sp.Trace):
        return np.diagonal(parts[0], axis1=-2, axis2=-1).sum(-1, keepdims=True)[..., None]
    if isinstance(expression, sp.Transpose):
        return parts[0].mT
    if isinstance(expression, sp.MatPow):
        return np.linalg.matrix_power(parts[0], int(parts[1]))
    if isinstance(expression, sp.MatMul):
        kinds = [isinstance(part, sp.MatrixExpr) for part in expression.args]
        product = reduce(
            operator.matmul, [p for p, is_matrix in zip(parts, kinds, strict=True) if is_matrix]
        )
        return reduce(
            operator.mul,
            [p for p, is_matrix in zip(parts, kinds, strict=True) if not is_matrix],
            product,
        )
    for kind, operation in ((sp.Add, operator.add), (sp.Mul, operator.mul), (sp.Pow, operator.pow)):
        if isinstance(expression, kind):
            return reduce(operation, parts)
    raise NotImplementedError(expression)
