"""A weights file as ONNX, which is written only once onnxruntime has been seen to act as the policy does."""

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
"""Of a value's size, or of 1 if it is smaller. Rounding in float32 is usually a thousandth of this."""
_STEPS, _ROWS = 32, 3
_AS_GOOD_AS_UNBOUNDED = 1e6


@dataclass(frozen=True)
class OnnxExport:
    path: str
    env: str
    step: int
    inputs: list[str]
    outputs: list[str]
    checked: int
    """The number of observations."""
    largest_error: float
    bytes: int


def _sampleable(space: SpaceDescription) -> SpaceDescription:
    """With infinity for the huge bounds that stand for it, since the range between those overflows."""
    if "parts" in space:
        return space | {"parts": [_sampleable(part) for part in space["parts"]]}
    if space["type"] != "box" or np.dtype(space["dtype"]).kind != "f":
        return space
    bounds = bounds_of(space)
    return space | {"low": [low for low, _ in bounds], "high": [high for _, high in bounds]}


def _observations(space: spaces.Space[Any], moments: RunningMoments | None) -> NDArray[Any]:
    """Flattened, in the shape (steps, rows, size). They need no environment."""
    random = np.random.default_rng(0)
    space.seed(0)
    with np.errstate(over="ignore", invalid="ignore"):
        flat = np.array([spaces.flatten(space, space.sample()) for _ in range(_STEPS * _ROWS)])
    if flat.dtype.kind == "f":
        wild = ~(np.abs(flat) < _AS_GOOD_AS_UNBOUNDED)
        flat[wild] = random.normal(size=wild.sum())
        if moments and isinstance(space, spaces.Box):
            # Half are like those of training, since normalisation may clip all of the others.
            flat[::2] = random.normal(moments.mean, np.sqrt(moments.variance), flat[::2].shape)
    return flat.reshape(_STEPS, _ROWS, -1)


def _error(found: Any, wanted: Any) -> float:
    """Over the largest value of its row, since a sum's rounding goes with the size of its terms."""
    found, wanted = (np.asarray(each, np.float64).reshape(_ROWS, -1) for each in (found, wanted))
    errors = np.abs(found - wanted) / np.maximum(1, np.abs(wanted).max(axis=1, keepdims=True))
    return float(np.nan_to_num(errors, nan=np.inf).max())


def _action_error(space: Any, found: Any, wanted: Any, outputs: NDArray[np.float32]) -> float:
    """Rounding may break a tie between two actions either way."""
    if isinstance(space, spaces.Discrete):
        if not all(map(space.contains, found)):
            return np.inf
        return _error(
            *(outputs[np.arange(_ROWS), np.asarray(each) - space.start] for each in (found, wanted))
        )
    if space.dtype.kind != "f":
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
    """The largest error in actions, states and the network's outputs, which an argmax would hide."""
    import onnx

    from rlboard.trainer.playing.onnx_graph import NETWORK_OUTPUTS, state_size

    onnx.checker.check_model(model, full_check=True)
    opened = onnx.ModelProto()
    opened.CopyFrom(model)
    opened.graph.output.add().name = NETWORK_OUTPUTS
    session, inside, size = _session(model), _session(opened), state_size(policy)
    dtype = onnx.helper.tensor_dtype_to_np_dtype(model.graph.input[0].type.tensor_type.elem_type)
    heard: list[Any] = []
    policy.network.register_forward_hook(
        lambda network, given, result: heard.append(result if isinstance(result, tuple) else (result,))
    )
    policy.reset()
    state, largest = np.zeros((_ROWS, size), np.float32), 0.0
    for step, batch in enumerate(observations):
        heard.clear()
        raw = (spaces.unflatten(policy.observation_space, row) for row in batch)
        actions = [policy.act(observation, player) for player, observation in enumerate(raw)]
        outputs = np.array(
            [each[0].numpy().reshape(-1)[: spaces.flatdim(policy.action_space)] for each in heard]
        )
        given = {"observation": batch.astype(dtype)} | ({"state": state} if size else {})
        action, *after = session.run(None, given)
        errors = {
            "the network's outputs": _error(inside.run([NETWORK_OUTPUTS], given)[0], outputs),
            "the action": _action_error(policy.action_space, action, actions, outputs),
        }
        if size:
            # Each step starts from the policy's state, since a memory may amplify mere rounding.
            state = np.concatenate([each[1].numpy() for each in heard])
            errors["the state"] = _error(after[0], state)
        for what, error in errors.items():
            if error > TOLERANCE:
                raise RlboardError(
                    f"onnxruntime and the policy disagree on {what} at step {step} of the check "
                    f"(by {error:.3g}, and {TOLERANCE:g} is allowed), so nothing was written"
                )
        largest = max(largest, *errors.values())
    return largest


def _metadata(card: Metadata) -> dict[str, str]:
    names = ("env", "env_kwargs", "algorithm", "model", "seed", "step", "observation_space", "action_space")
    values = {name: getattr(card, name) for name in names}
    return {name: value if isinstance(value, str) else json.dumps(value) for name, value in values.items()}


def export_onnx(weights: str | os.PathLike[str], output: str | os.PathLike[str]) -> OnnxExport:
    """Saves one ONNX file that maps a batch of raw, flattened observations to the policy's actions."""
    path, policy = checked_target(output, weights), load_policy(weights)
    try:
        onnx, _ = import_module("onnx"), import_module("onnxruntime")
    except ImportError as error:
        advice = f"run {extra_command('onnx')}"
        raise RlboardError(f"exporting needs {error.name or 'onnx'}; {advice}") from error
    from rlboard.trainer.playing.onnx_graph import build_model

    if not isinstance(policy.action_space, spaces.Discrete | spaces.Box):
        raise InvalidInput(str(weights), f"has actions of {policy.action_space}, which cannot be exported")
    if not all(tensor.isfinite().all() for tensor in policy.network.state_dict().values()):
        raise InvalidInput(str(weights), "has weights that are not finite")
    card, tensors = read_weights(Path(weights))
    moments = read_moments(tensors, spaces.flatdim(policy.observation_space))
    model = build_model(policy, moments, card)
    model.producer_name, model.producer_version = "rlboard", rlboard.__version__
    onnx.helper.set_model_props(model, _metadata(card))
    error_seen = _check(
        model, policy, _observations(build_space(_sampleable(card.observation_space)), moments)
    )
    write_output(path, data := model.SerializeToString())
    inputs, outputs = ([each.name for each in side] for side in (model.graph.input, model.graph.output))
    return OnnxExport(str(path), card.env, card.step, inputs, outputs, _STEPS * _ROWS, error_seen, len(data))
