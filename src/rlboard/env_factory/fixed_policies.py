"""The policies of baselines: random play, and a user's rule. Each plays as a `Player` does."""

import inspect
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rlboard.env_factory.masks import Mask, MaskLayout
from rlboard.errors import InvalidInput

_ROUNDING = 1e-6
_EXTRAS = ("mask", "player")


class RandomPlay:
    """Chooses uniformly among the actions, or among those that the mask allows."""

    def __init__(self, actions: Space[Any], masked: bool) -> None:
        self.masked, self._actions = masked, deepcopy(actions)
        self._layout = MaskLayout(actions) if masked else None
        self.reset()

    def reset(self) -> None:
        """Seed itself for an episode, from NumPy's global generator, which has just got the episode's seed.

        It reads that generator's state and draws nothing, since the environment may draw from it too.
        """
        state: Any = np.random.get_state()
        self._random = np.random.default_rng(state[1][:4])
        self._actions.seed(int(self._random.integers(2**31)))

    def act(self, observation: Any, player: Any = None, *, mask: Mask | None = None) -> Any:
        if self._layout and mask is not None:
            return self._layout.random_action(mask, self._random)
        return self._actions.sample()


def _as_action(given: Any, space: Any) -> Any:
    """A rule's answer in the form that `env.step` takes, or None if it is not one of the actions."""
    if not isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        return given if space.contains(given) else None
    try:
        values = np.asarray(given).reshape(space.shape)
    except (TypeError, ValueError, RuntimeError):
        return None
    if values.dtype.kind not in "biuf" or not np.isfinite(values).all():
        return None
    if isinstance(space, spaces.Box) and np.dtype(space.dtype).kind == "f":
        within = np.clip(values, space.low, space.high)
        return within.astype(space.dtype) if np.allclose(within, values, _ROUNDING, _ROUNDING) else None
    whole = values.astype(space.dtype)
    if (whole != values).any() or not space.contains(whole):
        return None
    return int(whole) if isinstance(space, spaces.Discrete) else whole


class Rule:
    """A user's function or class, with each of its actions checked.

    A class is made with no arguments, and its `act` is called, or else the object itself. Before each episode
    its `reset` is called, and with none, it is made anew. Parameters named `mask` and `player` get those.
    Errors name `field`.
    """

    def __init__(
        self,
        name: str,
        loaded: Callable[..., Any],
        actions: Space[Any],
        has_masks: bool,
        field: str = "policy",
    ) -> None:
        self._name, self._loaded, self._actions, self._field = name, loaded, actions, field
        self._make()
        self._extras = self._extras_taken(has_masks)
        self.masked = "mask" in self._extras
        self._layout = MaskLayout(actions) if has_masks else None

    def _make(self) -> None:
        self._rule = self._loaded() if inspect.isclass(self._loaded) else self._loaded
        self._choose: Any = getattr(self._rule, "act", self._rule)
        if not callable(self._choose):
            raise InvalidInput(self._field, f"{self._name} should have a method act(self, observation)")

    def _extras_taken(self, has_masks: bool) -> list[str]:
        signature = inspect.signature(self._choose)
        extras = [name for name in list(signature.parameters)[1:] if name in _EXTRAS]
        if "mask" in extras and not has_masks:
            if signature.parameters["mask"].default is inspect.Parameter.empty:
                raise InvalidInput(self._field, f"{self._name} takes a mask, but the environment gives none")
            extras.remove("mask")
        try:
            signature.bind(None, **dict.fromkeys(extras))
        except TypeError as error:
            cause = f"should take an observation, and may take mask and player, but takes {signature}"
            raise InvalidInput(self._field, f"{self._name} {cause}") from error
        return extras

    def reset(self) -> None:
        if callable(reset := getattr(self._rule, "reset", None)):
            reset()
        else:
            self._make()

    def act(self, observation: Any, player: Any = None, *, mask: Mask | None = None) -> Any:
        # Copies, since an environment may hand out its own state, and the rule may write to it.
        extras = {"mask": None if mask is None else mask.copy(), "player": player}
        given = self._choose(deepcopy(observation), **{name: extras[name] for name in self._extras})
        action = _as_action(given, self._actions)
        if action is None:
            cause = f"returned {given!r:.80}, which is not an action of {self._actions!r:.200}"
            raise InvalidInput(self._field, f"{self._name} {cause}")
        if self._layout and mask is not None:
            choices = np.ravel(action - getattr(self._actions, "start", 0))
            if not mask[self._layout.starts + choices].all():
                raise InvalidInput(
                    self._field, f"{self._name} returned {given!r:.80}, which its mask forbids"
                )
        return action
