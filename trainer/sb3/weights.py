"""A policy's weights, with the statistics of the `VecNormalize` without which they play at chance.

The statistics are in the file's metadata, so that its tensors are exactly the policy's `state_dict`.
"""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import stable_baselines3
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import VecNormalize

from rlboard.errors import InvalidInput, NotFound
from rlboard.rundir.logged_weights import NORMALIZE_KEY, SB3_KEY, read_metadata
from rlboard.spec.sb3 import NORMALIZE_DEFAULTS
from rlboard.spec.settings import as_setting


def _running_statistics(normalizer: VecNormalize) -> dict[str, RunningMeanStd]:
    found = {"ret_rms": normalizer.ret_rms}
    if not normalizer.norm_obs:
        return found
    if isinstance(normalizer.obs_rms, dict):
        return found | {f"obs_rms.{key}": each for key, each in normalizer.obs_rms.items()}
    return found | {"obs_rms": normalizer.obs_rms}


def weights_metadata(model: BaseAlgorithm) -> dict[str, str]:
    metadata = {SB3_KEY: stable_baselines3.__version__}
    if normalizer := model.get_vec_normalize_env():
        arguments = {name: as_setting(getattr(normalizer, name)) for name in NORMALIZE_DEFAULTS}
        statistics = {
            name: {"mean": each.mean.tolist(), "var": each.var.tolist(), "count": float(each.count)}
            for name, each in _running_statistics(normalizer).items()
        }
        metadata[NORMALIZE_KEY] = json.dumps({"arguments": arguments, "statistics": statistics})
    return metadata


def _check_normalizer(normalizer: VecNormalize | None, saved: dict[str, Any] | None) -> None:
    """Both must normalise the same observations. Rewards make no difference to what a policy does."""
    shapes = {
        name: np.shape(each["mean"])
        for name, each in (saved["statistics"] if saved else {}).items()
        if name != "ret_rms"
    }
    running = _running_statistics(normalizer) if normalizer else {}
    if shapes == {name: each.mean.shape for name, each in running.items() if name != "ret_rms"}:
        return
    if not (saved and shapes):
        raise InvalidInput(
            "model", "normalises its observations, and these weights were saved with no statistics"
        )
    keys = saved["arguments"]["norm_obs_keys"]
    wrapped = f"VecNormalize(env, norm_obs_keys={keys})" if keys else "VecNormalize(env)"
    raise InvalidInput("model", f"these weights need normalised observations: build the model on {wrapped}")


def _restore_normalizer(normalizer: VecNormalize, saved: dict[str, Any]) -> None:
    for name in ("clip_obs", "clip_reward", "gamma", "epsilon"):
        setattr(normalizer, name, float(saved["arguments"][name]))
    for name, running in _running_statistics(normalizer).items():
        statistics = saved["statistics"][name]
        running.mean, running.var = np.array(statistics["mean"]), np.array(statistics["var"])
        running.count = statistics["count"]


def load_sb3_weights(model: BaseAlgorithm, path: str | os.PathLike[str]) -> None:
    """Puts a file of `Sb3Callback` into the model's policy, and into the model's `VecNormalize`.

    It refuses a model that normalises other observations than the saved one, since that would play badly.
    """
    if not Path(path).is_file():
        raise NotFound(f"{path}: no such file")
    try:
        state = safetensors.torch.load_file(path)
    except safetensors.SafetensorError as error:
        raise InvalidInput(str(path), f"is damaged, or is not a safetensors file ({error})") from error
    with Path(path).open("rb") as file:
        saved = json.loads(read_metadata(file).get(NORMALIZE_KEY, "null"))
    normalizer = model.get_vec_normalize_env()
    _check_normalizer(normalizer, saved)
    try:
        model.policy.load_state_dict(state)
    except RuntimeError as error:
        raise InvalidInput("model", f"is not built as the one that saved {path} was: {error}") from error
    if normalizer and saved:
        _restore_normalizer(normalizer, saved)
