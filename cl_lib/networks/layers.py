"""Find the `nn.Linear` layers of a reader's model, and watch what passes through them."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from cl_lib.model import validation


def describe(name: str, layer: nn.Module) -> str:
    """Return how an error message refers to a layer."""
    return f"{f'layer {name!r}' if name else 'the model'} ({type(layer).__name__})"


def trainable_layers(model: nn.Module) -> dict[str, nn.Module]:
    """Return, by name, each module that has a trainable parameter of its own."""
    validation.instance("model", model, nn.Module, "a torch.nn.Module")
    layers = {
        name: module
        for name, module in model.named_modules()
        if any(parameter.requires_grad for parameter in module.parameters(recurse=False))
    }
    if not layers:
        raise ValueError("the model has no trainable parameters")
    return layers


def linear_layers(model: nn.Module, method: str) -> dict[str, nn.Linear]:
    """Return every `nn.Linear` by name, refusing a model that trains anything else."""
    for name, layer in trainable_layers(model).items():
        if not isinstance(layer, nn.Linear):
            raise TypeError(
                f"{method} handles only nn.Linear, and {describe(name, layer)} is trainable; "
                "freeze it with requires_grad_(False), or replace it"
            )
    return {name: layer for name, layer in model.named_modules() if isinstance(layer, nn.Linear)}


def per_layer(what: str, setting: Any, names: list[str]) -> dict[str, Any]:
    """Spread one value, a list with one for each layer, or a dict by name, over the layers."""
    if isinstance(setting, Mapping):
        if set(setting) != set(names):
            raise ValueError(f"{what} must name exactly the layers {names}, got {list(setting)}")
        return {name: setting[name] for name in names}
    values = list(setting) if validation.is_sequence(setting) else [setting] * len(names)
    if len(values) != len(names):
        raise ValueError(
            f"{what} must be one number, or one for each of the {len(names)} layers {names}, "
            f"got {len(values)}"
        )
    return dict(zip(names, values, strict=True))


@dataclass(frozen=True)
class Trace:
    """One batch's way through a model, with a row per sample and the layers in the order run.

    Attributes:
        inputs: What each layer was given.
        preactivations: What it returned, still attached to the graph that leads to `output`.
    """

    inputs: dict[str, Tensor]
    preactivations: dict[str, Tensor]
    output: Tensor


def traces(
    model: nn.Module, layers: dict[str, nn.Linear], loader: Iterable[Any]
) -> Iterator[Trace]:
    """Run each batch of `loader` through the model, in evaluation mode."""
    for inputs in input_batches(loader, next(iter(layers.values())).weight.device):
        yield _trace(model, layers, inputs)


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Put the model in evaluation mode, and each of its modules back as it was afterwards."""
    with ExitStack() as stack:
        for module in model.modules():
            stack.callback(setattr, module, "training", module.training)
        model.eval()
        yield


def input_batches(loader: Iterable[Any], device: torch.device) -> Iterator[Tensor]:
    """Yield the inputs of each batch that is not empty, on the device.

    A batch is a tensor of inputs, or a tuple or list that starts with one.
    """
    if isinstance(loader, Tensor) or not (
        isinstance(loader, Iterable) or hasattr(loader, "__getitem__")
    ):
        raise TypeError(
            "loader must yield batches, as a DataLoader or a list of tensors does, "
            f"got {type(loader).__name__}"
        )
    n_samples = 0
    for batch in loader:
        inputs = batch[0] if isinstance(batch, tuple | list) else batch
        if not isinstance(inputs, Tensor):
            raise TypeError(
                "each batch of loader must be a tensor of inputs, or a tuple that starts with "
                f"one, got {type(inputs).__name__}"
            )
        if len(inputs):
            n_samples += len(inputs)
            yield inputs.to(device)
    if not n_samples:
        raise ValueError("loader is empty; if it is a generator, it may have been used up")


def _trace(model: nn.Module, layers: dict[str, nn.Linear], batch: Tensor) -> Trace:
    inputs: dict[str, Tensor] = {}
    preactivations: dict[str, Tensor] = {}

    def record(name: str, layer: nn.Module, arguments: tuple[Tensor], output: Tensor) -> Tensor:
        if name in inputs:
            raise ValueError(f"{describe(name, layer)} is used twice in one pass of the model")
        if output.ndim != 2 or len(output) != len(batch):
            raise ValueError(
                f"{describe(name, layer)} must get one row for each sample of a batch, but its "
                f"input has shape {tuple(arguments[0].shape)}"
            )
        inputs[name], preactivations[name] = arguments[0], output.requires_grad_()
        # An in-place activation would overwrite what was just recorded.
        return output.clone()

    with ExitStack() as stack, torch.enable_grad(), evaluating(model):
        for name, layer in layers.items():
            stack.enter_context(layer.register_forward_hook(partial(record, name)))
        output = model(batch)
        if not isinstance(output, Tensor) or output.ndim == 0 or len(output) != len(batch):
            raise ValueError("the model must return one tensor, with a row for each sample")
        return Trace(inputs, preactivations, output.reshape(len(batch), -1))
