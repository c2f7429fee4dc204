"""Exporting weights as a model of Stable-Baselines3. It is written only if it acts as the policy does."""

import os
import warnings
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium import Space, spaces
from torch import Tensor

from rlboard.errors import InvalidInput, RlboardError, summarise
from rlboard.installing import extra_command, pip_command
from rlboard.output_files import checked_target, write_output
from rlboard.spec.sb3_models import why_no_sb3_model
from rlboard.trainer.checkpoints.weights import Metadata, read_moments, read_weights
from rlboard.trainer.constants import NORMALIZE_CLIP, NORMALIZE_EPSILON
from rlboard.trainer.playing.policy import Policy, load_policy
from rlboard.trainer.sb3_zip.export_check import CHECKED, largest_error
from rlboard.trainer.sb3_zip.exported_tensors import exported_tensors
from rlboard.trainer.sb3_zip.inputs import has_start, is_image, our_columns, parts_of
from rlboard.trainer.sb3_zip.saved_model import EXPORT_MARK


@dataclass(frozen=True)
class Sb3Export:
    """What `export_sb3` wrote, and how closely it matched the policy."""

    path: str
    env: str
    step: int
    load_with: str
    """The class whose `load` opens it, such as `stable_baselines3.PPO`."""
    checked: int
    """How many observations the export was checked on."""
    largest_error: float
    bytes: int
    notes: list[str]


def _as_sb3_wants(space: Space[Any]) -> Space[Any]:
    """The same space. SB3 needs the size of a flat `MultiBinary` as a number."""
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, _as_sb3_wants(part)) for key, part in space.spaces.items()])
    if isinstance(space, spaces.MultiBinary) and len(space.shape) == 1:
        return spaces.MultiBinary(space.shape[0])
    return space


class _OnlySpaces(gymnasium.Env[Any, Any]):
    """What a model is built on, so that exporting makes no environment and runs none of its code."""

    def __init__(self, policy: Policy) -> None:
        self.observation_space = _as_sb3_wants(policy.observation_space)
        self.action_space = _as_sb3_wants(policy.action_space)


def _why_not(metadata: Metadata, policy: Policy) -> str | None:
    """What Stable-Baselines3 lacks for these weights, if anything."""
    if cause := why_no_sb3_model(metadata.algorithm, metadata.model, metadata.masked):
        return cause
    for key, part in parts_of(policy.observation_space).items():
        if isinstance(part, spaces.Tuple | spaces.Dict):
            return "takes no Tuple and no nested Dict as observations; train with FlattenObservation"
        if isinstance(part, spaces.MultiDiscrete) and len(part.shape) != 1:
            return "takes MultiDiscrete observations only with one axis"
        if not isinstance(key, str | None):
            return "takes only text as the keys of a Dict"
    actions = policy.action_space
    if isinstance(actions, spaces.MultiDiscrete | spaces.MultiBinary) and len(actions.shape) != 1:
        return f"takes {type(actions).__name__} actions only with one axis"
    if isinstance(actions, spaces.Box) and np.dtype(actions.dtype).kind != "f":
        return "does not round a Box of whole actions"
    if isinstance(actions, spaces.Box) and not actions.is_bounded():
        return "needs finite bounds on continuous actions"
    return None


def _class_name(metadata: Metadata) -> tuple[str, str]:
    """The package and the name of SB3's class. Raises if the package is not installed."""
    name = "MaskablePPO" if metadata.masked else metadata.algorithm.upper()
    package = "sb3_contrib" if name in ("MaskablePPO", "TQC") else "stable_baselines3"
    if find_spec(package) is None:
        command = pip_command("sb3-contrib") if package == "sb3_contrib" else extra_command("sb3")
        raise RlboardError(f"exporting for {name}.load needs {package}; run {command}")
    return package, name


