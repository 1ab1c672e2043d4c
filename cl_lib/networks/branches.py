"""Many students from one network, each about to learn a new task in its own way."""

import copy

import numpy as np
from torch import nn

from cl_lib.networks.gates import Gate
from cl_lib.networks.methods import NetworkMethod, Penalized, penalty_on
from cl_lib.networks.penalties import State
from cl_lib.networks.student import Examples, Student
from cl_lib.networks.tasks import Task

_STATISTICS_BATCH = 1000


class Trunk:
    """A network, and the inputs of the task that it has just learned.

    Its branches share one kind of penalty. No strength changes that penalty's anchors and
    metric, so they are measured once.
    """

    def __init__(self, network: nn.Sequential, examples: Examples, pixels: np.ndarray) -> None:
        self._network, self._examples, self._pixels = network, examples, pixels
        self._state: State | None = None

    def branch(self, task: Task, gate: Gate | None, method: NetworkMethod) -> Student:
        """Return a copy of the network that is ready for a task."""
        network, penalty = copy.deepcopy(self._network), None
        if isinstance(method, Penalized):
            penalty = penalty_on(network, method)
            if self._state is None:
                penalty.end_task(
                    Examples(images, labels).inputs(self._pixels)
                    for images, labels in zip(
                        self._examples.images.split(_STATISTICS_BATCH),
                        self._examples.labels.split(_STATISTICS_BATCH),
                        strict=True,
                    )
                )
                self._state = penalty.state_dict()
            penalty.load_state_dict(self._state)
        return Student(network, task, gate, penalty)
