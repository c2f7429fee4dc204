"""Taking the state out of live objects as plain data, and putting it back.

A class names the attributes that change in training in `STATE_FIELDS`. The names, less a leading underscore,
are keys in stored files, so they are part of the format. A class whose arrays fill from the front may also
have `rows_in_use()`, which says for each such attribute how much of it is worth saving.
"""

from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor


def has_state(value: object) -> bool:
    return hasattr(value, "STATE_FIELDS")


def capture(value: Any, rows: int | None = None) -> Any:
    """Dictionaries, lists, numbers, text, tensors and arrays. Arrays are views, and not copies."""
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
            return capture(value.state_dict()["state"])
        case Mapping():
            return {str(key): capture(item) for key, item in value.items()}
        case list() | tuple() | deque():
            return [capture(item, rows) for item in value]
    raise TypeError(f"a {type(value).__name__} cannot be saved, so it cannot be among STATE_FIELDS")


def restore(live: Any, saved: Any, device: torch.device) -> Any:
    """Returns `live`, which is newly made, as it was captured. Its arrays are filled where they are."""
    if has_state(live):
        for name in live.STATE_FIELDS:
            setattr(live, name, restore(getattr(live, name), saved[name.lstrip("_")], device))
        return live
    match live:
        case np.ndarray():
            # A buffer is longer than it was if the run has been extended.
            live[slice(len(saved)) if live.ndim else ()] = saved
        case np.random.Generator():
            live.bit_generator.state = saved
        case torch.optim.Optimizer():
            # Its settings stay, since they follow the run's parameters.
            state = {int(key): _adopt(each, torch.device("cpu")) for key, each in saved.items()}
            live.load_state_dict(live.state_dict() | {"state": state})
        case dict():
            for key, each in saved.items():
                known = key in live or hasattr(live, "default_factory")
                live[key] = restore(live[key] if known else None, each, device)
        case deque():
            live.clear()
            live.extend(_adopt(saved, device))
        case list() | tuple() if len(live) == len(saved):
            items = [restore(*pair, device) for pair in zip(live, saved, strict=True)]
            return getattr(type(live), "_make", type(live))(items)
        case _:
            return _adopt(saved, device)
    return live


def _adopt(saved: Any, device: torch.device) -> Any:
    """A copy, since what was read from a file is a view of it."""
    match saved:
        case Tensor():
            return saved.to(device, copy=True)
        case np.ndarray():
            return saved.copy()
        case dict():
            return {key: _adopt(item, device) for key, item in saved.items()}
        case list():
            return [_adopt(item, device) for item in saved]
    return saved
