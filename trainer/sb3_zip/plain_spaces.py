"""A space, from the text that Stable-Baselines3 writes beside its pickle. It serves if that is unreadable."""

from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray


def _numbers(text: Any) -> NDArray[np.float64]:
    """What NumPy printed. It abridges an array of over 1,000 numbers, which raises `ValueError` here."""
    return np.array(str(text).replace("[", " ").replace("]", " ").split(), np.float64)


def plain_space(saved: dict[str, Any]) -> Space[Any] | None:
    """None for a kind whose text does not say enough, such as a `Dict`."""
    match saved[":type:"].removesuffix("'>").rpartition(".")[2]:
        case "Box":
            shape, dtype = saved.get("_shape", saved.get("shape")), np.dtype(saved["dtype"])
            low, high = (_numbers(saved[side]).reshape(shape).astype(dtype) for side in ("low", "high"))
            return spaces.Box(low, high, dtype=dtype.type)
        case "Discrete":
            return spaces.Discrete(int(saved["n"]), start=int(saved.get("start", 0)))
    return None
