"""Wrappers that do what those in the RL Baselines3 Zoo's entries do, where Gymnasium has none.

They touch no file, so a request may name them. Each forgets everything at a reset, so replaying an episode
brings back its state.
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

Env = gymnasium.Env[Any, Any]
Wrapper = gymnasium.Wrapper[Any, Any, Any, Any]
ObservationWrapper = gymnasium.ObservationWrapper[Any, Any, Any]

_MOST = 10**9


def _whole(name: str, value: Any, least: int = 1, most: int = _MOST) -> int:
    if type(value) is not int or not least <= value <= most:
        raise ValueError(f"{name} should be a whole number from {least} to {most:,}, got {value!r}")
    return value


def _number(name: str, value: Any, most: float) -> float:
    if type(value) not in (int, float) or not 0 <= value <= most:
        raise ValueError(f"{name} should be a number from 0 to {most:g}, got {value!r}")
    return float(value)


def _vector_space(space: spaces.Space[Any], what: str) -> spaces.Box:
    if not isinstance(space, spaces.Box) or len(space.shape) != 1:
        raise ValueError(f"it needs {what} that are a Box of one axis, not {space}")
    return space


class _LongerVector(Wrapper):
    """Lengthens a vector of observations. In a goal-conditioned task, that is the one under `observation`."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        space = env.observation_space
        self._parts = dict(space.spaces) if isinstance(space, spaces.Dict) else {}
        self._inner = _vector_space(self._parts.get("observation", space), "observations")

    def _set_bounds(self, lows: list[Any], highs: list[Any]) -> None:
        dtype: Any = self._inner.dtype
        box = spaces.Box(np.concatenate(lows).astype(dtype), np.concatenate(highs).astype(dtype), dtype=dtype)
        # Given as pairs, the keys keep their order.
        pairs = list((self._parts | {"observation": box}).items())
        self.observation_space = spaces.Dict(pairs) if self._parts else box

    def _vector_of(self, observation: Any) -> Any:
        return observation["observation"] if self._parts else observation

    def _with_vector(self, observation: Any, *pieces: Any) -> Any:
        vector = np.concatenate(pieces, axis=None).astype(self._inner.dtype)
        return {**observation, "observation": vector} if self._parts else vector


class TimeFeatureWrapper(_LongerVector):
    """Appends the share of the time limit that remains. `max_steps` stands in where there is no limit."""

    def __init__(self, env: Env, max_steps: int = 1000, test_mode: bool = False) -> None:
        super().__init__(env)
        self._set_bounds([self._inner.low, [0]], [self._inner.high, [1]])
        self._limit = _time_limit(env) or _whole("max_steps", max_steps)
        if not isinstance(test_mode, bool):
            raise ValueError(f"test_mode should be true or false, got {test_mode!r}")
        self._is_constant = test_mode
        self._steps = 0

    def _with_time(self, observation: Any) -> Any:
        remaining = 1.0 if self._is_constant else 1 - self._steps / self._limit
        return self._with_vector(observation, self._vector_of(observation), remaining)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self._steps = 0
        observation, info = self.env.reset(seed=seed, options=options)
        return self._with_time(observation), info

    def step(self, action: Any) -> Any:
        self._steps += 1
        observation, *rest = self.env.step(action)
        return self._with_time(observation), *rest


def _time_limit(env: Env) -> int | None:
    """The outermost time limit. An environment that was not registered has no `spec` to tell it."""
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, gymnasium.wrappers.TimeLimit):
            return env._max_episode_steps
        env = env.env
    return None


class HistoryWrapper(_LongerVector):
    """Shows the last `horizon` observations and then as many actions, each oldest first and zero-padded."""

    def __init__(self, env: Env, horizon: int = 2) -> None:
        super().__init__(env)
        horizon = _whole("horizon", horizon)
        inner, actions = self._inner, _vector_space(env.action_space, "actions")
        self._set_bounds(
            [inner.low] * horizon + [actions.low] * horizon, [inner.high] * horizon + [actions.high] * horizon
        )
        self._observations = np.zeros((horizon, *inner.shape), inner.dtype)
        self._actions = np.zeros((horizon, *actions.shape), actions.dtype)

    def _with_history(self, observation: Any, action: Any) -> Any:
        for history, newest in ((self._observations, self._vector_of(observation)), (self._actions, action)):
            history[:-1] = history[1:]
            history[-1] = newest
        return self._with_vector(observation, self._observations, self._actions)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self._observations[:] = self._actions[:] = 0
        observation, info = self.env.reset(seed=seed, options=options)
        return self._with_history(observation, 0), info

    def step(self, action: Any) -> Any:
        observation, *rest = self.env.step(action)
        return self._with_history(observation, action), *rest


