"""Finding out at submission whether hindsight replay would give an environment's true rewards."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium import RewardWrapper, spaces

from rlboard.env_factory.goals import (
    ACHIEVED,
    DESIRED,
    GOAL_KEYS,
    GoalRules,
    describe_wrong_reward,
    is_same_reward,
    layer_with,
)
from rlboard.env_factory.masks import MaskReader
from rlboard.env_factory.properties import as_reward, players_of, wrappers_of
from rlboard.env_factory.trial import describe_failure
from rlboard.errors import InvalidInput

_STEPS = 5
_GOAL_SPACES = (spaces.Box, spaces.MultiBinary, spaces.Discrete, spaces.MultiDiscrete)
_OWN_METHOD = "give that wrapper a compute_reward of its own, or remove it"


def why_no_hindsight(env: Any, gives_masks: bool) -> str | None:
    """Why the environment's goals cannot be replaced, or None. Only one that has goals is stepped."""
    if players_of(env):
        return "it has several players"
    space = env.observation_space
    if not isinstance(space, spaces.Dict) or not set(GOAL_KEYS) <= set(space.spaces):
        return f"its observations should be a Dict with {ACHIEVED} and {DESIRED}"
    achieved, desired = space[ACHIEVED], space[DESIRED]
    if not isinstance(achieved, _GOAL_SPACES) or not isinstance(desired, _GOAL_SPACES):
        return "its goals should be Box, MultiBinary, Discrete or MultiDiscrete"
    if (achieved.shape, spaces.flatdim(achieved)) != (desired.shape, spaces.flatdim(desired)):
        return f"its {ACHIEVED} and {DESIRED} should have one shape, but are {achieved} and {desired}"
    if (owner := layer_with(env, "compute_reward")) is None:
        return f"it has no method compute_reward({ACHIEVED}, {DESIRED}, info)"
    for wrapper in wrappers_of(env):
        if wrapper is owner:
            break
        if isinstance(wrapper, RewardWrapper):
            return f"{type(wrapper).__name__} changes the rewards that compute_reward gives; {_OWN_METHOD}"
    try:
        return _try_steps(env, owner, gives_masks)
    except InvalidInput as error:
        return error.problems[0][1]
    except Exception as error:
        needs = "compute_reward should take arrays of goals, and a list of empty infos"
        return f"{needs}, but trying it gave {describe_failure(error)}"


def _play(env: Any, owner: Any, gives_masks: bool) -> list[tuple[Any, Any, float]]:
    """A few steps: the observation, the one that `owner` gave beneath the other wrappers, and the reward."""
    beneath, own_step = [], owner.step

    def noting_step(action: Any) -> Any:
        result = own_step(action)
        beneath.append(deepcopy(result[0]))
        return result

    actions, steps = deepcopy(env.action_space), []
    actions.seed(0)
    observation, info = env.reset(seed=0)
    owner.step = noting_step
    try:
        for _ in range(_STEPS):
            action = actions.sample()
            if gives_masks and isinstance(actions, spaces.Discrete):
                action = actions.sample(MaskReader(env).read(observation, info).astype(np.int8))
            observation, reward, terminated, truncated, info = env.step(action)
            steps.append((deepcopy(observation), beneath[-1], as_reward(reward)))
            if terminated or truncated:
                break
    finally:
        del owner.step
    return steps


def _try_steps(env: Any, owner: Any, gives_masks: bool) -> str | None:
    steps = _play(env, owner, gives_masks)
    for seen, own, _ in steps:
        keys = [key for key in GOAL_KEYS if isinstance(own, Mapping) and key in own]
        if not all(np.allclose(seen[key], own[key], atol=1e-6) for key in keys):
            return f"a wrapper changes the goals that compute_reward expects; {_OWN_METHOD}"

    # Twice over, so that even one step makes a batch.
    rules, space, steps = GoalRules(env), env.observation_space, steps * 2
    flat = np.array([spaces.flatten(space, seen) for seen, _, _ in steps], np.float32)
    achieved, desired = flat[:, rules.achieved_columns], flat[:, rules.desired_columns]
    if rules.decides_endings:
        rules.endings(achieved, desired)
    for computed, (_, _, reward) in zip(rules.rewards(achieved, desired).tolist(), steps, strict=True):
        if not is_same_reward(computed, reward):
            return describe_wrong_reward(reward, computed)
    return None
