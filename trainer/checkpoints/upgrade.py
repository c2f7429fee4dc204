"""Converting the algorithm's state in a full checkpoint of format 1 to the present format.

In format 1 the `numba` backend kept buffers and optimisers of its own: each transition was one row of
floats, and each optimiser's moments were flat vectors. Both backends now store torch's layout.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rlboard.spec.spaces import flat_size
from rlboard.trainer.checkpoints.weights import Metadata

State = dict[str, Any]

# A row began with these, and went on with the observation, the action and the next observation.
_REWARD, _TERMINATED, _TRUNCATED, _PRESENT, _OBSERVATION = range(5)
_ALIGNMENT = 16


def upgrade_agent(agent: State, metadata: Metadata, tensors: Mapping[str, Tensor]) -> State:
    """A plug-in's state is its own, and stays as it is."""
    state = agent["algorithm"]
    if agent["backend"] == "numba":
        state = _from_numba(state, metadata, tensors)
    if metadata.algorithm in ("ppo", "a2c"):
        if "stepper" in state and state["stepper"]["state"] is None:
            # These were saved even for a network with no memory.
            del state["stepper"], state["cutter"]
        # A rollout of images had no `present` beside it.
        rows = state["rollout"]["stored"][0].shape[1]
        state = {"actor_critic": {"present": np.ones(rows, np.bool_)} | state}
    elif metadata.algorithm in ("ddpg", "td3"):
        state["ou_noise"] = state.pop("drift")
    return {"algorithm": state}


def _from_numba(old: State, metadata: Metadata, tensors: Mapping[str, Tensor]) -> State:
    if metadata.algorithm in ("ppo", "a2c"):
        return _on_policy_from_numba(old, metadata, tensors)
    ring = old.pop("ring")
    old["replay"] = {"stored": _columns(ring["rows"], metadata), "added": ring["added"]}
    if metadata.algorithm == "dqn":
        flat = old.pop("optimiser")
        learner = {"optimizer": _optimizer(flat, tensors, ["q"]), "updates": flat["steps"]}
        return old | {"learner": learner, "stepper": {"state": None}}
    networks = {"actor": ["actor"], "critic": ["critic.q.0", "critic.q.1"], "temperature": ["temperature"]}
    flats = old.pop("optimisers")
    optimizers = [_optimizer(flats[name], tensors, networks[name]) for name in networks if name in flats]
    return old | {"optimizers": optimizers}


def _on_policy_from_numba(old: State, metadata: Metadata, tensors: Mapping[str, Tensor]) -> State:
    last_step = old["step"]["rows"]
    rollout = old["rows"].reshape(-1, *last_step.shape)
    stored = [*_columns(rollout, metadata), rollout[..., _PRESENT].astype(np.bool_)]
    moments = dict(zip(("mean", "variance", "count"), old["spread"].tolist(), strict=True))
    scaler = {"returns": old["returns"], "moments": moments}
    is_adam = not metadata.params.get("use_rms_prop")
    return {
        "random": old["random"],
        "optimizer": _optimizer(old["optimiser"], tensors, ["actor", "critic", "distribution"], is_adam),
        "rollout": {"stored": stored, "steps": len(rollout)},
        "present": last_step[:, _PRESENT].astype(np.bool_),
        "reward_scaler": scaler if metadata.params["normalize_rewards"] else None,
    }


def _columns(rows: NDArray[np.float32], metadata: Metadata) -> list[NDArray[Any]]:
    """The fields of `Transitions`."""
    inputs = flat_size(metadata.observation_space) or 0
    observation, action, next_observation = np.split(rows[..., _OBSERVATION:], [inputs, -inputs], axis=-1)
    if metadata.action_space["type"] == "discrete":
        action = action[..., 0].astype(np.int64)
    terminated, truncated = rows[..., _TERMINATED].astype(np.bool_), rows[..., _TRUNCATED].astype(np.bool_)
    return [observation, action, rows[..., _REWARD], next_observation, terminated, truncated]


def _optimizer(
    flat: State, tensors: Mapping[str, Tensor], networks: list[str], is_adam: bool = True
) -> State:
    """Cuts flat moments up by parameter. Each network began on a multiple of 16, with transposed matrices."""
    moments = {"exp_avg": "mean", "exp_avg_sq": "square"} if is_adam else {"square_avg": "square"}
    state: State = {}
    start = 0
    for network in networks:
        names = [name for name in tensors if name.startswith(f"{network}.")]
        for name in sorted(names, key=_layer_then_weight_first):
            end, shape = start + tensors[name].numel(), tensors[name].shape
            entry = state[str(len(state))] = {"step": torch.tensor(float(flat["steps"]))}
            for new_name, old_name in moments.items():
                entry[new_name] = torch.tensor(flat[old_name][start:end]).view(shape[::-1]).t().contiguous()
            start = end
        start += -start % _ALIGNMENT
    return state


def _layer_then_weight_first(name: str) -> tuple[str, bool]:
    layer, _, kind = name.rpartition(".")
    return layer, kind == "bias"
