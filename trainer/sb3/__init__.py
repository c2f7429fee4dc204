"""A Stable-Baselines3 callback that logs to rlboard, and the loading of the weights that it saves."""

from importlib.util import find_spec

from rlboard.errors import RlboardError
from rlboard.installing import extra_command

if find_spec("stable_baselines3") is None:
    raise RlboardError(f"Sb3Callback needs Stable-Baselines3; run {extra_command('sb3')}")

from rlboard.trainer.sb3.callback import Sb3Callback
from rlboard.trainer.sb3.weights import load_sb3_weights

__all__ = ["Sb3Callback", "load_sb3_weights"]
