"""Whether an environment has the spaces that a saved model was trained on."""

from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rlboard.errors import InvalidInput
from rlboard.trainer.sb3_zip.inputs import is_transposed, parts_of

_ADVICE = "give the environment as it was in training, with --env-kwargs and --wrappers"


def _same_layout(ours: Any, theirs: Any) -> bool:
    if type(ours) is not type(theirs):
        return False
    if isinstance(ours, spaces.Box | spaces.MultiBinary):
        return bool(ours.shape == theirs.shape) or is_transposed(ours, theirs)
    sizes = "n" if isinstance(ours, spaces.Discrete) else "nvec"
    return all(np.array_equal(getattr(ours, name), getattr(theirs, name)) for name in (sizes, "start"))


def _same_bounds(ours: Any, theirs: Any) -> bool:
    if not isinstance(ours, spaces.Box) or is_transposed(ours, theirs):
        return True
    sides = ((ours.low, theirs.low), (ours.high, theirs.high))
    return all(np.allclose(our_side, their_side, rtol=1e-6, atol=0) for our_side, their_side in sides)


def _in_words(space: Space[Any]) -> str:
    return " ".join(str(space).split())[:200]


def check_observations(env: str, ours: Space[Any], theirs: Space[Any]) -> list[str]:
    """Refuse observations of another kind or shape. Other bounds change no action, and get only a note."""
    our_parts, their_parts = parts_of(ours), parts_of(theirs)
    both = f"the model's observations are {_in_words(theirs)}, and those of {env} are {_in_words(ours)}"
    if our_parts.keys() != their_parts.keys():
        raise InvalidInput("env", f"{both}; {_ADVICE}")
    if not all(_same_layout(part, their_parts[key]) for key, part in our_parts.items()):
        raise InvalidInput("env", f"{both}; {_ADVICE}")
    if not all(_same_bounds(part, their_parts[key]) for key, part in our_parts.items()):
        return [f"The bounds differ, so check that this is the model's environment: {both}."]
    return []


def check_actions(env: str, ours: Space[Any], theirs: Space[Any]) -> None:
    """Refuse actions that differ in any way."""
    if not (_same_layout(ours, theirs) and ours.shape == theirs.shape and _same_bounds(ours, theirs)):
        both = f"the model's actions are {_in_words(theirs)}, and those of {env} are {_in_words(ours)}"
        raise InvalidInput("env", f"{both}; {_ADVICE}")
    if isinstance(ours, spaces.Box) and np.dtype(ours.dtype).kind != "f":
        raise InvalidInput("env", f"{env} has a Box of whole actions, which rlboard rounds and SB3 does not")
