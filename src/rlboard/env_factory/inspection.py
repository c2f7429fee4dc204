"""Making an environment once, to learn its spaces and that it works, before a run is queued."""

import warnings
from contextlib import closing
from copy import deepcopy
from dataclasses import replace
from numbers import Number
from typing import Any

import numpy as np
from gymnasium import spaces

from rlboard.credentials import credentials_in, hide_in_text, hiding_in_output
from rlboard.env_factory.make import build_env, registry_entries
from rlboard.env_factory.mask_check import MaskCheck
from rlboard.env_factory.properties import as_reward, players_of, spaces_of, time_limit, wrappers_of
from rlboard.errors import InvalidInput, summarise
from rlboard.spec.env_spec import EnvFacts, EnvSpec
from rlboard.spec.env_trust import UNTRUSTED, TrustPolicy
from rlboard.spec.spaces import SpaceDescription, describe_space
from rlboard.usercode.data_files import watching
from rlboard.usercode.fingerprint import defining_modules, environment_code
from rlboard.usercode.packages import package_versions

_OLD_API = (
    "follows the old Gym API: reset(seed=None, options=None) should return (observation, info), and step "
    "(observation, reward, terminated, truncated, info)"
)
_OLD_API_ERRORS = ("unexpected keyword argument 'seed'", "unexpected keyword argument 'options'")
_SHORT_STEP_ERROR = "not enough values to unpack (expected 5, got 4)"


def inspect_here(spec: EnvSpec, seconds: float | None = None) -> EnvFacts:
    """The inspector for `resolve` when there is no server. It runs in this process, with no time limit."""
    return inspect_env(spec, UNTRUSTED)


def inspect_env(spec: EnvSpec, trust: TrustPolicy) -> EnvFacts:
    """Make, reset and step the environment. Credentials among its arguments are hidden in what it prints."""
    credentials = credentials_in(spec.kwargs)
    try:
        with hiding_in_output(credentials):
            return _inspect(spec, trust)
    except InvalidInput as error:
        first, *more = [(field, hide_in_text(cause, credentials)) for field, cause in error.problems]
        raise InvalidInput(*first, more) from None


def _inspect(spec: EnvSpec, trust: TrustPolicy) -> EnvFacts:
    try:
        with warnings.catch_warnings(action="ignore"), watching() as activity:
            env = build_env(spec, trust)
        with closing(env):
            observations, actions = spaces_of(env)
            layers = [env, *wrappers_of(env), env.unwrapped]
            code = environment_code(spec.id, registry_entries(), layers, activity)
            facts = EnvFacts(
                describe_space(observations),
                describe_space(actions),
                time_limit(env),
                players=len(players_of(env)) or 1,
                observation_normalizer=_observation_normalizer(env),
                code=code,
                versions=package_versions(defining_modules(layers), code),
            )
            _check_dict_keys(spec.id, facts.observation_space)
            masks = MaskCheck(env)
            with warnings.catch_warnings(action="ignore"):
                if _follows_old_api(env, actions, masks):
                    raise InvalidInput("env", f"{spec.id} {_OLD_API}")
            return replace(facts, gives_masks=masks.gives_masks, mask_problem=masks.problem)
    except InvalidInput:
        raise
    except Exception as error:
        field = "env_kwargs" if spec.kwargs else "env"
        cause = summarise(error).partition(" was raised from the environment creator")[0]
        raise InvalidInput(field, f"{spec.id} could not be made: {cause}") from error


def _observation_normalizer(env: Any) -> str | None:
    """The name of Gymnasium's `NormalizeObservation` or a copy of it, unless its statistics are frozen."""
    for wrapper in wrappers_of(env):
        if "obs_rms" in vars(wrapper) and getattr(wrapper, "update_running_mean", True):
            return type(wrapper).__name__
    return None


def _check_dict_keys(env_id: str, space: SpaceDescription) -> None:
    """Refuse keys of a `Dict` space that JSON cannot hold, since the space is stored with the weights."""
    for key in space.get("keys", ()):
        if not isinstance(key, str | int | float | None):
            cause = f"has the key {key!r} in a Dict space; keys should be text or numbers"
            raise InvalidInput("env", f"{env_id} {cause}")
    for part in space.get("parts", ()):
        _check_dict_keys(env_id, part)


def _neutral_action(space: Any) -> Any:
    """The first discrete action, or the point of a box that is nearest to zero."""
    if isinstance(space, spaces.Discrete):
        return int(space.start)
    if isinstance(space, spaces.Box):
        return np.asarray(np.clip(np.zeros(space.shape), space.low, space.high), space.dtype)
    return deepcopy(space).sample()


def _follows_old_api(env: Any, actions: Any, masks: MaskCheck) -> bool:
    """Reset the environment and take one step, which also checks the reward.

    Any other failure of the environment is left to the run, which records its traceback.
    """
    is_parallel = bool(players_of(env))
    try:
        first = env.reset(seed=0)
        if not isinstance(first, tuple | list) or len(first) != 2 or isinstance(first[1], Number):
            return True
        masks.see(*first)
        allowed = masks.allowed_actions
        if is_parallel:
            result = env.step(
                {player: allowed.get(player, _neutral_action(actions)) for player in env.agents}
            )
        else:
            result = env.step(allowed.get(None, _neutral_action(actions)))
    except Exception as error:
        return any(text in str(error) for text in (*_OLD_API_ERRORS, _SHORT_STEP_ERROR))
    if len(result) != 5:
        return True
    for reward in result[1].values() if is_parallel else [result[1]]:
        as_reward(reward)
    if not any(any(ended.values()) if is_parallel else ended for ended in result[2:4]):
        masks.see(result[0], result[4])
    return False
