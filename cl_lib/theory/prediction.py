"""`predict`: the closed forms, evaluated over a grid."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from cl_lib.model import methods, results, validation
from cl_lib.model.arrays import Array
from cl_lib.model.grid import grid_of, parameters, shape_of
from cl_lib.model.tasks import GivenTasks, Tasks
from cl_lib.theory import wide_limit


def predict(tasks: Tasks, method: methods.Method, finite_size: bool = False) -> xr.Dataset:
    """Return the mean errors at the fixed point, in the limit n_s/n_x -> 0.

    For vanilla learning, with a = rho_a and b = rho_b,

        transfer = a (2b - a),    retention = 1 - a² (a² - 2ab + 1).

    The sizes and the coupling of `tasks` do not enter the limit. `DiagonalFisher` also
    assumes a large n_s, and `AdaptiveGating` a large n_y n_s.

    Args:
        tasks: A `TaskPair`.
        method: One of the library's methods.
        finite_size: Whether to add corrections in n_s/n_x. The library has none, so
            True raises.

    Returns:
        `error(stage, task)`, `transfer` and `retention`, with one more dim for each
        parameter that was given as a sequence.

    Raises:
        ValueError: Where there is no formula; `simulate` covers those cases.

    >>> import cl_lib as cl
    >>> cl.predict(cl.TaskPair(rho_a=[0, 0.5, 1], rho_b=0.5), cl.Vanilla()).transfer.values
    array([0.  , 0.25, 0.  ])
    """
    results.check_tasks_and_method(tasks, method)
    if validation.flag("finite_size", finite_size):
        raise _no_formula("finite_size=True")
    if isinstance(tasks, GivenTasks):
        raise _no_formula("GivenTasks")
    if type(method) not in methods.BUILT_IN_METHODS:
        raise _no_formula(f"the method {type(method).__name__}")

    grid = grid_of(tasks, method)
    error = results.allocate(*shape_of(grid), 3, 2)
    mesh = dict(zip(grid, np.ix_(*grid.values()), strict=True))
    errors = _closed_form(method, parameters(tasks) | parameters(method) | mesh)
    error[..., 0, :] = 1.0
    error[..., 1, 0], error[..., 1, 1], error[..., 2, 0], error[..., 2, 1] = errors
    attrs = results.provenance("predict", tasks, method, finite_size=False)
    return results.as_dataset(error, grid, attrs | {"method": type(method).__name__})


def _no_formula(what: str) -> ValueError:
    return ValueError(f"predict has no formula for {what}; use simulate instead")


def _closed_form(method: methods.Method, values: Mapping[str, Array]) -> wide_limit.Errors:
    a, b = values["rho_a"], values["rho_b"]
    match method:
        case methods.AdaptiveGating():
            return wide_limit.adaptive_gating(a, b, values["alpha"])
        case methods.ActivityGating():
            return wide_limit.activity_gating(a, b, values["alpha"])
        case methods.Euclidean() | methods.DiagonalFisher():
            return wide_limit.euclidean(a, b, values["gamma"], method.penalize_first)
        case methods.Fisher():
            return wide_limit.fisher(a, b, values["gamma"])
        case methods.OWM():
            return wide_limit.owm(a, b, values["kappa"])
        case methods.Vanilla() | methods.PlasticityGating():
            return wide_limit.vanilla(a, b)
    raise _no_formula(f"the method {type(method).__name__}")