class MaskObservation(ObservationWrapper):
    """Sets the observation's values at `indices` to zero, as the Zoo's `NoVel` tasks do to velocities."""

    def __init__(self, env: Env, indices: list[int]) -> None:
        super().__init__(env)
        (size,) = _vector_space(env.observation_space, "observations").shape
        if not isinstance(indices, list):
            raise ValueError(f"indices should be a list, got {indices!r}")
        self._indices = [_whole("indices", index, 0, size - 1) for index in indices]

    def observation(self, observation: Any) -> Any:
        masked = np.array(observation)
        masked[self._indices] = 0
        return masked


def _area_weights(before: int, after: int) -> NDArray[np.float32]:
    """For each new pixel along an axis, the share of it that each old pixel covers."""
    edges = np.linspace(0, before, after + 1)[:, np.newaxis]
    covered = np.clip(edges - np.arange(before), 0, 1)
    return np.asarray(np.diff(covered, axis=0) * after / before, np.float32)


class ResizeImage(ObservationWrapper):
    """Shrinks an image by averaging areas, as Gymnasium's `ResizeObservation` does, but without OpenCV."""

    def __init__(self, env: Env, shape: tuple[int, int]) -> None:
        super().__init__(env)
        space = env.observation_space
        if not isinstance(space, spaces.Box) or len(space.shape) not in (2, 3) or space.dtype != np.uint8:
            raise ValueError(f"it needs uint8 images of (height, width), with any channels last, not {space}")
        if not isinstance(shape, tuple | list) or len(shape) != 2:
            raise ValueError(f"shape should be [height, width], got {shape!r}")
        height, width = (_whole("shape", side) for side in shape)
        if height > space.shape[0] or width > space.shape[1]:
            raise ValueError(
                f"it only shrinks images, and these are {space.shape[:2]}; use ResizeObservation"
            )
        self._down, self._across = _area_weights(space.shape[0], height), _area_weights(space.shape[1], width)
        self._shape = (height, width, *space.shape[2:])
        self.observation_space = spaces.Box(0, 255, self._shape, np.uint8)

    def observation(self, observation: Any) -> Any:
        planes = np.atleast_3d(observation).transpose(2, 0, 1).astype(np.float32, order="C")
        resized = (self._down @ planes @ self._across.T).transpose(1, 2, 0)
        return np.rint(resized).astype(np.uint8, order="C").reshape(self._shape)


def _box_actions(env: Env) -> spaces.Box:
    if not isinstance(env.action_space, spaces.Box):
        raise ValueError(f"it needs continuous actions, not {env.action_space}")
    return env.action_space


class ActionNoiseWrapper(Wrapper):
    """Adds Gaussian noise to each action, unknown to the agent. The noise follows the episode's seed."""

    def __init__(self, env: Env, noise_std: float = 0.1) -> None:
        super().__init__(env)
        self._space, self._deviation = _box_actions(env), _number("noise_std", noise_std, _MOST)

    def step(self, action: Any) -> Any:
        noisy = self.np_random.normal(action, self._deviation).clip(self._space.low, self._space.high)
        return self.env.step(noisy.astype(self._space.dtype))


class ActionSmoothingWrapper(Wrapper):
    """Takes an exponential moving average of the actions, which starts at zero."""

    def __init__(self, env: Env, smoothing_coef: float = 0.0) -> None:
        super().__init__(env)
        space = _box_actions(env)
        self._kept = _number("smoothing_coef", smoothing_coef, 1)
        self._average = np.zeros(space.shape, space.dtype)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self._average[...] = 0
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        self._average[...] = self._kept * self._average + (1 - self._kept) * np.asarray(action)
        return self.env.step(self._average.copy())


class DelayedRewardWrapper(Wrapper):
    """Holds rewards back, and pays their sum every `delay` steps and at the episode's end."""

    def __init__(self, env: Env, delay: int = 10) -> None:
        super().__init__(env)
        self._delay = _whole("delay", delay)
        self._steps, self._owed = 0, 0.0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self._steps, self._owed = 0, 0.0
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._steps += 1
        self._owed += float(reward)
        paid = 0.0
        if self._steps % self._delay == 0 or terminated or truncated:
            paid, self._owed = self._owed, 0.0
        return observation, paid, terminated, truncated, info
