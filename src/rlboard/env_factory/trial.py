"""Playing a few real steps of an environment at submission, and saying in plain words what is wrong."""

import math
import time
import traceback
from collections.abc import Mapping
from copy import deepcopy
from numbers import Number
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rlboard.env_factory.mask_check import MaskCheck
from rlboard.env_factory.properties import as_reward, players_of, spaces_of
from rlboard.errors import InvalidInput, summarise
from rlboard.usercode.modules import is_own

_STEPS = 5
_SECONDS = 1.0
"""A slow environment takes no more steps once this long has passed."""
_SEED = 0
_OLD_API = (
    "follows the old Gym API: reset(seed=None, options=None) should return (observation, info), and step "
    "(observation, reward, terminated, truncated, info)"
)
_SHORT_STEP_ERROR = "not enough values to unpack (expected 5, got 4)"


def describe_failure(error: BaseException) -> str:
    """An exception in one line, with the last place in the user's own code that it passed through."""
    while " was raised from the environment creator" in str(error) and error.__cause__:
        error = error.__cause__
    frames = traceback.walk_tb(error.__traceback__)
    own = [(frame, line) for frame, line in frames if is_own(frame.f_globals.get("__name__", ""))]
    place = f" ({Path(own[-1][0].f_code.co_filename).name}, line {own[-1][1]})" if own else ""
    return summarise(error) + place


def _misfit_of_array(value: Any, space: Any) -> str | None:
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError):
        return f"is a {type(value).__name__} that does not form an array"
    if array.dtype.kind not in "biuf":
        return f"is {value!r:.60}, and not numbers"
    if np.squeeze(array).shape != tuple(size for size in space.shape if size != 1):
        is_flat = array.ndim == 1 and array.size == math.prod(space.shape)
        if not is_flat:
            return f"has shape {array.shape}"
    if np.isnan(array).any() or (np.isinf(array).any() and array.dtype.kind == "f"):
        return "holds NaN or infinity"
    if space.dtype.kind != "f" and (array != np.rint(array)).any():
        return f"has dtype {array.dtype}, with fractions that {space.dtype} cannot hold"
    if not isinstance(space, spaces.Box) and not space.contains(
        array.reshape(space.shape).astype(space.dtype)
    ):
        return f"is {array.tolist()!r:.60}"
    return None


def why_not_in(value: Any, space: Space[Any], name: str = "observation") -> str | None:
    """Why an observation cannot be one of `space`. A Box's bounds and a float's width do not matter."""
    parts: list[tuple[Any, Space[Any]]] = []
    cause = None
    if isinstance(space, spaces.Dict):
        parts = list(space.spaces.items())
        if not isinstance(value, Mapping):
            cause = f"is a {type(value).__name__}, and not a dict"
        elif missing := [key for key in space.spaces if key not in value]:
            cause = f"lacks the key {missing[0]!r}"
    elif isinstance(space, spaces.Tuple):
        parts = list(enumerate(space.spaces))
        if not isinstance(value, tuple | list | np.ndarray) or len(value) != len(parts):
            cause = f"is not a tuple of {len(parts)}"
    elif isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        cause = _misfit_of_array(value, space)
    if cause:
        return f"its {name} {cause}, but its observation_space says {space!r:.200}"
    return next(filter(None, (why_not_in(value[key], part, f"{name}[{key!r}]") for key, part in parts)), None)


def _neutral_action(space: Any) -> Any:
    """The first discrete action, or the point of a box that is nearest to zero."""
    if isinstance(space, spaces.Discrete):
        return int(space.start)
    if isinstance(space, spaces.Box):
        return np.asarray(np.clip(np.zeros(space.shape), space.low, space.high), space.dtype)
    return space.sample()


