import os
import signal
import subprocess
import sys
import time
from dataclasses import replace
from functools import cache
from itertools import count

import numpy as np
import pytest
import xarray as xr

import cl_lib as cl
from cl_lib.networks import LatentMNIST, Penalized, train
from cl_lib.sweeps import Runner, estimates, files, mnist, runner, sweep
from cl_lib.sweeps.sweep import Piece, Sweep
from tests.networks.tiny import TINY

PAIRS = (LatentMNIST(1, 0), LatentMNIST(0.5, 0.5))
METHODS = {metric: Penalized(metric, [0.1, 100]) for metric in ("euclidean", "diagonal")}
SWEEP = Sweep(PAIRS, METHODS, replace(TINY, n_seeds=2))
N_PIECES = 8


def finish(folder, given=SWEEP, **options):
    [result] = runner.run([given], Runner(folder=folder, **{"device": "cpu", "jobs": 1} | options))
    return result


def saved(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.glob("*.nc")}


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    return finish(tmp_path_factory.mktemp("runs"))


def test_a_sweep_is_train_at_each_point(uninterrupted):
    assert uninterrupted.error.dims == ("variant", "pair", "strength", "seed", "stage", "task")
    point = uninterrupted.sel(variant="diagonal", pair=1, strength=0.1)
    assert (point.rho_a, point.rho_b) == (0.5, 0.5)
    direct = train(PAIRS[1], Penalized("diagonal", 0.1), profile=SWEEP.profile, device="cpu")
    np.testing.assert_allclose(point.error, direct.error, atol=1e-4)
    assert (uninterrupted.diverged == (uninterrupted.strength == 100)).all()


def test_whole_grids_as_on_a_gpu_join_to_the_same_result(uninterrupted):
    pieces = SWEEP.pieces("cuda")
    assert sum(map(len, pieces.values())) == N_PIECES / 2
    digits = cl.networks.load_mnist(full=False)
    joined = SWEEP.join(
        {name: [replace(p, device="cpu").compute(digits) for p in pieces[name]] for name in pieces}
    )
    xr.testing.assert_allclose(joined.error, uninterrupted.error, atol=1e-4)


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_killed_sweep_loses_nothing_and_resumes_to_the_same_result(uninterrupted, tmp_path):
    code = f"from tests.sweeps.test_runner import finish; finish({str(tmp_path)!r}, jobs=2)"
    with subprocess.Popen([sys.executable, "-c", code], start_new_session=True) as process:
        while not saved(tmp_path) and process.poll() is None:
            time.sleep(0.002)
        os.killpg(process.pid, signal.SIGKILL)
    before = saved(tmp_path)
    assert 0 < len(before) < N_PIECES

    xr.testing.assert_equal(finish(tmp_path), uninterrupted)
    assert saved(tmp_path).items() > before.items()


def test_a_full_disk_loses_nothing_finished(uninterrupted, tmp_path, monkeypatch):
    calls = count()

    def fsync(descriptor):
        if next(calls) == 3:
            raise OSError("No space left on device")

    monkeypatch.setattr(files.os, "fsync", fsync)
    with pytest.raises(OSError, match="No space"):
        finish(tmp_path)
    before = saved(tmp_path)
    assert len(before) == len(list(tmp_path.iterdir())) == 3
    xr.testing.assert_equal(finish(tmp_path), uninterrupted)
    assert saved(tmp_path).items() > before.items()


def test_a_time_limit_stops_between_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "_now", lambda: 60 * len(saved(tmp_path)))
    with pytest.raises(TimeoutError, match="6 of 8 pieces left"):
        finish(tmp_path, minutes=1.5)


@pytest.mark.parametrize(
    "change",
    [
        {"tasks": (LatentMNIST(1, 0), LatentMNIST(0.5, 0.5000001))},
        {"method": Penalized("euclidean", [0.1], biases=False)},
        {"method": cl.AdaptiveGating([0.1])},
        {"profile": replace(SWEEP.profile, lr=0.2)},
        {"profile": replace(SWEEP.profile, full_data=True)},
        {"curves": True},
        {"seed": 1},
        {"run": 1},
        {"device": "cuda"},
    ],
    ids=lambda change: next(iter(change)),
)
def test_every_setting_changes_a_pieces_name(change):
    piece = SWEEP.pieces("cpu")["euclidean"][0]
    assert replace(piece).key == piece.key != replace(piece, **change).key


def test_changed_settings_or_code_run_afresh(tmp_path, monkeypatch):
    small = Sweep(PAIRS[0], {"vanilla": cl.Vanilla()}, TINY)
    first = finish(tmp_path, small)
    slower = finish(tmp_path, replace(small, profile=replace(TINY, lr=0.1)))
    assert first.transfer != slower.transfer
    assert runner.unfinished([small], Runner(folder=tmp_path, device="cpu")) == []
    monkeypatch.setattr(sweep, "_source_digest", cache(lambda: "edited"))
    assert len(runner.unfinished([small], Runner(folder=tmp_path, device="cpu"))) == 1


def test_more_runs_reuse_those_that_are_finished(tmp_path):
    small = Sweep(PAIRS[0], {"vanilla": cl.Vanilla()}, TINY)
    finish(tmp_path, small)
    more = replace(small, profile=replace(TINY, n_seeds=3))
    assert [p.run for p in runner.unfinished([more], Runner(folder=tmp_path, device="cpu"))] == [
        1,
        2,
    ]


def test_an_estimate_counts_what_is_left_and_trains_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(estimates, "_step_seconds", lambda *_: 0.5)
    monkeypatch.setattr(Piece, "compute", None)
    estimate = estimates.estimate([SWEEP], Runner(folder=tmp_path / "new", device="cpu", jobs=2))
    epochs = N_PIECES * (2 + 2 * 1)
    assert (estimate["pieces_left"], estimate["epochs_left"]) == (N_PIECES, epochs)
    assert estimate["seconds"] == pytest.approx(estimates.OVERHEAD * epochs * 40 * 0.5 / 2)
    assert not (tmp_path / "new").exists()


def test_missing_digits_are_reported_before_any_work(tmp_path):
    with pytest.raises(FileNotFoundError, match="cl-lib data"):
        finish(tmp_path / "runs", mnist.plan("laptop")["four_pairs"], data=tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_slurm_is_reported_missing(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(OSError, match=r"could not submit to Slurm.*srun"):
        finish(tmp_path, slurm={})


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"jobs": 0}, "jobs"),
        ({"minutes": -1}, "minutes"),
        ({"slurm": {}, "minutes": 5}, "only local work"),
        ({"slurm": {}, "device": "mps"}, "on Slurm"),
    ],
)
def test_bad_options_are_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        Runner(**options)
