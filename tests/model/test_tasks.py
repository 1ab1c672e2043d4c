import dataclasses

import numpy as np
import pytest
import xarray as xr

import cl_lib as cl
from cl_lib.checks import assert_matches

ONES = np.ones((4, 2))


@pytest.mark.parametrize(
    ("arguments", "kind", "message"),
    [
        ({"rho_a": 1.2}, ValueError, r"rho_a must be in \[-1, 1\], got 1.2"),
        ({"rho_b": [0, -1.5]}, ValueError, r"rho_b must be in \[-1, 1\], got -1.5"),
        ({"rho_a": np.nan}, ValueError, "rho_a.*nan"),
        ({"rho_b": np.inf}, ValueError, "rho_b.*inf"),
        ({"rho_a": []}, ValueError, "rho_a.*1-D sequence"),
        ({"rho_a": np.zeros((2, 2))}, ValueError, "rho_a.*1-D sequence"),
        ({"rho_a": "0.5"}, TypeError, "rho_a.*'0.5'"),
        ({"rho_a": True}, TypeError, "rho_a.*True"),
        ({"rho_a": 1j}, TypeError, "rho_a"),
        ({"rho_b": None}, TypeError, "rho_b.*None"),
        ({"n_x": 0}, ValueError, "n_x must be an integer from 1"),
        ({"n_s": 2.5}, TypeError, "n_s.*2.5"),
        ({"coupling": "blend"}, ValueError, "coupling must be one of 'mix', 'resample'"),
    ],
)
def test_a_bad_pair_is_refused_by_name(arguments, kind, message):
    with pytest.raises(kind, match=message):
        cl.TaskPair(**arguments)


@pytest.mark.parametrize(
    ("features", "readouts", "kind", "message"),
    [
        ([], [], ValueError, "features must be a list with one matrix per task"),
        (ONES, ONES, ValueError, r"features\[0\] must be a non-empty 2-D matrix"),
        (None, [ONES], TypeError, "features"),
        ([ONES, ONES], [ONES], ValueError, "features has 2 matrices but readouts has 1"),
        ([ONES, ONES[:3]], [ONES] * 2, ValueError, r"features\[1\] has shape \(3, 2\)"),
        ([ONES], [ONES.T], ValueError, "same number of columns"),
        ([ONES], [[[1, np.nan]]], ValueError, r"readouts\[0\] has nan at row 0, column 1"),
        ([ONES * np.inf], [ONES], ValueError, r"features\[0\] has inf"),
        ([ONES * 1e200], [ONES], ValueError, "at most 1e\\+50"),
        ([ONES * 1j], [ONES], TypeError, "real numbers"),
        ([[[1, 2], [3]]], [ONES], ValueError, "rows differ in length"),
    ],
)
def test_bad_matrices_are_refused_by_name(features, readouts, kind, message):
    with pytest.raises(kind, match=message):
        cl.GivenTasks(features, readouts)


def test_given_matrices_cannot_change_afterwards():
    mine = ONES.copy()
    tasks = cl.GivenTasks([mine], [mine])
    mine[0, 0] = np.nan
    assert tasks.features[0, 0, 0] == 1
    with pytest.raises(ValueError, match="read-only"):
        tasks.features[0, 0, 0] = 2
    with pytest.raises(dataclasses.FrozenInstanceError):
        tasks.features = mine


@pytest.mark.parametrize("values", [[0, 1], (0, 1), range(2), np.arange(2), xr.DataArray([0, 1])])
def test_any_sequence_spans_a_grid(values):
    assert cl.TaskPair(rho_a=values).rho_a == (0.0, 1.0)


@pytest.mark.parametrize("coupling", ["mix", "resample"])
@pytest.mark.parametrize("rho", [-1, -0.4, 0, 0.7, 1])
def test_entries_have_the_stated_variance_and_correlation(coupling, rho):
    tasks = cl.TaskPair(rho, -rho, n_x=2000, n_s=10, n_y=2000, coupling=coupling).draw()
    for (first, second), expected in ((tasks.features, rho), (tasks.readouts, -rho)):
        for product, mean in ((first**2, 1), (second**2, 1), (first * second, expected)):
            assert_matches(xr.DataArray(10 * product.ravel(), dims="seed"), mean)


def test_resampling_keeps_entries_and_mixing_does_not():
    kept = np.equal(*cl.TaskPair(0.7, coupling="resample").draw().features)
    assert_matches(xr.DataArray(kept.ravel() * 1.0, dims="seed"), 0.7)
    assert not np.equal(*cl.TaskPair(0.7).draw().features).any()


def test_unrelated_tasks_are_the_same_fresh_draw_under_both_couplings():
    mixed, resampled = (cl.TaskPair(0, 0, coupling=name).draw() for name in ("mix", "resample"))
    np.testing.assert_array_equal(mixed.features, resampled.features)


def test_a_grid_has_no_single_draw():
    with pytest.raises(ValueError, match="one value of rho_b"):
        cl.TaskPair(rho_b=[0, 1]).draw()