class _Trial:
    def __init__(self, env: Any, field: str, name: str) -> None:
        self._env, self._field, self._name = env, field, name
        self._observations, actions = spaces_of(env)
        self._actions, self.masks = deepcopy(actions), MaskCheck(env)
        self._actions.seed(_SEED)
        self._has_players = bool(players_of(env))
        self._moment = "reset"

    def _refuse(self, cause: str) -> InvalidInput:
        return InvalidInput(self._field, f"{self._name}, in {self._moment}: {cause}")

    def _call(self, method: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return method(*args, **kwargs)
        except InvalidInput:
            raise
        except Exception as error:
            for argument in ("seed", "options"):
                if f"unexpected keyword argument '{argument}'" in str(error):
                    raise self._refuse(f"reset takes no {argument}, so it {_OLD_API}") from error
            if _SHORT_STEP_ERROR in str(error):
                raise self._refuse(f"step returns 4 values, so it {_OLD_API}") from error
            raise self._refuse(describe_failure(error)) from error

    def _by_player(self, value: Any, what: str) -> Mapping[Any, Any]:
        if not self._has_players:
            return {None: value}
        if not isinstance(value, Mapping):
            raise self._refuse(f"its {what} should be a dict by player, but is a {type(value).__name__}")
        return value

    def _check_seen(self, observation: Any, info: Any) -> None:
        for player, seen in self._by_player(observation, "observation").items():
            is_a_player = not self._has_players or player in self._env.agents
            if is_a_player and (cause := why_not_in(seen, self._observations)):
                raise self._refuse(cause)
        if info is not None and not isinstance(info, Mapping):
            raise self._refuse(f"its info should be a dict, but is a {type(info).__name__}")

    def _reset(self) -> tuple[Any, Any]:
        first = self._call(self._env.reset, seed=_SEED)
        if not isinstance(first, tuple | list) or len(first) != 2 or isinstance(first[1], Number):
            raise self._refuse(f"reset returns no info, so it {_OLD_API}")
        self._check_seen(*first)
        return first[0], first[1]

    def _action(self, player: Any = None) -> Any:
        allowed = self.masks.allowed_actions
        return allowed[player] if player in allowed else _neutral_action(self._actions)

    def _step(self, observation: Any, info: Any) -> tuple[Any, Any, bool]:
        self.masks.see(observation, info or {})
        action = (
            {each: self._action(each) for each in self._env.agents} if self._has_players else self._action()
        )
        result = self._call(self._env.step, action)
        if not isinstance(result, tuple | list) or len(result) != 5:
            count = f"{len(result)} values" if isinstance(result, tuple | list) else "no tuple"
            raise self._refuse(f"step returns {count}, so it {_OLD_API}")
        observation, reward, terminated, truncated, info = result
        for value in self._by_player(reward, "reward").values():
            if not math.isfinite(as_reward(value)):
                raise self._refuse(f"its reward is {as_reward(value)}, and should be a finite number")
        ends = [*self._by_player(terminated, "terminated").values()]
        ends += self._by_player(truncated, "truncated").values()
        if any(np.size(end) != 1 or isinstance(end, Mapping) for end in ends):
            raise self._refuse("terminated and truncated should each be True or False")
        self._check_seen(observation, info)
        return observation, info, any(map(bool, ends)) or (self._has_players and not self._env.agents)

    def play(self) -> None:
        deadline = time.monotonic() + _SECONDS
        observation, info = self._reset()
        for number in range(1, _STEPS + 1):
            self._moment = f"step {number}"
            observation, info, has_ended = self._step(observation, info)
            if has_ended:
                return
            if time.monotonic() > deadline:
                break
        self.masks.see(observation, info or {})

    def check_seeding(self) -> None:
        """Refuse an environment that draws from `self.np_random` without having seeded it."""
        fields = {} if self._has_players else vars(self._env.unwrapped)
        is_drawing = isinstance(fields.get("_np_random"), np.random.Generator)
        if not is_drawing or fields.get("_np_random_seed") == _SEED:
            return
        self._moment, states = "reset", set()
        for _ in range(2):
            self._reset()
            states.add(repr(fields["_np_random"].bit_generator.state))
        if len(states) > 1:
            advice = "call super().reset(seed=seed) first, so that all runs are scored on the same episodes"
            raise self._refuse(f"it draws from self.np_random, but ignores its seed; {advice}")


def try_steps(env: Any, field: str, name: str) -> MaskCheck:
    """Reset the environment and take a few steps. Raises `InvalidInput` for `field` if it misbehaves.

    Returns what was learned of its action masks.
    """
    trial = _Trial(env, field, name)
    trial.play()
    trial.check_seeding()
    return trial.masks
