from dataclasses import replace

import numpy as np
import pytest
import torch
import xarray as xr

from cl_lib import networks
from cl_lib.networks import PROFILES, LatentMNIST, train, trainer
from cl_lib.networks.devices import choose_device

TINY = replace(PROFILES["quick"], name="tiny", width=16, epochs=2, retention_epochs=1, n_seeds=1)


def run(tasks=None, **options):
    return train(tasks or LatentMNIST(0.5, 0.5), **{"profile": TINY, "device": "cpu"} | options)


@pytest.mark.parametrize(("loss", "factor"), [("mean", 2 / 10), ("half_norm", 1)])
def test_a_step_is_backpropagation_by_hand(loss, factor):
    profile, rng = replace(TINY, loss=loss), np.random.default_rng(0)
    network = trainer.build_network(profile, rng)
    before = W1, b1, W2, b2 = [p.detach().numpy().copy() for p in network.parameters()]
    x, y = rng.random((50, 784), np.float32), rng.standard_normal((50, 10), np.float32)
    hidden = np.maximum(0, x @ W1.T + b1)
    outer = factor * (hidden @ W2.T + b2 - y) / len(x)
    inner = outer @ W2 * (hidden > 0)
    gradients = inner.T @ x, inner.sum(0), outer.T @ hidden, outer.sum(0)

    list(trainer.train_epochs(network, torch.tensor(x), torch.tensor(y), profile, 1, rng))
    for after, old, gradient in zip(network.parameters(), before, gradients, strict=True):
        np.testing.assert_allclose(after.detach(), old - profile.lr * gradient, atol=1e-7)


@pytest.mark.parametrize(("init", "fans"), [("fan_in", (784, 500)), ("fan_out", (500, 10))])
def test_initial_weights_have_the_stated_spread(init, fans):
    network = trainer.build_network(replace(TINY, width=500, init=init), np.random.default_rng(0))
    for layer, fan in zip(network[::2], fans, strict=True):
        standard_error = 1 / np.sqrt(2 * layer.weight.numel())
        assert fan * layer.weight.std().item() == pytest.approx(1, abs=4 * standard_error)


@pytest.mark.parametrize("reshuffle", [False, True])
def test_every_epoch_shows_each_digit_once(reshuffle):
    network, seen = torch.nn.Linear(1, 1), []
    network.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs[0].ravel().tolist()))
    x = torch.arange(20.0)[:, None]
    profile = replace(TINY, lr=1e-4, batch_size=7, reshuffle=reshuffle)
    list(trainer.train_epochs(network, x, x, profile, 2, np.random.default_rng(0)))
    assert sorted(seen[:20]) == sorted(seen[20:]) == list(range(20))
    assert (seen[:20] != seen[20:]) == reshuffle


def test_one_seed_fixes_everything_and_leaves_the_global_generator_alone():
    profile = replace(TINY, reshuffle=True)
    state = torch.get_rng_state()
    first = run(profile=profile, n_seeds=2)
    assert torch.equal(torch.get_rng_state(), state)
    torch.manual_seed(123)
    xr.testing.assert_equal(run(profile=profile), first.isel(seed=[0]))
    assert first.transfer[0] != first.transfer[1]
    assert run(profile=profile, seed=1).transfer.item() not in first.transfer


def test_a_grid_point_is_the_scalar_call_and_curves_change_nothing():
    grid = run(LatentMNIST([0, 0.5], [0.5, 1]), curves=True)
    point = grid.sel(rho_a=0.5, rho_b=0.5, drop=True)
    xr.testing.assert_equal(point.drop_dims("step"), run())
    assert point.step.values.tolist() == [0, 40, 80, 120, 160]
    np.testing.assert_array_equal(point.curve[:, [0, 2, 3]], point.error)
    assert (grid.realized_rho_b.sel(rho_b=1) == 1).all()


def test_each_task_is_learned_in_its_turn():
    error = run(LatentMNIST(0, 0), profile="quick", n_seeds=1).error[0]
    assert error[1, 0] < 0.3 * error[0, 0]
    assert error[2, 1] < 0.7 * error[1, 1]


def test_the_result_records_how_it_was_made(tmp_path):
    result = run()
    assert result.attrs["profile"] == "tiny"
    assert result.attrs["data_checksum"] == networks.load_mnist(full=False).checksum
    xr.testing.assert_identical(eval(result.attrs["call"], vars(networks)), result)
    result.to_netcdf(tmp_path / "result.nc")
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "result.nc"), result)


def test_the_full_set_comes_from_the_folder(full_set):
    xr.testing.assert_equal(run(profile=replace(TINY, full_data=True), data=full_set), run())


def test_all_profiles_train_for_the_papers_lr_times_steps():
    for profile in PROFILES.values():
        per_epoch = profile.lr * (60000 if profile.full_data else 12000) / profile.batch_size
        spans = per_epoch * profile.epochs, per_epoch * profile.retention_epochs
        assert spans == pytest.approx((200, 20))


def test_divergence_is_an_error():
    with pytest.raises(ValueError, match=r"diverged.*lr=1000"):
        run(profile=replace(TINY, lr=1000))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"profile": "huge"}, "profile must be one of 'quick', 'laptop', 'paper'"),
        ({"device": "gpu"}, "device must be"),
        ({"device": "cuda:99"}, "'cuda:99' is not available"),
        ({"n_seeds": 0}, "n_seeds"),
    ],
)
def test_bad_options_are_refused_by_name(options, message):
    with pytest.raises(ValueError, match=message):
        run(**options)


def test_retention_is_measured_within_the_task():
    with pytest.raises(ValueError, match="retention_epochs must be an integer from 1 to 2"):
        replace(TINY, retention_epochs=3)


@pytest.mark.parametrize(
    ("n_cuda", "mps", "chosen"), [(2, True, "cuda"), (0, True, "mps"), (0, False, "cpu")]
)
def test_auto_prefers_cuda_then_mps(monkeypatch, n_cuda, mps, chosen):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: n_cuda)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    assert choose_device().type == chosen


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["cuda", "mps"])
def test_a_gpu_gives_the_cpus_result(device):
    if not getattr(torch, device).is_available():
        pytest.skip(f"there is no {device} device")
    xr.testing.assert_allclose(run(device=device), run(), atol=1e-3)
