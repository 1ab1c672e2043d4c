"""What only a GPU can check. `pytest -m gpu` runs these alone."""

from dataclasses import replace

import pytest
import torch
import xarray as xr

from cl_lib import networks
from cl_lib.networks import LatentMNIST, PermutedMNIST
from cl_lib.networks.stacked import StackedTrainer
from tests.networks.tiny import METHODS, TINY, run

pytestmark = pytest.mark.gpu
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no cuda device")
needs_mps = pytest.mark.skipif(
    not torch.backends.mps.is_available(), reason="there is no mps device"
)
each_gpu = pytest.mark.parametrize(
    "device", [pytest.param("cuda", marks=needs_cuda), pytest.param("mps", marks=needs_mps)]
)


@each_gpu
@pytest.mark.parametrize("method", METHODS, ids=repr)
@pytest.mark.parametrize("kind", [LatentMNIST, PermutedMNIST])
def test_a_gpu_gives_the_cpus_result(kind, method, device):
    # On CUDA the first epoch is run, the second captured and the third replayed.
    profile = replace(TINY, lr=0.05, epochs=3, retention_epochs=3, reshuffle=True)
    there, here = (
        run(kind([0.3, 1], 0.5), method, profile=profile, device=where).error
        for where in (device, "cpu")
    )
    xr.testing.assert_allclose(there, here, atol=1e-3)


@needs_cuda
def test_later_epochs_are_replayed_from_one_graph(monkeypatch):
    steps, step = [], StackedTrainer.step
    monkeypatch.setattr(StackedTrainer, "step", lambda *given: steps.append(step(*given)))
    run(profile=replace(TINY, epochs=5), device="cuda")
    assert len(steps) == 40 * (2 + 1)


@each_gpu
@pytest.mark.parametrize("kind", ["Euclidean", "DiagonalFisher", "LayerwiseFisher"])
def test_a_penalty_follows_its_model_to_a_gpu(kind, device):
    model = torch.nn.Sequential(torch.nn.Linear(4, 5), torch.nn.ReLU(), torch.nn.Linear(5, 2))
    penalty = getattr(networks, f"{kind}Penalty")(model)
    penalty.end_task([torch.randn(20, 4)])
    with torch.no_grad():
        model[2].weight += 1
    on_cpu = penalty().item()
    model.to(device)
    assert penalty().item() == pytest.approx(on_cpu, rel=1e-4)


@each_gpu
@pytest.mark.parametrize("rule", ["mean_inputs", "all_inputs", "per_step"])
def test_owm_goes_on_alike_after_a_move_to_a_gpu(rule, device):
    x, weights = torch.randn(20, 4), []
    for where in ("cpu", device):
        torch.manual_seed(0)
        model = torch.nn.Linear(4, 30)
        optimizer = networks.OWMOptimizer(model, torch.optim.SGD(model.parameters(), 1), rule=rule)
        for place in ("cpu", where):
            model.to(place)
            optimizer.load_state_dict(optimizer.state_dict())
            optimizer.zero_grad()
            model(x.to(place)).square().mean().backward()
            optimizer.step()
            optimizer.end_task([x])
        weights.append(model.weight.detach().cpu())
    torch.testing.assert_close(*weights, rtol=0, atol=1e-4)
