from dataclasses import replace

import numpy as np
import pytest

from cl_lib import networks
from cl_lib.networks.owm.digits import Benchmark, Recipe, learn_in_turn

SGD = Recipe(None, lr=0.3, epochs=2, batch_size=100)
DISJOINT, SHUFFLED = Benchmark("disjoint", 2, (20,)), Benchmark("shuffled", 2, (20,))


@pytest.fixture(scope="module")
def digits():
    sample = networks.load_mnist(full=False)
    return replace(
        sample, train_images=sample.train_images[:3000], train_labels=sample.train_labels[:3000]
    )


def test_sgd_forgets_the_first_digits_and_owm_does_not(digits):
    owm = replace(SGD, rule="all_inputs", alphas=((10, 10), (10, 10)))
    plain, protected = (learn_in_turn(DISJOINT, r, digits, "test", 0) for r in (SGD, owm))
    np.testing.assert_array_equal(plain[:2], protected[:2])
    assert plain[1, 0] > 0.8
    assert plain[1, 1] == 0
    assert plain[2, 0] < 0.05
    assert protected[2, 0] > 0.7


def test_each_shuffle_is_a_new_task_and_the_same_for_training_and_testing(digits):
    accuracy = learn_in_turn(SHUFFLED, SGD, digits, "test", 0)
    assert accuracy[1, 1] < 0.3
    assert min(accuracy[1, 0], accuracy[2, 1]) > 0.7


def test_validation_never_looks_at_the_test_digits(digits):
    spoiled = replace(digits, test_images=np.full_like(digits.test_images, np.nan))
    first, again, other = (
        learn_in_turn(DISJOINT, SGD, data, "validation", run)
        for data, run in [(digits, 0), (spoiled, 0), (digits, 1)]
    )
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)
