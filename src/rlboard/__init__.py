"""Train reinforcement-learning agents, watch them learn, rank them and fetch their weights."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from rlboard.errors import InvalidInput, NotAllowed, NotFound, RlboardError, TooBusy, WrongState

if TYPE_CHECKING:
    from rlboard.app.frames import read_metrics, read_runs
    from rlboard.client import Client
    from rlboard.env_factory.make import make_env
    from rlboard.env_factory.masks import action_mask
    from rlboard.logger import RunLogger, start_run
    from rlboard.spec.algorithms import AlgorithmEntry
    from rlboard.spec.params import Params
    from rlboard.spec.presets import Preset
    from rlboard.study.rule import decide
    from rlboard.trainer.algorithms.dqn_learner import DqnLearner
    from rlboard.trainer.algorithms.protocol import Task
    from rlboard.trainer.buffers.replay import ReplayBuffer
    from rlboard.trainer.buffers.transitions import Outcome
    from rlboard.trainer.playing.onnx_export import export_onnx
    from rlboard.trainer.playing.policy import Policy, load_networks, load_policy
    from rlboard.trainer.playing.video import record_policy
    from rlboard.trainer.sb3 import Sb3Callback as Sb3Callback
    from rlboard.trainer.sb3 import load_sb3_weights as load_sb3_weights
    from rlboard.trainer.sb3_zip.convert import convert_sb3
    from rlboard.trainer.sb3_zip.export import export_sb3

__version__ = "0.1.0"
__all__ = [
    "AlgorithmEntry",
    "Client",
    "DqnLearner",
    "InvalidInput",
    "NotAllowed",
    "NotFound",
    "Outcome",
    "Params",
    "Policy",
    "Preset",
    "ReplayBuffer",
    "RlboardError",
    "RunLogger",
    "Task",
    "TooBusy",
    "WrongState",
    "action_mask",
    "convert_sb3",
    "decide",
    "export_onnx",
    "export_sb3",
    "load_networks",
    "load_policy",
    "make_env",
    "read_metrics",
    "read_runs",
    "record_policy",
    "start_run",
]

# Loaded on first use, so that `import rlboard` costs nothing and brings no torch.
_HOMES = {
    "AlgorithmEntry": "rlboard.spec.algorithms",
    "Client": "rlboard.client",
    "DqnLearner": "rlboard.trainer.algorithms.dqn_learner",
    "Outcome": "rlboard.trainer.buffers.transitions",
    "Params": "rlboard.spec.params",
    "Policy": "rlboard.trainer.playing.policy",
    "Preset": "rlboard.spec.presets",
    "ReplayBuffer": "rlboard.trainer.buffers.replay",
    "RunLogger": "rlboard.logger",
    "Sb3Callback": "rlboard.trainer.sb3",
    "Task": "rlboard.trainer.algorithms.protocol",
    "action_mask": "rlboard.env_factory.masks",
    "convert_sb3": "rlboard.trainer.sb3_zip.convert",
    "decide": "rlboard.study.rule",
    "export_onnx": "rlboard.trainer.playing.onnx_export",
    "export_sb3": "rlboard.trainer.sb3_zip.export",
    "load_networks": "rlboard.trainer.playing.policy",
    "load_policy": "rlboard.trainer.playing.policy",
    "load_sb3_weights": "rlboard.trainer.sb3",
    "make_env": "rlboard.env_factory.make",
    "read_metrics": "rlboard.app.frames",
    "read_runs": "rlboard.app.frames",
    "record_policy": "rlboard.trainer.playing.video",
    "start_run": "rlboard.logger",
}

# Whoever has Gymnasium loaded has paid for this already, and may be about to make a built-in environment.
if "gymnasium" in sys.modules:
    import_module("rlboard.envs")


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rlboard' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
