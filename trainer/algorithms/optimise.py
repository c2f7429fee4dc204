"""The gradient step and the schedules that all algorithms share."""

import inspect
import math
from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor, nn

from rlboard.errors import RlboardError
from rlboard.spec.params import Schedule
from rlboard.trainer import pulse


class Diverged(RlboardError):
    """The loss or its gradient is no longer finite. The weights are those from before the update."""


def diverged(loss: float, norm: float) -> Diverged:
    return Diverged(
        f"training diverged: the loss is {loss:g} and its gradient's norm is {norm:g}. Check that the "
        "environment's rewards and observations are finite, or lower the learning rate"
    )


def scheduled(value: float, schedule: Schedule, progress: float) -> float:
    return value * (1 - progress) if schedule == "linear" else value


def _uncompiled(kind: type[torch.optim.Optimizer]) -> Callable[..., torch.optim.Optimizer]:
    """Torch's optimiser, less the wrappers that import its compiler, which takes as long as torch itself."""
    wrapped = ("add_param_group", "zero_grad", "state_dict", "load_state_dict", "step")
    methods = {name: inspect.unwrap(getattr(kind, name)) for name in wrapped}
    return type(kind.__name__, (kind,), methods | {"step": torch.no_grad()(methods["step"])})


_Adam, _RmsProp = _uncompiled(torch.optim.Adam), _uncompiled(torch.optim.RMSprop)


def adam(parameters: Iterable[Tensor], learning_rate: float, eps: float = 1e-8) -> torch.optim.Optimizer:
    return _Adam(parameters, lr=learning_rate, eps=eps, fused=True)


def rms_prop(parameters: Iterable[Tensor], learning_rate: float) -> torch.optim.Optimizer:
    return _RmsProp(parameters, lr=learning_rate, alpha=0.99, eps=1e-5, foreach=True)


def set_learning_rate(optimizer: torch.optim.Optimizer, learning_rate: float) -> None:
    for group in optimizer.param_groups:
        group["lr"] = learning_rate


def descend(
    loss: Tensor, optimizer: torch.optim.Optimizer, parameters: Sequence[Tensor], max_grad_norm: float | None
) -> float:
    """One step down `loss`, whose value it returns."""
    for parameter in parameters:
        parameter.grad = None
    # Naming them spares the gradients of networks that the loss only passes through.
    torch.autograd.backward(loss, inputs=[each for each in parameters if each.requires_grad])
    return step_down(loss.item(), optimizer, parameters, max_grad_norm)


def step_down(
    value: float, optimizer: torch.optim.Optimizer, parameters: Sequence[Tensor], max_grad_norm: float | None
) -> float:
    """One step along the gradients that the parameters hold, of a loss with that value."""
    norm = nn.utils.clip_grad_norm_(parameters, max_grad_norm or math.inf, foreach=True).item()
    if not (math.isfinite(value) and math.isfinite(norm)):
        raise diverged(value, norm)
    optimizer.step()
    pulse.beat()
    return value
