import numpy as np
import pytest
import xarray as xr

import cl_lib as cl
from tests.cases import similar_tasks

GRID = cl.TaskPair([0.1, 0.9], 0.5, n_x=50, n_s=3), cl.Euclidean([0.2, 0.5, 1])


def results():
    return [cl.predict(*GRID), cl.simulate(*GRID), cl.simulate(*GRID, 2, 2**40, 5, curves=True)]


def test_dims_and_coordinates():
    theory, _, measured = results()
    assert theory.error.dims == ("rho_a", "gamma", "stage", "task")
    assert measured.error.dims == ("rho_a", "gamma", "seed", "stage", "task")
    assert measured.curve.dims == ("rho_a", "gamma", "seed", "step", "task")
    assert measured.gamma.values.tolist() == [0.2, 0.5, 1]
    assert measured.step.values.tolist() == list(range(11))
    assert (measured.stage.values.tolist(), measured.task.values.tolist()) == ([0, 1, 2], [0, 1])


def test_transfer_and_retention_are_falls_in_error():
    result = cl.simulate(*GRID)
    fall = result.error.sel(stage=0) - result.error
    np.testing.assert_array_equal(result.transfer, fall.sel(stage=1, task=1))
    np.testing.assert_array_equal(result.retention, fall.sel(stage=2, task=0))


@pytest.mark.parametrize("n_tasks", [1, 3])
def test_only_a_pair_has_transfer_and_retention(n_tasks):
    result = cl.simulate(similar_tasks(n_tasks), cl.Vanilla())
    assert list(result.data_vars) == ["error"]
    assert result.error.shape == (10, n_tasks + 1, n_tasks)


@pytest.mark.parametrize("result", results())
def test_the_recorded_call_repeats_the_result(result):
    xr.testing.assert_identical(eval(result.attrs["call"], vars(cl)), result)


@pytest.mark.parametrize("result", [*results(), cl.simulate(similar_tasks(), cl.Vanilla())])
def test_results_survive_netcdf(result, tmp_path):
    result.to_netcdf(tmp_path / "result.nc")
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "result.nc"), result)


def test_given_matrices_are_recorded_by_checksum():
    calls = {cl.simulate(similar_tasks(seed=s), cl.Vanilla()).attrs["call"] for s in (0, 0, 1)}
    assert len(calls) == 2
