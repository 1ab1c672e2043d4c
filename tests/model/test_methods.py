import numpy as np
import pytest
import torch

import cl_lib as cl
from tests.cases import each_method


def loss(method, W, stage):
    """Return the loss as the paper writes it, for autograd to differentiate."""
    A, B, W_old, gate = map(torch.tensor, (stage.A, stage.B, stage.W_old, stage.gate))
    old = torch.cat([torch.tensor(matrix) for matrix in stage.A_old], dim=1)
    if isinstance(method, cl.ActivityGating):
        A = torch.diag(gate) @ A
    if isinstance(method, cl.PlasticityGating):
        W = torch.where(gate > 0, W, W.detach())
    total = (B - W @ A).square().sum() / 2
    if not hasattr(method, "gamma") or (stage.index == 0 and not method.penalize_first):
        return total
    width = A.shape[0] / A.shape[1]
    metric = {
        cl.Euclidean: width * torch.eye(len(A), dtype=A.dtype),
        cl.Fisher: old @ old.T,
        cl.DiagonalFisher: width * torch.diag(torch.diag(old @ old.T)),
    }[type(method)]
    return total + (1 / method.gamma - 1) * torch.trace((W - W_old) @ metric @ (W - W_old).T) / 2


@each_method
@pytest.mark.parametrize("index", [0, 2])
def test_each_gradient_is_that_of_its_loss(method, index):
    normal = np.random.default_rng(0).standard_normal
    stage = cl.Stage(
        index=index,
        A=normal((7, 2)),
        B=normal((3, 2)),
        W_old=normal((3, 7)),
        A_old=(normal((7, 2)), normal((7, 2))),
        gate=np.array([1.0, 0, 1, 1, 0, 0, 1]),
    )
    W = torch.tensor(normal((3, 7)), requires_grad=True)
    loss(method, W, stage).backward()
    expected = W.grad.numpy()
    if isinstance(method, cl.OWM):
        old, c = np.hstack(stage.A_old), 7 / 2 * (1 / method.kappa - 1)
        expected = expected - expected @ old @ np.linalg.inv(c * np.eye(4) + old.T @ old) @ old.T
    np.testing.assert_allclose(method.gradient(W.detach().numpy(), stage), expected, atol=1e-12)


@pytest.mark.parametrize("value", [0, -0.1, 1.01, np.nan, [0.5, 0]])
@pytest.mark.parametrize(
    ("method", "name"),
    [
        *(
            (gating, "alpha")
            for gating in (cl.ActivityGating, cl.AdaptiveGating, cl.PlasticityGating)
        ),
        *((penalty, "gamma") for penalty in (cl.Euclidean, cl.Fisher, cl.DiagonalFisher)),
    ],
)
def test_parameters_lie_in_the_half_open_interval(method, name, value):
    with pytest.raises(ValueError, match=rf"{name} must be in \(0, 1\]"):
        method(value)


def test_penalize_first_has_the_documented_defaults_and_must_be_a_bool():
    defaults = [
        penalty(1).penalize_first for penalty in (cl.Euclidean, cl.DiagonalFisher, cl.Fisher)
    ]
    assert defaults == [True, True, False]
    with pytest.raises(TypeError, match="penalize_first must be True or False, got 'no'"):
        cl.Fisher(0.5, "no")
