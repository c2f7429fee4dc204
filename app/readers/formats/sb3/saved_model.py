"""The settings in Stable-Baselines3's saved models and `VecNormalize` files. Nothing is ever unpickled.

A model is a zip whose member `data` holds its attributes as JSON. One that JSON cannot hold is an object with
its pickle under `:serialized:`, and its first level of items beside that.
"""

import base64
import json
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any

from rlboard.app.readers.files import open_regular
from rlboard.app.readers.formats.sb3.pickles import as_function, pickled_setting
from rlboard.app.readers.values import sanitise, to_int
from rlboard.pickle_opcodes import MALFORMED, Call, disassemble
from rlboard.spec.sb3 import (
    NORMALIZE_DEFAULTS,
    SB3_DEFAULTS,
    SB3_SCHEDULES,
    SB3_SETTINGS,
    changed_settings,
    noise_settings,
    normalize_settings,
)
from rlboard.spec.settings import short_digest

MAX_BYTES = 256 << 20
"""A model's `data` holds the last observations and both spaces' bounds, so with images it can be large."""

_PICKLE = ":serialized:"
_POLICY_MODULE = re.compile(r"(?:stable_baselines3|sb3_contrib)\.(\w+)\.policies")
_A2C_OPTIMIZER = {
    "optimizer_class": "RMSprop",
    "optimizer_kwargs": {"alpha": 0.99, "eps": 1e-5, "weight_decay": 0},
}


def _within_limit(data: bytes) -> bytes:
    if len(data) > MAX_BYTES:
        raise ValueError(f"it holds more than {MAX_BYTES >> 20} MB of settings")
    return data


def _attributes(path: Path) -> dict[str, Any]:
    """Return a saved model's attributes, or {} for an intact zip that is not a model."""
    try:
        with open_regular(path) as file, zipfile.ZipFile(file) as archive:
            if "data" not in archive.namelist():
                return {}
            with archive.open("data") as data:
                attributes = json.loads(_within_limit(data.read(MAX_BYTES + 1)))
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ValueError(f"it is damaged, or is still being written ({error})") from error
    return attributes if isinstance(attributes, dict) else {}


def _unwrap_schedule(schedule: Any) -> Any:
    """Return the number or the function that the user gave. Older releases of SB3 wrap it in closures."""
    if isinstance(schedule, Call) and schedule.name == "FloatSchedule":
        return _unwrap_schedule(schedule.state["value_schedule"])
    if isinstance(schedule, Call) and schedule.name == "ConstantSchedule":
        return schedule.state["val"]
    function = as_function(schedule)
    if function and function.name == "get_schedule_fn.<locals>.<lambda>":
        return _unwrap_schedule(function.variables["value_schedule"])
    if function and function.name == "constant_fn.<locals>.func":
        return function.variables["val"]
    return schedule


def _from_pickle(key: str, value: Any) -> Any:
    if key in SB3_SCHEDULES:
        return pickled_setting(_unwrap_schedule(value))
    if key == "train_freq":
        frequency, unit = value.args
        return f"{pickled_setting(frequency)} {pickled_setting(unit.args[0])}"
    if key == "action_noise":
        noise = value.state["_base_noise"] if value.name == "VectorizedActionNoise" else value
        return pickled_setting(noise_settings(noise.name, noise.state or {}))
    return pickled_setting(value)


def _setting(key: str, saved: Any) -> Any:
    if not (isinstance(saved, dict) and _PICKLE in saved):
        return saved
    try:
        return _from_pickle(key, disassemble(base64.b64decode(saved[_PICKLE])))
    except (ValueError, *MALFORMED):
        # The setting cannot be understood, so two of them are equal only if their bytes are.
        items = {name: item for name, item in saved.items() if not name.startswith((":", "__"))}
        return items | {"pickle": f"unreadable #{short_digest(saved[_PICKLE])}"}


def _algorithm(attributes: dict[str, Any]) -> str | None:
    """Name the algorithm by its policy's module, such as sb3_contrib.tqc.policies.

    Algorithms that share a module are told apart by their attributes.
    """
    module = _POLICY_MODULE.search(str(attributes.get("policy_class")))
    if module and module[1] not in ("common", "td3"):
        return module[1]
    if "policy_delay" in attributes and "target_policy_noise" in attributes:
        return "ddpg" if attributes["policy_delay"] == 1 else "td3"
    if "cg_max_steps" in attributes:
        return "trpo"
    if module:
        return "ppo" if "clip_range" in attributes else "a2c"
    return None


def _shape(space: Any) -> list[int] | None:
    shape = space.get("_shape", space.get("shape")) if isinstance(space, dict) else None
    return shape if isinstance(shape, list) and all(type(size) is int for size in shape) else None


def _without_default_optimizer(settings: dict[str, Any]) -> dict[str, Any]:
    """Remove the RMSprop that A2C writes into its `policy_kwargs` unless it is given `use_rms_prop=False`."""
    kwargs = settings.get("policy_kwargs")
    if not isinstance(kwargs, dict):
        return settings
    if "optimizer_class" not in kwargs:
        return settings | {"use_rms_prop": False}
    if all(kwargs.get(key) == value for key, value in _A2C_OPTIMIZER.items()):
        kwargs = {key: value for key, value in kwargs.items() if key not in _A2C_OPTIMIZER}
    return settings | {"policy_kwargs": kwargs}


def saved_settings(path: Path) -> dict[str, Any]:
    """Return a model's `algorithm`, `seed`, `steps` and parameters. Raises `OSError` or `ValueError`."""
    attributes = _attributes(path)
    if not attributes:
        return {}
    algorithm = _algorithm(attributes)
    keys = [key for key in ("seed", *SB3_SETTINGS, *SB3_DEFAULTS) if key in attributes]
    found = {key: _setting(key, attributes[key]) for key in keys}
    shapes = _shape(attributes.get("observation_space")), _shape(attributes.get("action_space"))
    settings = {key: value for key, value in found.items() if key not in SB3_DEFAULTS}
    settings |= changed_settings(found, algorithm, *shapes)
    if algorithm == "a2c":
        settings = _without_default_optimizer(settings)
    # On-policy algorithms keep this only in a VecNormalize. The others always do, so theirs says nothing.
    if "gae_lambda" in attributes and attributes.get("_last_original_obs") is not None:
        settings |= normalize_settings({})
    steps = _setting("steps", attributes.get("_total_timesteps"))
    return dict(sanitise(settings | {"algorithm": algorithm, "steps": steps}))


def num_timesteps(path: Path) -> int | None:
    """Return the steps that the model had taken when it was saved. Raises `OSError` or `ValueError`."""
    return to_int(_setting("num_timesteps", _attributes(path).get("num_timesteps")))


def normalisation_settings(path: Path) -> dict[str, Any]:
    """Return the parameters in a file of `VecNormalize.save`, which override those of its model.

    Returns {} for a pickle of anything else. Raises `OSError` or `ValueError`.
    """
    with open_regular(path) as file:
        size = min(path.stat().st_size, MAX_BYTES)
        saved = disassemble(_within_limit(file.read(size + 1)))
    state = saved.state if isinstance(saved, Call) else None
    if not (isinstance(state, dict) and {"norm_obs", "clip_obs", "ret_rms"} <= state.keys()):
        return {}
    arguments = {key: pickled_setting(state[key]) for key in NORMALIZE_DEFAULTS if key in state}
    return dict(sanitise(normalize_settings(arguments)))
