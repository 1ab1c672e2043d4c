import numpy as np
import pytest
import xarray as xr

import cl_lib as cl
from cl_lib import sweeps
from cl_lib.sweeps import files, linear, mnist, store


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
    files.write(result, path)
    with pytest.raises(TypeError):
        files.write(result.assign_attrs(unstorable={}), path)
    xr.testing.assert_equal(files.read(path), result)
    assert list(tmp_path.iterdir()) == [path]


def test_an_unknown_format_is_refused(tmp_path):
    xr.Dataset(attrs={"format_version": 99}).to_netcdf(tmp_path / "future.nc")
    with pytest.raises(ValueError, match="format version 99"):
        files.read(tmp_path / "future.nc")


@pytest.mark.parametrize("kept", [0, 3, 100, -40])
def test_a_truncated_result_is_refused_by_name(tmp_path, kept):
    path = tmp_path / "cut.nc"
    path.write_bytes(store.path_of("latent_plane", "laptop").read_bytes()[:kept])
    with pytest.raises(ValueError, match=r"cut\.nc is damaged"):
        files.read(path)


@pytest.mark.parametrize("name", mnist.plan("laptop"))
def test_every_mnist_sweep_is_stored_with_three_runs_or_more(name):
    assert sweeps.load(name, profile="laptop").sizes["seed"] >= 3


@pytest.mark.parametrize("path", sorted(store.FOLDER.glob("*.*.nc")), ids=lambda path: path.stem)
def test_a_stored_sweep_is_what_the_plan_asks_for(path):
    name, profile = path.stem.split(".")
    result = files.read(path)
    assert result.attrs["call"] == repr(mnist.plan(profile)[name])
    assert result.attrs["profile"] == profile
    assert {"data_checksum", "device", "seconds", "cl_lib_version"} <= set(result.attrs)
    xr.testing.assert_equal(result.error.isnull().any(["stage", "task"]), result.diverged == 1)


def test_a_paper_result_replaces_the_laptop_one_where_it_exists(tmp_path, monkeypatch):
    laptop = sweeps.load("latent_plane", profile="laptop")
    monkeypatch.setattr(store, "FOLDER", tmp_path)
    files.write(laptop, store.path_of("latent_plane", "laptop"))
    assert sweeps.load("latent_plane").attrs["profile"] == "laptop"
    with pytest.raises(FileNotFoundError, match=r"not stored at the paper profile.*--recompute"):
        sweeps.load("latent_plane", profile="paper")
    files.write(laptop.assign_attrs(profile="paper"), store.path_of("latent_plane", "paper"))
    assert sweeps.load("latent_plane").attrs["profile"] == "paper"
    assert sweeps.load("latent_plane", profile="laptop").attrs["profile"] == "laptop"


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(ValueError, match=r"'diagonal_fisher_prior'.*'deep_penalties'"):
        sweeps.load("figure_7")
