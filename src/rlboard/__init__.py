"""Train reinforcement-learning agents, watch them learn, rank them and fetch their weights."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rlboard.errors import InvalidInput, NotFound, RlboardError, WrongState

if TYPE_CHECKING:
    from rlboard.client import Client
    from rlboard.logger import RunLogger, start_run
    from rlboard.trainer.algorithms.dqn import DqnLearner
    from rlboard.trainer.buffers.replay import ReplayBuffer
    from rlboard.trainer.policy import Policy, load_policy
    from rlboard.trainer.sb3 import Sb3Callback as Sb3Callback

__version__ = "0.1.0"
__all__ = [
    "Client",
    "DqnLearner",
    "InvalidInput",
    "NotFound",
    "Policy",
    "ReplayBuffer",
    "RlboardError",
    "RunLogger",
    "WrongState",
    "load_policy",
    "start_run",
]

# Loaded on first use, so that `import rlboard` costs nothing and brings no torch.
_HOMES = {
    "Client": "rlboard.client",
    "DqnLearner": "rlboard.trainer.algorithms.dqn",
    "Policy": "rlboard.trainer.policy",
    "ReplayBuffer": "rlboard.trainer.buffers.replay",
    "RunLogger": "rlboard.logger",
    "Sb3Callback": "rlboard.trainer.sb3",
    "load_policy": "rlboard.trainer.policy",
    "start_run": "rlboard.logger",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rlboard' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
