"""Gymnasium spaces as plain JSON, which is how they travel between processes and into weights files."""

import math
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gymnasium import Space

SpaceDescription = dict[str, Any]

ACTION_DISTRIBUTIONS = {
    "discrete": "rlboard.trainer.distributions.categorical:Categorical",
    "box": "rlboard.trainer.distributions.gaussian:DiagGaussian",
    "multi_discrete": "rlboard.trainer.distributions.multi_categorical:MultiCategorical",
    "multi_binary": "rlboard.trainer.distributions.bernoulli:Bernoulli",
}
"""The kinds of action space that can be trained on, each with the distribution that PPO and A2C give it."""


def _describe_bound(bound: Any) -> Any:
    # Strings, since JSON has no infinity; a single one where all agree, as for images.
    values = [str(float(value)) for value in bound.flat]
    return values[:1] if len(set(values)) == 1 else values


def describe_space(space: "Space[Any]") -> SpaceDescription:
    """Turn a Gymnasium space into JSON values. An unsupported space keeps only the name of its type."""
    from gymnasium import spaces

    match space:
        case spaces.Discrete():
            return {"type": "discrete", "n": int(space.n), "start": int(space.start)}
        case spaces.Box():
            bounds = {"low": _describe_bound(space.low), "high": _describe_bound(space.high)}
            return {"type": "box", "shape": list(space.shape), "dtype": str(space.dtype), **bounds}
        case spaces.MultiDiscrete():
            dtype = {} if space.dtype == "int64" else {"dtype": str(space.dtype)}
            return {
                "type": "multi_discrete",
                "nvec": space.nvec.tolist(),
                "start": space.start.tolist(),
                **dtype,
            }
        case spaces.MultiBinary():
            return {"type": "multi_binary", "shape": list(space.shape)}
        case spaces.Tuple():
            return {"type": "tuple", "parts": [describe_space(part) for part in space.spaces]}
        case spaces.Dict():
            parts = [describe_space(part) for part in space.spaces.values()]
            return {"type": "dict", "keys": list(space.spaces), "parts": parts}
    return {"type": type(space).__name__.lower()}


def build_space(description: SpaceDescription) -> "Space[Any]":
    """Rebuild the Gymnasium space that `describe_space` described."""
    import numpy as np
    from gymnasium import spaces

    parts = [build_space(part) for part in description.get("parts", ())]
    match description["type"]:
        case "discrete":
            return spaces.Discrete(description["n"], start=description["start"])
        case "box":
            shape, dtype = tuple(description["shape"]), np.dtype(description["dtype"])
            low, high = (_build_bound(description[side], shape, dtype) for side in ("low", "high"))
            return spaces.Box(low, high, shape, dtype.type)
        case "multi_discrete":
            dtype = np.dtype(description.get("dtype", "int64"))
            return spaces.MultiDiscrete(description["nvec"], dtype.type, start=description["start"])
        case "multi_binary":
            return spaces.MultiBinary(description["shape"])
        case "tuple":
            return spaces.Tuple(parts)
        case "dict":
            return spaces.Dict(list(zip(description["keys"], parts, strict=True)))
    raise ValueError(f"{description['type']} spaces are not supported")


def _build_bound(bound: list[str], shape: tuple[int, ...], dtype: Any) -> Any:
    import numpy as np

    values: list[float] = [float(value) for value in bound]
    if dtype.kind in "iu":
        # The ends of a 64-bit range round outwards as floats.
        limits = np.iinfo(dtype)
        values = [min(max(int(value), limits.min), limits.max) for value in values]
    return np.resize(np.array(values, dtype), shape)


def flat_size(description: SpaceDescription) -> int | None:
    """The length of the space's values as one vector, or None if they have no fixed length."""
    match description["type"]:
        case "discrete":
            return int(description["n"])
        case "box" | "multi_binary":
            return int(math.prod(description["shape"]))
        case "multi_discrete":
            return _total(description["nvec"])
        case "tuple" | "dict":
            sizes = [flat_size(part) for part in description["parts"]]
            return None if None in sizes else sum(size or 0 for size in sizes)
    return None


def _total(nested: Any) -> int:
    return sum(map(_total, nested)) if isinstance(nested, list) else int(nested)
