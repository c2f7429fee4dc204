"""Taking the state out of live objects as plain data, and putting it back.

A class names the attributes that change in training in `STATE_FIELDS`. The names, less a leading underscore,
are keys in stored files, so they are part of the format. A class whose arrays fill from the front may also
have `rows_in_use()`, which says for each such attribute how much of it is worth saving. Its
`LATER_FIELDS` are those that checkpoints of earlier releases lack, and that then stay as they were made.

A tensor that requires a gradient is restored in place, so make it in `__init__`. Tuples inside lists come
back as lists, and NumPy scalars as Python numbers. To resume bit for bit, store Python numbers.
"""

from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

# JSON's keys are text. A dictionary with other keys is stored as a list of pairs under this one.
_ITEMS, _BYTES = "$items", "$bytes"


def has_state(value: object) -> bool:
    return hasattr(value, "STATE_FIELDS")


def capture(value: Any, rows: int | None = None) -> Any:
    """The state of `value` as dictionaries, lists, numbers, text, tensors and arrays.

    Arrays are views, and not copies. With `rows`, only that many of an array's rows are taken.
    """
    if has_state(value):
        used = value.rows_in_use() if hasattr(value, "rows_in_use") else {}
        return {
            name.lstrip("_"): capture(getattr(value, name), used.get(name)) for name in value.STATE_FIELDS
        }
    match value:
        case None | bool() | int() | float() | str():
            return value
        case np.generic():
            return value.item()
        case np.ndarray():
            return value if rows is None else value[:rows]
        case Tensor():
            return value.detach().cpu().clone(memory_format=torch.contiguous_format)
        case np.random.Generator():
            return capture(value.bit_generator.state)
        case torch.optim.Optimizer():
            return capture({str(number): moments for number, moments in value.state_dict()["state"].items()})
        case Mapping() if all(type(key) is str and not key.startswith("$") for key in value):
            return {key: capture(item) for key, item in value.items()}
        case Mapping():
            return {_ITEMS: [[_capture_key(key), capture(item)] for key, item in value.items()]}
        case list() | tuple() | deque():
            return [capture(item, rows) for item in value]
    raise TypeError(f"a {type(value).__name__} cannot be saved, so it cannot be among STATE_FIELDS")


def _capture_key(key: Any) -> Any:
    match key:
        case None | bool() | int() | float() | str():
            return key
        case bytes():
            return {_BYTES: key.hex()}
        case np.generic():
            return _capture_key(key.item())
        case tuple():
            return [_capture_key(part) for part in key]
    raise TypeError(f"a {type(key).__name__} cannot be saved as the key of a dictionary in STATE_FIELDS")


def _restore_key(saved: Any) -> Any:
    match saved:
        case list():
            return tuple(map(_restore_key, saved))
        case dict():
            return bytes.fromhex(saved[_BYTES])
    return saved


def _items(saved: dict[str, Any]) -> list[tuple[Any, Any]]:
    if _ITEMS in saved:
        return [(_restore_key(key), item) for key, item in saved[_ITEMS]]
    return list(saved.items())


def _restore_dictionary(live: dict[Any, Any], saved: dict[str, Any], device: torch.device) -> None:
    """Refill `live` with the saved keys and no others, in their order."""
    fresh = dict(live)
    # Earlier checkpoints hold every key as text.
    own_keys = {} if _ITEMS in saved else {str(key): key for key in fresh}
    make_default = getattr(live, "default_factory", None) or (lambda: None)
    live.clear()
    for saved_key, item in _items(saved):
        key = own_keys.get(saved_key, saved_key)
        live[key] = restore(fresh[key] if key in fresh else make_default(), item, device)


def restore(live: Any, saved: Any, device: torch.device) -> Any:
    """Put captured state into the newly made `live`, and return it. Arrays and parameters stay in place."""
    if has_state(live):
        for name in live.STATE_FIELDS:
            if name.lstrip("_") in saved or name not in getattr(live, "LATER_FIELDS", ()):
                setattr(live, name, restore(getattr(live, name), saved[name.lstrip("_")], device))
        return live
    match live:
        case np.ndarray():
            # A buffer is longer than it was if the run has been extended.
            live[slice(len(saved)) if live.ndim else ()] = saved
        case Tensor() if live.requires_grad and live.is_leaf:
            # An optimiser holds this very tensor, and would go on training it if another took its place.
            if live.shape != saved.shape:
                raise ValueError(f"a trained tensor has shape {list(live.shape)}, not {list(saved.shape)}")
            with torch.no_grad():
                live.copy_(saved)
        case np.random.Generator():
            live.bit_generator.state = saved
        case torch.optim.Optimizer() if live.state:
            # The compiled backend has made its moments, as views of the vectors that its kernels update.
            for number, moments in live.state_dict()["state"].items():
                for name, tensor in saved.get(str(number), {}).items():
                    moments[name].copy_(tensor)
        case torch.optim.Optimizer():
            # Its settings stay, since they follow the run's parameters.
            state = {int(key): _copy_saved(moments, torch.device("cpu")) for key, moments in saved.items()}
            live.load_state_dict(live.state_dict() | {"state": state})
        case dict() if isinstance(saved, dict):
            _restore_dictionary(live, saved, device)
        case deque():
            live.clear()
            live.extend(_copy_saved(saved, device))
        case list() | tuple() if len(live) == len(saved):
            items = [restore(*pair, device) for pair in zip(live, saved, strict=True)]
            return getattr(type(live), "_make", type(live))(items)
        case _:
            return _copy_saved(saved, device)
    return live


def _copy_saved(saved: Any, device: torch.device) -> Any:
    """Copy a saved value that has no live counterpart, since what was read from a file is a view of it."""
    match saved:
        case Tensor():
            return saved.to(device, copy=True)
        case np.ndarray():
            return saved.copy()
        case dict():
            return {key: _copy_saved(item, device) for key, item in _items(saved)}
        case list():
            return [_copy_saved(item, device) for item in saved]
    return saved


def with_own_generators(donor: Any, own: Any) -> Any:
    """A donor's captured state with the copier's random generators in it, or the two would explore alike."""
    if not (isinstance(donor, dict) and isinstance(own, dict)):
        return donor
    if "bit_generator" in donor:
        return own
    return {key: with_own_generators(value, own.get(key)) for key, value in donor.items()}
