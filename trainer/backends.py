"""Choosing a run's device and backend, and building its algorithm for them."""

import pkgutil

import torch

from rlboard.errors import RlboardError
from rlboard.spec.algorithms import AlgorithmEntry, compiled_implementation, why_not_compiled
from rlboard.spec.params import Params
from rlboard.spec.resources import WEIGHTS_WORTH_A_GPU
from rlboard.spec.run import RunConfig
from rlboard.spec.spaces import describe_space
from rlboard.trainer.algorithms.protocol import Algorithm, Task

assigned_gpu: int | None = None
"""The supervisor's number for the GPU that it has chosen, which is then the only one that torch sees."""


def gpu_memories() -> tuple[int, ...]:
    """The memory of each GPU, in MB."""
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
    """The device's name, with the number that the user knows the GPU by."""
    return f"cuda:{assigned_gpu}" if device.type == "cuda" and assigned_gpu is not None else str(device)


def find_compiled(config: RunConfig, params: Params, task: Task) -> tuple[type | None, list[str]]:
    """The `numba` backend's class if the run is to use it, and a warning if it should have but cannot."""
    action_space = describe_space(task.coder.action_space)["type"]
    kind_of_run = (config.algorithm, config.model, task.device.type, action_space)
    if config.backend == "torch" or why_not_compiled(*kind_of_run):
        return None, []
    if reason := why_not_compiled(*kind_of_run, params):
        return None, [f"it trains on torch, which is slower, since numba {reason}"]
    try:
        # By name, since importing numba is slow, and fails on a host that forbids compiled code.
        pkgutil.resolve_name("rlboard.trainer.kernels.probe:check_compiler")()
        return pkgutil.resolve_name(compiled_implementation(config.algorithm, config.model)), []
    except Exception as error:
        if config.backend == "numba":
            raise RlboardError(f"backend: numba was asked for, but cannot be used: {error}") from error
        return None, [f"it trains on torch, which is slower, since numba cannot be used: {error}"]


def build_algorithm(entry: AlgorithmEntry, params: Params, task: Task) -> Algorithm:
    """The algorithm on the `torch` backend."""
    algorithm: Algorithm = pkgutil.resolve_name(entry.implementation)(params, task)
    return algorithm
