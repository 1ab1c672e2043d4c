import numpy as np
import pytest
import xarray as xr

import cl_lib as cl
from cl_lib import sweeps
from cl_lib.sweeps import linear, store


@pytest.mark.parametrize("name", linear.EXPERIMENTS)
def test_a_stored_result_is_whole_and_says_how_it_was_made(name):
    result = sweeps.load(name)
    assert np.isfinite(result.error).all()
    assert {"format_version", "call", "seed", "n_seeds", "device", "cl_lib_version"} <= set(
        result.attrs
    )
    assert (result.attrs["n_x"], result.attrs["n_s"], result.attrs["n_y"]) == (3000, 30, 10)


@pytest.mark.parametrize("name", linear.EXPERIMENTS)
def test_the_code_still_asks_for_what_is_stored(name, monkeypatch):
    calls = []

    def record(tasks, method, n_seeds, steps, lr=None, progress=False):
        calls.append(f"simulate({tasks!r}, {method!r}, n_seeds={n_seeds}, seed=0, steps={steps}")
        return xr.Dataset({"error": 0}, attrs={"call": ""})

    monkeypatch.setattr(linear, "simulate", record)
    sweeps.load(name, recompute=True)
    assert [
        call.split(", lr=")[0] for call in sweeps.load(name).attrs["call"].splitlines()
    ] == calls


@pytest.mark.parametrize(
    ("name", "point", "method", "steps", "lr"),
    [
        ("soft_threshold_drift", {"alpha": 0.6, "steps": 50}, cl.SoftThreshold(0.6), 50, 0.01),
        (
            "soft_threshold_prior",
            {"alpha": 0.4, "steps": 500, "rho_a": 0.5},
            cl.SoftThreshold(0.4),
            500,
            0.01,
        ),
        (
            "diagonal_fisher_prior",
            {"gamma": 0.4, "protocol": "first task free", "rho_a": 0.5},
            cl.DiagonalFisher(0.4, False),
            500,
            None,
        ),
    ],
)
def test_a_stored_run_can_be_repeated(name, point, method, steps, lr):
    stored = sweeps.load(name).sel(point).isel(seed=0).squeeze()
    known = stored.attrs | dict(stored.coords)
    again = cl.simulate(cl.TaskPair(known["rho_a"], known["rho_b"]), method, 1, steps=steps, lr=lr)
    np.testing.assert_allclose(again.error[0], stored.error, atol=1e-8)


def test_a_failed_write_keeps_the_old_file(tmp_path):
    path, result = tmp_path / "result.nc", cl.predict(cl.TaskPair(), cl.Vanilla())
    store.write(result, path)
    with pytest.raises(TypeError):
        store.write(result.assign_attrs(unstorable={}), path)
    xr.testing.assert_equal(store.read(path), result)
    assert list(tmp_path.iterdir()) == [path]


def test_an_unknown_format_is_refused(tmp_path):
    xr.Dataset(attrs={"format_version": 99}).to_netcdf(tmp_path / "future.nc")
    with pytest.raises(ValueError, match="format version 99"):
        store.read(tmp_path / "future.nc")
