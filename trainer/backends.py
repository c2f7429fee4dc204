"""Where a run trains, and on which path."""

import pkgutil

import torch

from rlboard.errors import RlboardError
from rlboard.spec.algorithms import TUNED, why_not_tuned
from rlboard.spec.resources import WEIGHTS_WORTH_A_GPU
from rlboard.spec.run import RunConfig

assigned_gpu: int | None = None
"""The supervisor's number for the GPU that it has chosen, which is then the only one that torch sees."""


def gpu_memories() -> tuple[int, ...]:
    """In MB, for each GPU."""
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    return tuple(torch.cuda.get_device_properties(number).total_memory // 10**6 for number in range(count))


def choose_device(wanted: str, weights: int) -> torch.device:
    if wanted == "auto":
        wanted = "cuda" if weights >= WEIGHTS_WORTH_A_GPU and torch.cuda.is_available() else "cpu"
    is_assigned = wanted.startswith("cuda") and assigned_gpu is not None
    device = torch.device("cuda:0" if is_assigned else wanted)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        found = torch.cuda.device_count()
        raise RlboardError(f"device: {wanted} was asked for, but torch finds {found} GPUs on this worker")
    if device.type == "cuda":
        # Otherwise cuDNN adds up a convolution's gradients in any order, and no run repeats exactly.
        torch.backends.cudnn.deterministic = True
    return device


def device_name(device: torch.device) -> str:
    """With the number that the user knows the GPU by."""
    return f"cuda:{assigned_gpu}" if device.type == "cuda" and assigned_gpu is not None else str(device)


def find_tuned(config: RunConfig, device: torch.device) -> tuple[type | None, list[str]]:
    """The tuned class of the run's algorithm if it is to be used, and a warning if it should have been."""
    if config.backend == "torch" or why_not_tuned(config.algorithm, config.model, device.type):
        return None, []
    try:
        # By name, since the import compiles the kernels, and fails on a host that forbids such code.
        return pkgutil.resolve_name(TUNED[config.algorithm]), []
    except Exception as error:
        if config.backend == "numba":
            raise RlboardError(f"backend: numba was asked for, but cannot be used: {error}") from error
        return None, [f"it trains on torch, which is slower, since numba cannot be used: {error}"]
