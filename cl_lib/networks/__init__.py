"""Networks that learn two MNIST tasks in turn, in torch.

>>> from cl_lib import networks
>>> networks.load_mnist(full=False).train_images.shape
(12000, 784)
"""

from cl_lib.networks.download import download_mnist
from cl_lib.networks.gates import ActivityGates, probe_similarity
from cl_lib.networks.methods import Penalized
from cl_lib.networks.mnist import load_mnist
from cl_lib.networks.owm.cdp import CDP
from cl_lib.networks.owm.classes import learn_classes
from cl_lib.networks.owm.optimizer import OWMOptimizer
from cl_lib.networks.owm.rules import learn_rules
from cl_lib.networks.penalties import (
    DiagonalFisherPenalty,
    EuclideanPenalty,
    LayerwiseFisherPenalty,
)
from cl_lib.networks.profiles import PROFILES, Profile
from cl_lib.networks.tasks import LatentMNIST, PermutedMNIST, partial_permutation
from cl_lib.networks.training import train

__all__ = [
    "CDP",
    "PROFILES",
    "ActivityGates",
    "DiagonalFisherPenalty",
    "EuclideanPenalty",
    "LatentMNIST",
    "LayerwiseFisherPenalty",
    "OWMOptimizer",
    "Penalized",
    "PermutedMNIST",
    "Profile",
    "download_mnist",
    "learn_classes",
    "learn_rules",
    "load_mnist",
    "partial_permutation",
    "probe_similarity",
    "train",
]
