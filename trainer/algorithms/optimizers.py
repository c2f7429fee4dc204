"""The optimisers, the gradient step and the schedules that all algorithms share."""

import inspect
import math
from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from rlboard.errors import RlboardError
from rlboard.spec.params import Schedule
from rlboard.trainer import liveness


class Diverged(RlboardError):
    """The loss or its gradient is no longer finite. The weights are those from before the update."""


def diverged(loss: float, norm: float) -> Diverged:
    return Diverged(
        f"training diverged: the loss is {loss:g} and its gradient's norm is {norm:g}. Check that the "
        "environment's rewards and observations are finite, or lower the learning rate"
    )


def scheduled(value: float, schedule: Schedule, progress: float) -> float:
    """A hyperparameter's value once `progress`, from 0 to 1, of the run has passed."""
    return value * (1 - progress) if schedule == "linear" else value


def _without_dynamo(kind: type[Optimizer]) -> Callable[..., Optimizer]:
    """Torch's optimiser, less the wrappers that import its compiler, which takes as long as torch itself."""
    wrapped = ("add_param_group", "zero_grad", "state_dict", "load_state_dict", "step")
    methods = {name: inspect.unwrap(getattr(kind, name)) for name in wrapped}
    return type(kind.__name__, (kind,), methods | {"step": torch.no_grad()(methods["step"])})


_Adam = _without_dynamo(torch.optim.Adam)
_RmsProp = _without_dynamo(torch.optim.RMSprop)


def adam(parameters: Iterable[Tensor], learning_rate: float, eps: float = 1e-8) -> Optimizer:
    return _Adam(parameters, lr=learning_rate, eps=eps, fused=True)


def rms_prop(parameters: Iterable[Tensor], learning_rate: float) -> Optimizer:
    return _RmsProp(parameters, lr=learning_rate, alpha=0.99, eps=1e-5, foreach=True)


def parameters_of(optimizer: Optimizer) -> list[Tensor]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def set_learning_rate(optimizer: Optimizer, learning_rate: float) -> None:
    for group in optimizer.param_groups:
        group["lr"] = learning_rate


def minimize(loss: Tensor, optimizer: Optimizer, max_grad_norm: float | None) -> float:
    """Takes one gradient step on `loss`, and returns its value."""
    parameters = parameters_of(optimizer)
    for parameter in parameters:
        parameter.grad = None
    # Naming the inputs spares the gradients of networks that the loss only passes through.
    torch.autograd.backward(loss, inputs=[parameter for parameter in parameters if parameter.requires_grad])
    value = loss.item()
    clip_and_step(value, optimizer, max_grad_norm)
    return value


def clip_and_step(loss: float, optimizer: Optimizer, max_grad_norm: float | None) -> None:
    """Clips the gradients that the parameters hold and steps the optimiser, unless training has diverged."""
    norm = nn.utils.clip_grad_norm_(parameters_of(optimizer), max_grad_norm or math.inf, foreach=True).item()
    if not (math.isfinite(loss) and math.isfinite(norm)):
        raise diverged(loss, norm)
    optimizer.step()
    liveness.beat()
