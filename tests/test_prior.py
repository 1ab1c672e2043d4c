import pytest

import cl_lib as cl
from cl_lib import prior


def test_n_points_integrate_degree_2n_minus_1():
    grid = cl.predict(prior.tasks(3, 2), cl.Vanilla())
    assert prior.average(grid.rho_a**5 * grid.rho_b**3) == pytest.approx(1 / 6 * 1 / 4)


@pytest.mark.parametrize("tasks", [cl.TaskPair([0, 0.5, 1], [0.5]), cl.TaskPair([0.5], 0.5)])
def test_another_grid_is_refused(tasks):
    with pytest.raises(ValueError, match=r"from prior\.tasks"):
        prior.average(cl.predict(tasks, cl.Vanilla()))
