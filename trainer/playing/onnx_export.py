"""Exporting weights to ONNX. The file is written only if onnxruntime acts as the policy does."""

import json
import os
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

import rlboard
from rlboard.env_factory.masks import MASK_KEY, MaskLayout
from rlboard.errors import InvalidInput, RlboardError
from rlboard.installing import extra_command
from rlboard.output_files import checked_target, write_output
from rlboard.spec.action_bounds import bounds_of
from rlboard.spec.spaces import SpaceDescription, build_space
from rlboard.trainer.checkpoints.weights import Metadata, read_moments, read_weights
from rlboard.trainer.envs.normalize import RunningMoments
from rlboard.trainer.playing.policy import Policy, load_policy

if TYPE_CHECKING:
    from onnx import ModelProto

TOLERANCE = 1e-3
"""The error allowed, relative to values above 1. Rounding in float32 is usually a thousandth of this."""
_STEPS, _ROWS = 32, 3
_LARGEST_SAMPLE = 1e6


@dataclass(frozen=True)
class OnnxExport:
    """What `export_onnx` wrote, and how closely it matched the policy."""

    path: str
    env: str
    step: int
    inputs: list[str]
    outputs: list[str]
    checked: int
    """How many observations the export was checked on."""
    largest_error: float
    bytes: int


def sampleable(space: SpaceDescription) -> SpaceDescription:
    """The space with its huge bounds made infinite, since sampling between huge bounds overflows."""
    if "parts" in space:
        return space | {"parts": [sampleable(part) for part in space["parts"]]}
    if space["type"] != "box" or np.dtype(space["dtype"]).kind != "f":
        return space
    bounds = bounds_of(space)
    return space | {"low": [low for low, _ in bounds], "high": [high for _, high in bounds]}


def _observations(space: spaces.Space[Any], moments: RunningMoments | None) -> NDArray[Any]:
    """Random flattened observations, of shape (steps, rows, size). No environment is needed."""
    random = np.random.default_rng(0)
    space.seed(0)
    with np.errstate(over="ignore", invalid="ignore"):
        flat = np.array([spaces.flatten(space, space.sample()) for _ in range(_STEPS * _ROWS)])
    if flat.dtype.kind == "f":
        too_large = ~(np.abs(flat) < _LARGEST_SAMPLE)
        flat[too_large] = random.normal(size=too_large.sum())
        if moments and isinstance(space, spaces.Box):
            # Half are like those of training, since normalisation may clip all of the others.
            flat[::2] = random.normal(moments.mean, np.sqrt(moments.variance), flat[::2].shape)
    return flat.reshape(_STEPS, _ROWS, -1)


def _error(found: Any, wanted: Any) -> float:
    """The largest difference, relative to the largest value in its row, as a sum's rounding error is."""
    found, wanted = (np.asarray(side, np.float64).reshape(_ROWS, -1) for side in (found, wanted))
    errors = np.abs(found - wanted) / np.maximum(1, np.abs(wanted).max(axis=1, keepdims=True))
    return float(np.nan_to_num(errors, nan=np.inf).max())


def _random_masks(space: Any, random: np.random.Generator) -> NDArray[np.bool_]:
    """A mask for each row, which forbids about half of the choices and leaves each part at least one."""
    layout = MaskLayout(space)
    masks = random.random((_ROWS, layout.size)) < 0.5
    kept = random.integers(layout.starts, [*layout.starts[1:], layout.size], (_ROWS, len(layout.starts)))
    np.put_along_axis(masks, kept, True, axis=1)
    return masks


def _choice_error(space: Any, found: Any, wanted: Any, outputs: NDArray[np.float32], masks: Any) -> float:
    """How far the logits of two batches of choices differ, since ties may flip. A forbidden one is wrong."""
    if not all(map(space.contains, found)):
        return np.inf
    if isinstance(space, spaces.MultiBinary):
        outputs = np.stack([np.zeros_like(outputs), outputs], axis=-1).reshape(_ROWS, -1)
    starts, first = MaskLayout(space).starts, getattr(space, "start", 0)
    places = [
        starts + (np.asarray(side) - first).reshape(_ROWS, -1).astype(np.int64) for side in (found, wanted)
    ]
    if masks is not None and not np.take_along_axis(masks, places[0], axis=1).all():
        return np.inf
    return _error(*(np.take_along_axis(outputs, side, axis=1) for side in places))


def _action_error(space: Any, found: Any, wanted: Any, outputs: NDArray[np.float32], masks: Any) -> float:
    """How far two batches of actions differ."""
    if not isinstance(space, spaces.Box):
        return _choice_error(space, found, wanted, outputs, masks)
    if np.dtype(space.dtype).kind != "f":
        # A wrong rule would miss in far more than one of an action's numbers.
        misses = np.abs(found.astype(np.float64) - np.asarray(wanted, np.float64))
        return 0.0 if misses.sum() <= 1 and not misses.all() else np.inf
    return _error(found, wanted)