def _new_model(
    model_class: Any, metadata: Metadata, policy: Policy, normalizes: bool
) -> tuple[Any, list[str]]:
    """An untrained model of the right shape, and the names of the parameters that it has no place for."""
    from stable_baselines3.common.buffers import DictReplayBuffer, ReplayBuffer

    from rlboard.trainer.sb3_zip import embedded
    from rlboard.trainer.sb3_zip.exported_settings import constructor_arguments

    env = _OnlySpaces(policy)
    arguments, left_out = constructor_arguments(metadata, model_class, env)
    is_dict = isinstance(env.observation_space, spaces.Dict)
    has_images = any(map(is_image, parts_of(env.observation_space).values()))
    kwargs = arguments["policy_kwargs"]
    if has_images:
        kwargs["normalize_images"] = False
    # SB3's own extractor would put a Dict's images through a CNN.
    if normalizes or (is_dict and has_images):
        kwargs["features_extractor_class"] = embedded.StandardizedInputs
    if normalizes:
        kwargs["features_extractor_kwargs"] = {"clip": NORMALIZE_CLIP, "epsilon": NORMALIZE_EPSILON}
    policy_class = base = model_class.policy_aliases["MultiInputPolicy" if is_dict else "MlpPolicy"]
    if has_start(env.observation_space) or has_start(env.action_space):
        policy_class = embedded.policy_with_starts(base)
    if metadata.algorithm == "dqn" and has_start(env.action_space):
        buffer = DictReplayBuffer if is_dict else ReplayBuffer
        arguments["replay_buffer_class"] = embedded.buffer_with_starts(buffer)
    model = model_class(policy_class, env, device="cpu", **arguments)
    setattr(model, EXPORT_MARK, base.__module__)
    return model, left_out


def _load_into(model: Any, metadata: Metadata, tensors: dict[str, Tensor], policy: Policy) -> None:
    columns = our_columns(policy.observation_space, model.observation_space)
    model.policy.load_state_dict(exported_tensors(metadata, tensors, columns, model.policy))
    if "temperature.log_ent_coef" in tensors:
        model.log_ent_coef.data.copy_(tensors["temperature.log_ent_coef"])
    if metadata.algorithm == "dqn":
        model.exploration_rate = model.exploration_final_eps
    model.num_timesteps = metadata.step


def _notes(metadata: Metadata, normalizes: bool, left_out: list[str]) -> list[str]:
    notes = ["The critics are carried. The optimiser's state and any replay buffer are not."]
    if normalizes:
        notes.append(
            "The model normalises observations itself, with statistics that no longer change. Give it raw "
            "observations, and no VecNormalize with norm_obs=True."
        )
    if metadata.params.get("normalize_rewards"):
        notes.append("Its critics learned normalised rewards: train on in VecNormalize(env, norm_obs=False).")
    if metadata.wrappers:
        names = ", ".join(str(wrapper.get("name")) for wrapper in metadata.wrappers)
        notes.append(f"The environment needs the same wrappers as in training: {names}.")
    if left_out:
        notes.append(f"These parameters of training are not carried: {', '.join(left_out)}.")
    return notes


def export_sb3(weights: str | os.PathLike[str], output: str | os.PathLike[str]) -> Sb3Export:
    """Save a weights file as a zip that `PPO.load` and the rest open, with no need of rlboard."""
    path = checked_target(output, weights)
    policy = load_policy(weights)
    metadata, tensors = read_weights(Path(weights))
    if cause := _why_not(metadata, policy):
        raise InvalidInput(str(weights), f"cannot be exported, since Stable-Baselines3 {cause}")
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise InvalidInput(str(weights), "has weights that are not finite")
    package, name = _class_name(metadata)
    model_class = getattr(import_module(package), name)
    from rlboard.trainer.sb3_zip.embedding import saved_bytes

    moments = read_moments(tensors, spaces.flatdim(policy.observation_space))
    # SB3's warnings are about training, and it gives them again when it trains.
    with torch.random.fork_rng(devices=[]), warnings.catch_warnings(action="ignore"):
        try:
            model, left_out = _new_model(model_class, metadata, policy, normalizes=bool(moments))
            _load_into(model, metadata, tensors, policy)
        except (AssertionError, LookupError, MemoryError, RuntimeError, TypeError, ValueError) as error:
            raise InvalidInput(str(weights), f"does not fit {name} ({summarise(error)})") from error
        difference = largest_error(model, policy, moments)
        data = saved_bytes(model)
    write_output(path, data)
    notes = _notes(metadata, bool(moments), left_out)
    return Sb3Export(
        str(path), policy.env, policy.step, f"{package}.{name}", CHECKED, difference, len(data), notes
    )
