"""The plain trainer: one network, autograd, and SGD."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from cl_lib.networks.mnist import N_PIXELS
from cl_lib.networks.profiles import Profile
from cl_lib.networks.tasks import N_OUTPUTS


def build_network(profile: Profile, rng: np.random.Generator) -> nn.Sequential:
    """Return y = b2 + W2 relu(b1 + W1 x), with small Gaussian weights and biases.

    They come from `rng`, so that they are the same on every device and torch's global
    generator is left alone.
    """

    def layer(n_in: int, n_out: int) -> nn.Module:
        with torch.random.fork_rng(devices=[]):
            linear = nn.Linear(n_in, n_out, device="cpu", dtype=torch.float32)
        deviation = 1 / (n_in if profile.init == "fan_in" else n_out)
        for parameter in linear.parameters():
            parameter.detach().copy_(torch.from_numpy(rng.normal(0, deviation, parameter.shape)))
        return linear

    return nn.Sequential(layer(N_PIXELS, profile.width), nn.ReLU(), layer(profile.width, N_OUTPUTS))


def train_epochs(
    network: nn.Module,
    inputs: Tensor,
    targets: Tensor,
    profile: Profile,
    n_epochs: int,
    rng: np.random.Generator,
) -> Iterator[int]:
    """Train on one task, pausing after each epoch to yield its number."""
    scale = 1.0 if profile.loss == "mean" else targets.shape[1] / 2
    for epoch in range(1, n_epochs + 1):
        if epoch == 1 or profile.reshuffle:
            order = torch.from_numpy(rng.permutation(len(inputs))).to(inputs.device)
            batches = [
                (inputs[rows], targets[rows]) for rows in torch.split(order, profile.batch_size)
            ]
        for x, y in batches:
            with torch.enable_grad():
                loss = scale * nn.functional.mse_loss(network(x), y)
            gradients = torch.autograd.grad(loss, list(network.parameters()))
            with torch.no_grad():
                for parameter, gradient in zip(network.parameters(), gradients, strict=True):
                    parameter.copy_(parameter - profile.lr * gradient)
        if not torch.isfinite(loss):
            raise diverged(profile)
        yield epoch


@torch.no_grad()
def mean_squared_error(network: nn.Module, inputs: Tensor, targets: Tensor) -> float:
    """Return ||y* - y||² / N_y, averaged over the digits."""
    return float(nn.functional.mse_loss(network(inputs), targets))


def diverged(profile: Profile) -> ValueError:
    """Return the error for a network whose outputs are no longer finite."""
    return ValueError(
        f"training diverged: the loss became infinite or NaN at lr={profile.lr:g}; lower lr"
    )