def _session(model: "ModelProto") -> Any:
    onnxruntime = import_module("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def _check(model: "ModelProto", policy: Policy, observations: NDArray[Any]) -> float:
    """Compare onnxruntime with the policy, and return the largest error. Raises if it is too large.

    It compares actions, states, and the network's outputs, whose errors an argmax would hide.
    """
    import onnx

    from rlboard.trainer.playing.onnx_graph import NETWORK_OUTPUTS, state_size

    onnx.checker.check_model(model, full_check=True)
    probe = onnx.ModelProto()
    probe.CopyFrom(model)
    probe.graph.output.add().name = NETWORK_OUTPUTS
    session, probe_session = _session(model), _session(probe)
    size, n_outputs = state_size(policy), spaces.flatdim(policy.action_space)
    dtype = onnx.helper.tensor_dtype_to_np_dtype(model.graph.input[0].type.tensor_type.elem_type)
    calls: list[Any] = []
    policy.network.register_forward_hook(
        lambda network, given, result: calls.append(result if isinstance(result, tuple) else (result,))
    )
    policy.reset()
    state, largest = np.zeros((_ROWS, size), np.float32), 0.0
    random = np.random.default_rng(0)
    for step, batch in enumerate(observations):
        calls.clear()
        raw = (spaces.unflatten(policy.observation_space, row) for row in batch)
        masks = _random_masks(policy.action_space, random) if policy.masked else None
        actions = [
            policy.act(observation, row, mask=None if masks is None else masks[row])
            for row, observation in enumerate(raw)
        ]
        outputs = np.array([result[0].numpy().reshape(-1)[:n_outputs] for result in calls])
        given = {"observation": batch.astype(dtype)} | ({"state": state} if size else {})
        given |= {} if masks is None else {MASK_KEY: masks}
        action, *after = session.run(None, given)
        errors = {
            "the network's outputs": _error(probe_session.run([NETWORK_OUTPUTS], given)[0], outputs),
            "the action": _action_error(policy.action_space, action, actions, outputs, masks),
        }
        if size:
            # Each step starts from the policy's state, since a memory may amplify mere rounding.
            state = np.concatenate([result[1].numpy() for result in calls])
            errors["the state"] = _error(after[0], state)
        for what, error in errors.items():
            if error > TOLERANCE:
                raise RlboardError(
                    f"onnxruntime and the policy disagree on {what} at step {step} of the check "
                    f"(by {error:.3g}, and {TOLERANCE:g} is allowed), so nothing was written"
                )
        largest = max(largest, *errors.values())
    return largest


def _model_properties(metadata: Metadata) -> dict[str, str]:
    names = (
        "env",
        "env_kwargs",
        "wrappers",
        "algorithm",
        "model",
        "seed",
        "step",
        "observation_space",
        "action_space",
    )
    values = {name: getattr(metadata, name) for name in names}
    return {name: value if isinstance(value, str) else json.dumps(value) for name, value in values.items()}


def export_onnx(weights: str | os.PathLike[str], output: str | os.PathLike[str]) -> OnnxExport:
    """Save one ONNX file that maps a batch of raw, flattened observations to the policy's actions."""
    path, policy = checked_target(output, weights), load_policy(weights)
    try:
        onnx, _ = import_module("onnx"), import_module("onnxruntime")
    except ImportError as error:
        advice = f"run {extra_command('onnx')}"
        raise RlboardError(f"exporting needs {error.name or 'onnx'}; {advice}") from error
    from rlboard.trainer.playing.onnx_graph import build_model

    if not isinstance(
        policy.action_space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary | spaces.Box
    ):
        raise InvalidInput(str(weights), f"has actions of {policy.action_space}, which cannot be exported")
    if not all(tensor.isfinite().all() for tensor in policy.network.state_dict().values()):
        raise InvalidInput(str(weights), "has weights that are not finite")
    metadata, tensors = read_weights(Path(weights))
    moments = read_moments(tensors, spaces.flatdim(policy.observation_space))
    model = build_model(policy, moments, metadata)
    model.producer_name, model.producer_version = "rlboard", rlboard.__version__
    onnx.helper.set_model_props(model, _model_properties(metadata))
    observations = _observations(build_space(sampleable(metadata.observation_space)), moments)
    largest_error = _check(model, policy, observations)
    data = model.SerializeToString()
    write_output(path, data)
    inputs, outputs = ([value.name for value in side] for side in (model.graph.input, model.graph.output))
    checked = _STEPS * _ROWS
    return OnnxExport(str(path), policy.env, policy.step, inputs, outputs, checked, largest_error, len(data))
