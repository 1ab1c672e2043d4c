"""`train`: the two-task experiment on MNIST, over seeds and a grid of similarities."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
import xarray as xr
from torch import Tensor, nn
from tqdm import tqdm

from cl_lib.model import results, validation
from cl_lib.model.arrays import Array
from cl_lib.model.grid import at_point, grid_of, points, shape_of
from cl_lib.model.streams import Streams
from cl_lib.networks import trainer
from cl_lib.networks.devices import choose_device
from cl_lib.networks.mnist import Digits, Folder, load_mnist
from cl_lib.networks.profiles import Profile, as_profile
from cl_lib.networks.tasks import LatentMNIST, LatentTask


def train(
    tasks: LatentMNIST,
    *,
    profile: str | Profile = "quick",
    n_seeds: int | None = None,
    seed: int = 0,
    curves: bool = False,
    device: str | torch.device = "auto",
    data: Folder | None = None,
    progress: bool = False,
) -> xr.Dataset:
    """Train a one-hidden-layer network on two MNIST tasks in turn, and measure its test errors.

    The error is ||y* - y||² / 10, averaged over the test digits. Stage 1 is the end of the
    first task, and stage 2 is the profile's `retention_epochs` into the second.

    Args:
        tasks: The similarities. Over a grid, each run learns the first task only once.
        profile: "quick", "laptop", "paper", or a `Profile` of your own.
        n_seeds: The number of independent runs; None takes the profile's.
        seed: Fixes the tasks, the initial weights and the batches of all runs.
        curves: Whether to train the second task to its end, and record every epoch.
        device: "cuda", "cuda:N", "mps" or "cpu"; "auto" takes the first that is present.
        data: The folder of the full MNIST set, as for `load_mnist`.
        progress: Whether long work shows a progress bar on stderr.

    Returns:
        `error(seed, stage, task)`, `transfer` and `retention`, as from `simulate`;
        `realized_rho_b`, the fraction of the readout that each run kept; and on request
        `curve(seed, step, task)`, with `epoch` as a second coordinate along `step`.

    >>> result = train(LatentMNIST(rho_a=1, rho_b=1), n_seeds=1)
    >>> result.error.dims, bool(result.transfer.item() > 0.5 * result.error[0, 0, 1])
    (('seed', 'stage', 'task'), True)
    """
    validation.instance("tasks", tasks, LatentMNIST, "a LatentMNIST")
    profile = as_profile(profile)
    n_seeds = validation.whole_number("n_seeds", profile.n_seeds if n_seeds is None else n_seeds, 1)
    seed = validation.whole_number("seed", seed, 0)
    curves = validation.flag("curves", curves)
    device = choose_device(device)
    digits = load_mnist(data, full=profile.full_data)
    experiment = _Experiment(digits, profile, device, curves)

    grid = grid_of(tasks)
    n_points = math.prod(shape_of(grid))
    history = results.allocate(n_points, n_seeds, len(experiment.scored_epochs), 2)
    kept = np.empty((n_points, n_seeds))
    total = n_seeds * (profile.epochs + n_points * experiment.second_epochs)
    with tqdm(total=total, unit="epoch", delay=1, disable=not progress, leave=False) as bar:
        for run in range(n_seeds):
            firsts, seconds = zip(
                *(at_point(tasks, point).draw(seed, run) for point in points(grid)), strict=True
            )
            history[:, run] = experiment.run(firsts[0], seconds, seed, run, bar.update)
            kept[:, run] = [np.mean(task.readout == firsts[0].readout) for task in seconds]
    if not np.isfinite(history).all():
        raise trainer.diverged(profile)

    history = history.reshape(*shape_of(grid), *history.shape[1:])
    error = history[..., np.searchsorted(experiment.scored_epochs, experiment.stage_epochs), :]
    attrs = results.provenance(
        "train", tasks, profile=profile, n_seeds=n_seeds, seed=seed, curves=curves,
        device=str(device),
    )  # fmt: skip
    del attrs["name"]
    attrs |= {
        "profile": profile.name,
        "data_checksum": digits.checksum,
        "torch_version": str(torch.__version__),
    }
    result = results.as_dataset(error, grid, attrs, history if curves else None)
    result["realized_rho_b"] = (result.transfer.dims, kept.reshape(result.transfer.shape))
    if curves:
        epochs = np.array(experiment.scored_epochs)
        steps_per_epoch = math.ceil(len(digits.train_labels) / profile.batch_size)
        result = result.assign_coords(step=epochs * steps_per_epoch, epoch=("step", epochs))
    return result


@dataclass(frozen=True)
class _Experiment:
    """What all runs share. Epochs count on from the first task into the second."""

    digits: Digits
    profile: Profile
    device: torch.device
    curves: bool

    @property
    def second_epochs(self) -> int:
        return self.profile.epochs if self.curves else self.profile.retention_epochs

    @property
    def stage_epochs(self) -> list[int]:
        return [0, self.profile.epochs, self.profile.epochs + self.profile.retention_epochs]

    @property
    def scored_epochs(self) -> list[int]:
        return list(range(2 * self.profile.epochs + 1)) if self.curves else self.stage_epochs

    def run(
        self,
        first: LatentTask,
        seconds: Sequence[LatentTask],
        seed: int,
        run: int,
        tick: Callable[[], object],
    ) -> Array:
        """Learn `first`, then each of `seconds` from there; return errors (second, epoch, task)."""

        def rng(purpose: str) -> np.random.Generator:
            return Streams(seed)[f"{purpose} of run {run}"]

        def learn(
            network: nn.Module, stage: int, task: LatentTask, scored: Sequence[LatentTask]
        ) -> list[list[float]]:
            examples = self._examples(task, self.digits.train_images, self.digits.train_labels)
            n_epochs = self.second_epochs if stage else self.profile.epochs
            order = rng(f"batches for task {stage}")
            errors = []
            for epoch in trainer.train_epochs(network, *examples, self.profile, n_epochs, order):
                tick()
                if stage * self.profile.epochs + epoch in self.scored_epochs:
                    errors.append(self._errors(network, scored))
            return errors

        network = trainer.build_network(self.profile, rng("weights")).to(self.device)
        all_tasks = [first, *seconds]
        shared = np.array([self._errors(network, all_tasks), *learn(network, 0, first, all_tasks)])
        return np.array(
            [
                [*shared[:, [0, index]], *learn(copy.deepcopy(network), 1, task, [first, task])]
                for index, task in enumerate(seconds, start=1)
            ]
        )

    def _errors(self, network: nn.Module, tasks: Sequence[LatentTask]) -> list[float]:
        test = self.digits.test_images, self.digits.test_labels
        return [trainer.mean_squared_error(network, *self._examples(task, *test)) for task in tasks]

    def _examples(
        self, task: LatentTask, images: np.ndarray, labels: np.ndarray
    ) -> tuple[Tensor, Tensor]:
        inputs, targets = images.take(task.pixels, axis=1), task.targets.astype(np.float32)[labels]
        return torch.from_numpy(inputs).to(self.device), torch.from_numpy(targets).to(self.device)
