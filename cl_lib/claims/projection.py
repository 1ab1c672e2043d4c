"""Zeng et al.'s claims about OWM, on the linear model and on MNIST."""

import xarray as xr

from cl_lib import sweeps
from cl_lib.checks import equals, exceeds
from cl_lib.claims.claim import Evidence, claim
from cl_lib.linear.simulation import simulate
from cl_lib.model.methods import OWM, DiagonalFisher
from cl_lib.model.tasks import TaskPair

BENCHMARKS = {
    "disjoint_mnist": "Disjoint digits",
    "shuffled_mnist_3": "Three shuffles",
    "shuffled_mnist_10": "Ten shuffles",
}
# The accuracies that come with the authors' code.
PUBLISHED = {"disjoint_mnist": 0.9635, "shuffled_mnist_3": 0.9836, "shuffled_mnist_10": 0.9521}


def _final(name: str, variant: str) -> xr.DataArray:
    return sweeps.load(name).accuracy.sel(variant=variant, drop=True).isel(stage=-1).mean("task")


@claim(
    "Zeng et al., the idea of OWM",
    "The projector lets the weights change only at right angles to all earlier inputs, so earlier "
    "tasks are left as they were.",
    "Ten runs of the linear model at (ρa, ρb) = (0.8, 0.2): the error on task 1 after task 2, "
    "at κ = 0.9.",
)
def owm_is_orthogonal() -> Evidence:
    error = simulate(TaskPair(0.8, 0.2), OWM([0.9, 1]), 10).error.sel(stage=2, task=0)
    return Evidence(
        {"No error": equals(error.sel(kappa=0.9), 0)},
        "The projector's ridge goes to 0. Any other ridge trades some of the old task for room.",
        {"No error at κ = 1": equals(error.sel(kappa=1), 0)},
    )


@claim(
    "Zeng et al., against EWC, SI and MAS",
    "A penalty on important weights ends in a compromise between the tasks, and OWM need not.",
    "Ten runs of the linear model at (0.8, 0.2), with task 1 learned freely: the two final errors, "
    "summed. The diagonal Fisher penalty, which is EWC's, gets the best of nine strengths in each "
    "run. SI and MAS were not run.",
    reduced=True,
)
def penalties_compromise() -> Evidence:
    tasks = TaskPair(0.8, 0.2, n_x=1000, n_s=10)
    penalty, owm = (
        simulate(tasks, method, 10).error.sel(stage=2).sum("task")
        for method in (DiagonalFisher([k / 10 for k in range(1, 10)], False), OWM(1))
    )
    return Evidence(
        {
            "The penalty leaves over 0.1": exceeds(penalty.min("gamma"), 0.1),
            "An exact projector leaves none": equals(owm, 0),
        }
    )


@claim(
    "Zeng et al., MNIST",
    "On disjoint and on shuffled MNIST, OWM keeps what plain SGD forgets.",
    "Stored runs on all of MNIST: the final accuracy, averaged over the tasks. The shuffles are "
    "trained for fewer epochs than the authors'.",
    reduced=True,
)
def owm_beats_sgd() -> Evidence:
    return Evidence(
        {
            label: exceeds(_final(name, "owm") - _final(name, "sgd"))
            for name, label in BENCHMARKS.items()
        }
    )


@claim(
    "Zeng et al., MNIST",
    "OWM reaches 96.35% on disjoint digits, 98.36% on three shuffles, and 95.21% on ten shuffles "
    "in the small network.",
    "Stored runs of the same networks, with our own settings, and fewer epochs on the shuffles. "
    "We ask that none fall more than half a point short.",
    reduced=True,
)
def owm_published_accuracies() -> Evidence:
    return Evidence(
        {
            label: exceeds(_final(name, "owm"), PUBLISHED[name] - 0.005)
            for name, label in BENCHMARKS.items()
        }
    )
