"""The attributes of a vector environment, for a full checkpoint.

Its copies share generators and never reset together, so no short replay could bring it back. Its attributes
can, provided that every one of them is understood.
"""

from enum import Enum
from itertools import combinations
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from rlboard.credentials import is_credential
from rlboard.trainer.checkpoints import capture
from rlboard.trainer.envs.wrapper_state import NotPlainData, decode_plain, encode_plain

_SETTINGS = ("metadata", "spec")
_BIT_GENERATORS = {kind.__name__: kind for kind in np.random.BitGenerator.__subclasses__()}


def _is_setting(name: str, value: Any) -> bool:
    """Whether the constructor will give the attribute this value again."""
    is_description = isinstance(value, EnvSpec | np.dtype | type)
    return name in _SETTINGS or is_description or is_credential(name, value)


def _arrays_in(value: Any) -> list[Any]:
    if isinstance(value, dict | list | tuple):
        parts = value.values() if isinstance(value, dict) else value
        return [array for part in parts for array in _arrays_in(part)]
    return [value] if isinstance(value, np.ndarray) else []


def _overlaps(attributes: dict[str, Any]) -> list[list[str]]:
    """The pairs of attributes with arrays that share memory, such as a state and one of its columns."""
    arrays = [(name, array) for name in sorted(attributes) for array in _arrays_in(attributes[name])]
    return [[a, b] for (a, one), (b, other) in combinations(arrays, 2) if np.may_share_memory(one, other)]


def _encode(value: Any) -> list[Any]:
    if type(value) is np.ndarray and value.dtype.kind in "biuf" and value.ndim:
        # As bytes, which the checkpoint stores as they are.
        content = np.frombuffer(value.tobytes(), np.uint8).copy()
        return ["array", value.dtype.str, list(value.shape), content]
    if isinstance(value, np.random.Generator):
        return ["generator", capture.capture(value)]
    if type(value) is list and any(isinstance(item, np.random.Generator) for item in value):
        return ["list", *map(_encode, value)]
    if isinstance(value, Space):
        return ["space", capture.capture(value._np_random)]
    if isinstance(value, Enum):
        return ["enum", value.name]
    return ["plain", encode_plain(value)]


def vector_state(env: Any) -> dict[str, Any] | None:
    """The environment's attributes, or None if one is more than numbers, text, arrays or a generator."""
    attributes = {name: value for name, value in vars(env).items() if not _is_setting(name, value)}
    if type(env).__basicsize__ != VectorEnv.__basicsize__:
        # It has slots, or a base that is compiled, so it holds more than `vars` shows.
        return None
    try:
        encoded = {name: _encode(value) for name, value in attributes.items()}
        return {"attributes": encoded, "overlaps": _overlaps(attributes)}
    except (NotPlainData, RecursionError):
        return None


def _decode(encoded: list[Any], present: Any, in_place: bool) -> Any:
    kind, *content = encoded
    if kind == "array":
        array = np.frombuffer(content[2].tobytes(), content[0]).reshape(content[1])
        if not in_place:
            return array.copy()
        if present.flags.writeable:
            present[...] = array
    elif kind == "generator":
        if not isinstance(present, np.random.Generator):
            present = np.random.Generator(_BIT_GENERATORS[content[0]["bit_generator"]]())
        present.bit_generator.state = content[0]
    elif kind == "list":
        items = (
            present if isinstance(present, list) and len(present) == len(content) else [None] * len(content)
        )
        return [_decode(part, item, in_place=False) for part, item in zip(content, items, strict=True)]
    elif kind == "space":
        if content[0]:
            present.np_random.bit_generator.state = content[0]
    elif kind == "enum":
        return type(present)[content[0]]
    else:
        return decode_plain(content[0], present)
    return present


def restore_vector_state(env: Any, saved: dict[str, Any]) -> bool:
    """Put the attributes back into an environment that has been reset. Returns whether that was possible.

    Arrays that shared memory must do so again, so those are written in place. If they do not share it after
    a reset, nothing is changed.
    """
    live, encoded = vars(env), saved["attributes"]
    shared = {name for pair in saved["overlaps"] for name in pair}
    if _overlaps({name: live.get(name) for name in shared}) != saved["overlaps"]:
        return False
    for name, (kind, *content) in encoded.items():
        present: Any = live.get(name)
        if name in shared:
            fits = type(present) is np.ndarray and [present.dtype.str, list(present.shape)] == content[:2]
        else:
            fits = isinstance(present, {"space": Space, "enum": Enum}.get(kind, object))
        if not fits:
            return False
    for name, value in encoded.items():
        live[name] = _decode(value, live.get(name), in_place=name in shared)
    return True
