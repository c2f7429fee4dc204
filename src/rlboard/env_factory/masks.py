"""Action masks: finding them in an environment, and checking them.

A mask has SB3-Contrib's layout: one flag for each choice, true where it is allowed. The parts of a
`MultiDiscrete` follow one another. Each switch of a `MultiBinary` has two flags, for 0 and then for 1.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

from rlboard.env_factory.properties import spaces_of, wrappers_of
from rlboard.errors import InvalidInput

Mask = NDArray[np.bool_]
MASK_KEY = "action_mask"
_PLACES = f"from action_masks(), or as {MASK_KEY} in the observation or in info"


def part_sizes(space: Space[Any]) -> list[int]:
    """The number of choices in each part of an action. It is empty if the actions cannot be masked."""
    match space:
        case spaces.Discrete():
            return [int(space.n)]
        case spaces.MultiDiscrete():
            return [int(size) for size in space.nvec.flat]
        case spaces.MultiBinary():
            return [2] * math.prod(space.shape)
    return []


def mask_in(container: Any) -> Any:
    """The `action_mask` of an observation or an `info`, or None."""
    return container.get(MASK_KEY) if isinstance(container, Mapping) else None


class MaskLayout:
    """The masks of one action space. Errors name `field`."""

    def __init__(self, space: Space[Any], field: str = "mask") -> None:
        self._space, self._field = space, field
        self._sizes = part_sizes(space)
        if not self._sizes:
            raise InvalidInput(field, f"actions of {space} cannot be masked")
        self.size = sum(self._sizes)
        self.starts = np.cumsum([0, *self._sizes[:-1]])
        """The place of each part's first flag."""

    def flags(self, given: Any) -> Mask:
        """A new flat array of the flags. They may also be given as one sequence for each part."""
        if isinstance(given, tuple | list) and len(given) and isinstance(given[0], np.ndarray | list | tuple):
            given = np.concatenate([np.ravel(part) for part in given])
        values = np.asarray(given).reshape(-1)
        if values.dtype != np.bool_ and (
            values.dtype.kind not in "iuf" or np.count_nonzero(values) != np.count_nonzero(values == 1)
        ):
            cause = f"should hold only true and false, or 1 and 0, but is {given!r:.80}"
            raise InvalidInput(self._field, f"the action mask {cause}")
        if len(values) != self.size:
            each = "two for each switch" if isinstance(self._space, spaces.MultiBinary) else "one for each"
            cause = f"has {len(values)} flags, but {self._space} has {self.size} choices, and needs {each}"
            raise InvalidInput(self._field, f"the action mask {cause}")
        return values.astype(np.bool_)

    def open_parts(self, mask: Mask) -> Mask:
        """Whether each part of the action has a choice left."""
        return np.logical_or.reduceat(mask, self.starts)

    def checked(self, given: Any) -> Mask:
        """The flags of a mask under which an action is to be chosen, so that some action must be allowed."""
        mask = self.flags(given)
        if not (is_open := self.open_parts(mask)).all():
            what = (
                "no action" if len(is_open) == 1 else f"no choice for part {is_open.argmin()} of the action"
            )
            advice = "end the episode there, or allow an action that does nothing"
            raise InvalidInput(self._field, f"the action mask allows {what}; {advice}")
        return mask

    def random_action(self, mask: Mask, random: np.random.Generator) -> Any:
        """One of the allowed actions, all equally likely, ready for `env.step`."""
        space: Any = self._space
        choices = [random.choice(np.flatnonzero(part)) for part in np.split(mask, self.starts[1:])]
        if isinstance(space, spaces.Discrete):
            return int(choices[0] + space.start)
        return (np.reshape(choices, space.shape) + getattr(space, "start", 0)).astype(space.dtype)


def _mask_method(env: Any) -> Callable[[], Any] | None:
    """The outermost `action_masks` method of an environment and its wrappers."""
    for layer in (*wrappers_of(env), env, getattr(env, "unwrapped", env)):
        if callable(method := getattr(layer, "action_masks", None)):
            found: Callable[[], Any] = method
            return found
    return None


def _given_mask(method: Callable[[], Any] | None, observation: Any, info: Any, player: Any) -> Any:
    if method is not None and (given := method()) is not None:
        return given.get(player) if isinstance(given, Mapping) and player is not None else given
    given = mask_in(observation)
    return mask_in(info) if given is None else given


def gives_mask(env: Any, observation: Any, info: Any, player: Any = None) -> bool:
    """Whether the environment has a mask to go with what its `reset` or `step` has just returned."""
    return _given_mask(_mask_method(env), observation, info, player) is not None


class MaskReader:
    """Reads one environment's masks. Call it straight after `reset` or `step`, with what that returned.

    With several players, `observation` and `info` are those of `player`.
    """

    def __init__(self, env: Any) -> None:
        self._method = _mask_method(env)
        self.layout = MaskLayout(spaces_of(env)[1], "env")
        self._everything = np.ones(self.layout.size, np.bool_)

    def read(
        self,
        observation: Any,
        info: Any,
        player: Any = None,
        *,
        terminated: bool = False,
        truncated: bool = False,
    ) -> Mask:
        """The mask for the next action. After an episode's end, whatever is not known counts as allowed."""
        if terminated:
            return self._everything
        given = _given_mask(self._method, observation, info, player)
        if truncated:
            mask = self._everything if given is None else self.layout.flags(given)
            return mask if self.layout.open_parts(mask).all() else self._everything
        if given is None:
            cause = (
                f"gave no action mask where one is needed; every reset and step should give one, {_PLACES}"
            )
            raise InvalidInput("env", cause)
        return self.layout.checked(given)


def action_mask(env: Any, observation: Any, info: Any, player: Any = None) -> Mask:
    """The mask for `policy.act`, from wherever the environment gives it. Call it after `reset` or `step`."""
    return MaskReader(env).read(observation, info, player)
