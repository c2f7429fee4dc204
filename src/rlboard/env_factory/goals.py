"""Environments with goals, as in Gymnasium-Robotics: their `compute_reward`, for flattened observations.

With `compute_terminated`, a new goal also decides whether a step ended the episode. An ending that the old
goal does not explain, such as a crash, stays one.
"""

from collections.abc import Callable
from inspect import getattr_static
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

from rlboard.env_factory.properties import wrappers_of
from rlboard.errors import InvalidInput

ACHIEVED, DESIRED = GOAL_KEYS = ("achieved_goal", "desired_goal")

Goals = NDArray[Any]
"""A goal in each row, flattened as in an observation."""


def layer_with(env: Any, method: str) -> Any:
    """The outermost of the wrappers and the environment that has this method itself, or None."""
    layers = (*wrappers_of(env), env.unwrapped)
    return next((layer for layer in layers if getattr_static(layer, method, None)), None)


def is_same_reward(computed: Any, given: Any) -> NDArray[np.bool_]:
    """Whether `compute_reward` gave what the step did, as nearly as goals in float32 allow."""
    return np.asarray(np.isclose(computed, given, rtol=1e-3, atol=1e-4))


def describe_wrong_reward(given: float, computed: float) -> str:
    return (
        f"a step's reward was {given:g}, where compute_reward gives {computed:g}; "
        "the reward should depend on the two goals alone, and no wrapper should change it"
    )


def _columns_of(space: spaces.Dict, key: str) -> slice:
    sizes = {name: spaces.flatdim(part) for name, part in space.spaces.items()}
    start = sum(list(sizes.values())[: list(sizes).index(key)])
    return slice(start, start + sizes[key])


def _unflatten(space: Space[Any], goals: Goals) -> NDArray[Any]:
    """The goals as the environment knows them, in a new array. A `Discrete` one has shape (1,), as in SB3."""
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
        one_hots = np.split(goals, sizes.cumsum()[:-1], axis=1)
        goals = np.stack([one_hot.argmax(axis=1) for one_hot in one_hots], axis=1) + np.ravel(space.start)
    return goals.astype(space.dtype).reshape(len(goals), *(space.shape or (1,)))


class GoalRules:
    """What an environment would have answered had the goal been another. Every `info` it is given is empty.

    The environment should have been reset, and nothing else should be stepping it.
    """

    def __init__(self, env: Any) -> None:
        space = env.observation_space
        self.achieved_columns, self.desired_columns = (_columns_of(space, key) for key in GOAL_KEYS)
        self._spaces = space[ACHIEVED], space[DESIRED]
        self._compute_reward = layer_with(env, "compute_reward").compute_reward
        owner = layer_with(env, "compute_terminated")
        self._compute_terminated: Callable[..., Any] = owner and owner.compute_terminated
        self.decides_endings = owner is not None and self._is_implemented()
        """Whether the environment has a `compute_terminated`."""
        self._ends_batches = self.decides_endings and self._takes_batches()

    def _arguments(self, achieved: Goals, desired: Goals) -> tuple[Any, Any, list[dict[str, Any]]]:
        infos: list[dict[str, Any]] = [{} for _ in range(len(achieved))]
        return _unflatten(self._spaces[0], achieved), _unflatten(self._spaces[1], desired), infos

    def _blank_goals(self, count: int) -> Goals:
        return np.zeros((count, spaces.flatdim(self._spaces[0])), np.float32)

    def _is_implemented(self) -> bool:
        try:
            self._endings_one_by_one(self._blank_goals(1), self._blank_goals(1))
        except NotImplementedError:
            return False
        return True

    def _takes_batches(self) -> bool:
        """SB3 never calls `compute_terminated`, so many are written for one goal at a time."""
        count = spaces.flatdim(self._spaces[0]) + 1
        goals = self._blank_goals(count)
        try:
            return bool(np.shape(self._compute_terminated(*self._arguments(goals, goals))) == (count,))
        except Exception:
            return False

    def rewards(self, achieved: Goals, desired: Goals) -> NDArray[np.float32]:
        rewards = np.asarray(self._compute_reward(*self._arguments(achieved, desired)), np.float32)
        if rewards.size != len(achieved):
            given = f"gave shape {rewards.shape} for a batch of {len(achieved)}"
            raise InvalidInput("env", f"compute_reward should give a reward for each goal, but {given}")
        return rewards.reshape(-1)

    def endings(self, achieved: Goals, desired: Goals) -> NDArray[np.bool_]:
        """Whether each achieved goal would end an episode that has the desired one."""
        if self._ends_batches:
            return np.asarray(self._compute_terminated(*self._arguments(achieved, desired)), np.bool_)
        return self._endings_one_by_one(achieved, desired)

    def _endings_one_by_one(self, achieved: Goals, desired: Goals) -> NDArray[np.bool_]:
        rows = zip(*self._arguments(achieved, desired), strict=True)
        return np.array([bool(self._compute_terminated(*row)) for row in rows], np.bool_)
