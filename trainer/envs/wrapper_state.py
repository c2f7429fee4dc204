"""What the user's wrappers remember from one episode to the next, for a full checkpoint.

Replaying the episode under way brings back the rest. It would not bring back a count of visits, or a bonus
that fades as training goes on.
"""

from collections import Counter, deque
from typing import Any

import numpy as np

from rlboard.credentials import is_credential
from rlboard.env_factory.properties import wrappers_of
from rlboard.env_factory.wrapping import GuardedWrapper

_SEQUENCES: dict[str, type] = {kind.__name__: kind for kind in (list, tuple, set, frozenset, deque)}
_GYMNASIUMS_OWN = ("env", "_metadata", "_cached_spec", "_saved_kwargs")


class NotPlainData(Exception):
    pass


def encode_plain(value: Any) -> Any:
    """Turn numbers, text, arrays and containers of those into JSON that keeps their types."""
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        array = np.asarray(value)
        kind = "array" if isinstance(value, np.ndarray) else "scalar"
        return [kind, [array.dtype.str, list(array.shape), array.tobytes().hex()]]
    if value is None or type(value) in (bool, int, str):
        return ["plain", value]
    if type(value) is float:
        return ["float", value.hex()]
    if type(value) is bytes:
        return ["bytes", value.hex()]
    if type(value) in _SEQUENCES.values():
        return [type(value).__name__, [encode_plain(item) for item in value]]
    if isinstance(value, dict):
        kind = "Counter" if isinstance(value, Counter) else "dict"
        return [kind, [[encode_plain(key), encode_plain(item)] for key, item in value.items()]]
    raise NotPlainData


def decode_plain(encoded: Any, present: Any = None) -> Any:
    """What `encode_plain` was given. `present` keeps its class and settings if it is a container."""
    kind, content = encoded
    match kind:
        case "plain":
            return content
        case "float":
            return float.fromhex(content)
        case "bytes":
            return bytes.fromhex(content)
        case "array" | "scalar":
            array = np.frombuffer(bytes.fromhex(content[2]), content[0]).reshape(content[1]).copy()
            return array if kind == "array" else array[()]
        case "dict" | "Counter":
            table = present if isinstance(present, dict) else (Counter() if kind == "Counter" else {})
            items = {
                decode_plain(key): decode_plain(item, table.get(decode_plain(key))) for key, item in content
            }
            table.clear()
            for key, item in items.items():
                table[key] = item
            return table
        case "deque":
            return deque(map(decode_plain, content), getattr(present, "maxlen", None))
    return _SEQUENCES[kind](map(decode_plain, content))


def _users_wrappers(env: Any) -> list[Any]:
    return [
        layer for guard in wrappers_of(env) if isinstance(guard, GuardedWrapper) for layer in guard.layers
    ]


def wrapper_states(env: Any) -> list[dict[str, Any]]:
    """The attributes of each of the user's wrappers that are plain data."""
    states = []
    for wrapper in _users_wrappers(env):
        state = {}
        for name, value in vars(wrapper).items():
            if name not in _GYMNASIUMS_OWN and not is_credential(name, value):
                try:
                    state[name] = encode_plain(value)
                except (NotPlainData, RecursionError):
                    continue
        states.append(state)
    return states


def restore_wrapper_states(env: Any, states: list[dict[str, Any]]) -> None:
    for wrapper, state in zip(_users_wrappers(env), states, strict=False):
        for name, encoded in state.items():
            vars(wrapper)[name] = decode_plain(encoded, vars(wrapper).get(name))
