"""Making an environment from `module:Class` or `module:function`, with no registration."""

import inspect
from collections.abc import Mapping
from typing import Any

import gymnasium
import pettingzoo
from gymnasium.envs.registration import EnvSpec as Registration

from rlboard.env_factory.arguments import check_arguments, parameters_of
from rlboard.errors import InvalidInput
from rlboard.spec.env_trust import TrustPolicy
from rlboard.usercode.named import load_named

_ENV_CLASSES = (gymnasium.Env, pettingzoo.ParallelEnv, pettingzoo.AECEnv)
_LIMIT = "max_episode_steps"


def is_unregistered(env_id: str) -> bool:
    """Whether this is `module:Class`, and not an id, or Gymnasium's `module:Id-v0` for a module's id."""
    return env_id.partition(":")[2].isidentifier()


def _not_an_env(name: str, kind: type, verb: str) -> InvalidInput:
    if any(base.__module__ == "gym.core" for base in kind.__mro__):
        return InvalidInput("env", f"{name} is written for the old gym package; derive it from gymnasium.Env")
    wanted = "a gymnasium.Env, or PettingZoo's ParallelEnv or AECEnv"
    return InvalidInput("env", f"{name} should {verb} {wanted}, which {kind.__name__} is not")


def make_unregistered(name: str, kwargs: Mapping[str, Any], trust: TrustPolicy) -> Any:
    """Call the class or function. `max_episode_steps` adds a time limit, unless it takes that itself."""
    maker = load_named("env", name, None if trust.is_owner else trust.modules)
    if inspect.isclass(maker) and not issubclass(maker, _ENV_CLASSES):
        raise _not_an_env(name, maker, "be")
    arguments = dict(kwargs)
    parameters = {parameter.name: parameter.kind for parameter in parameters_of(maker) or ()}
    takes_limit = _LIMIT in parameters
    takes_mode = "render_mode" in parameters or inspect.Parameter.VAR_KEYWORD in parameters.values()
    render_mode = None if takes_mode else arguments.pop("render_mode", None)
    limit = arguments.get(_LIMIT) if takes_limit else arguments.pop(_LIMIT, None)
    check_arguments("env_kwargs", name, maker, arguments)
    env = maker(**arguments)
    if not isinstance(env, _ENV_CLASSES):
        raise _not_an_env(name, type(env), "return")
    if not isinstance(env, gymnasium.Env):
        if limit and not takes_limit:
            raise InvalidInput(f"env_kwargs.{_LIMIT}", "PettingZoo calls its time limit max_cycles")
        return env
    for space in ("observation_space", "action_space"):
        if not isinstance(getattr(env, space, None), gymnasium.Space):
            raise InvalidInput("env", f"{name} should set self.{space} to a Gymnasium space in __init__")
    if render_mode:
        env.unwrapped.render_mode = render_mode
    if env.unwrapped.spec is None:
        # Gymnasium keeps the time limit and the reward threshold there.
        threshold = env.metadata.get("reward_threshold")
        env.unwrapped.spec = Registration("Unregistered", name, threshold)
    return gymnasium.wrappers.TimeLimit(env, limit) if limit and not takes_limit else env
