"""Finding the vector version that an environment has registered, and deciding whether a run takes it."""

import inspect
import warnings
from contextlib import closing
from typing import Any

import gymnasium
from gymnasium.vector import AutoresetMode, VectorEnv

from rlboard.env_factory.properties import players_of, time_limit, wrappers_of
from rlboard.env_factory.unregistered import is_unregistered
from rlboard.errors import summarise
from rlboard.spec.run import RunConfig
from rlboard.trainer import liveness
from rlboard.trainer.envs.batch import EnvSetup
from rlboard.trainer.envs.default_wrappers import DEFAULT_WRAPPERS

FEWEST_COPIES = 8
"""With fewer, NumPy's cost for each call outweighs what stepping them together saves."""

# Gymnasium's CartPole has a twin, and its vector version draws other episodes than the single one does.
# The vector version of an Atari game has preprocessing of its own, which makes it another task.
_PASSED_OVER = ("gymnasium", "ale_py")
_FOR_GYMNASIUM_MAKE = {"disable_env_checker", "render_mode"}


def _package_of(entry_point: Any) -> str:
    module = entry_point if isinstance(entry_point, str) else getattr(entry_point, "__module__", "")
    return str(module).partition(":")[0].partition(".")[0]


def _applies(config: RunConfig, setup: EnvSetup) -> bool:
    """Whether the environment is just what its id makes, and the run needs nothing of the single copies."""
    if setup.n_envs < FEWEST_COPIES or setup.processes > 1 or setup.masked or setup.is_slow:
        return False
    # These follow episodes through the replay buffer, so no copy may sit out a step.
    if config.params.get("use_her") or ("buffer_size" in config.params and "n_steps" in config.params):
        return False
    # A function may make an id, and then change what it has made.
    if is_unregistered(config.env) or config.wrappers or config.opponent:
        return False
    env = setup.first_env
    if players_of(env) or any(type(wrapper) not in DEFAULT_WRAPPERS for wrapper in wrappers_of(env)):
        return False
    entry_point = env.unwrapped.spec and env.unwrapped.spec.vector_entry_point
    return bool(entry_point and env.spec) and _package_of(entry_point) not in _PASSED_OVER


def _why_unfit(vector: Any, setup: EnvSetup) -> str | None:
    if not isinstance(vector, VectorEnv):
        return "it is not a gymnasium.vector.VectorEnv"
    if not isinstance(vector.metadata.get("autoreset_mode"), AutoresetMode):
        return 'its metadata["autoreset_mode"] should be a gymnasium.vector.AutoresetMode'
    if getattr(vector, "num_envs", None) != setup.n_envs:
        return f"its num_envs should be the {setup.n_envs} that it was given"
    for name in ("observation_space", "action_space"):
        if getattr(vector, f"single_{name}", None) != getattr(setup.first_env, name):
            return f"its single_{name} is not the environment's {name}"
    # It is given no limit where the run has none, and may then use one of its own.
    limit = time_limit(setup.first_env)
    if getattr(vector, "max_episode_steps", limit) != limit:
        return f"its max_episode_steps is not the environment's, which is {limit}"
    return None


def _why_arguments_may_be_lost(config: RunConfig, vector: Any) -> str | None:
    """Only `**kwargs` would take an argument that the single environment acts on, and drop it in silence."""
    named = set()
    for kind in type(vector).__mro__:
        named |= set(inspect.signature(kind.__init__).parameters)  # type: ignore[misc]
    if lost := sorted(config.env_kwargs.keys() - named - _FOR_GYMNASIUM_MAKE):
        return f"its __init__ does not name env_kwargs.{lost[0]}"
    return None


def open_vector_version(config: RunConfig, setup: EnvSetup) -> list[str]:
    """Set `setup.vector_env` if the run is to take one. Returns a warning if it should have but cannot."""
    if not _applies(config, setup):
        return []
    liveness.beat()
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message=".*AutoresetMode")
            vector = gymnasium.make_vec(setup.first_env.spec, setup.n_envs, "vector_entry_point")
        setup.resources.enter_context(closing(vector))
        cause = _why_unfit(vector, setup) or _why_arguments_may_be_lost(config, vector)
    except Exception as error:
        cause = f"it could not be made ({summarise(error)})"
    if cause:
        return [f"its copies are stepped one by one, and not by the environment's vector version: {cause}"]
    setup.vector_env = vector
    return []
