"""Checking that an exported model acts as the policy does, before its zip is written."""

from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rlboard.env_factory.masks import MaskLayout
from rlboard.errors import RlboardError
from rlboard.spec.spaces import build_space, describe_space
from rlboard.trainer.envs.normalize import RunningMoments
from rlboard.trainer.playing.onnx_export import TOLERANCE, sampleable
from rlboard.trainer.playing.policy import Policy

CHECKED = 96
_TIES_ALLOWED = 1
"""Rounding may turn a tie between two choices either way."""


def _observations(space: Space[Any], moments: RunningMoments | None) -> list[Any]:
    space = build_space(sampleable(describe_space(space)))
    space.seed(0)
    observations = [space.sample() for _ in range(CHECKED)]
    if moments and isinstance(space, spaces.Box) and np.dtype(space.dtype).kind == "f":
        # Half are like those of training, since normalisation may clip all of the others.
        spread = np.sqrt(moments.variance.clip(min=0))
        usual = np.random.default_rng(0).normal(moments.mean, spread, (CHECKED // 2, len(spread)))
        observations[::2] = usual.reshape(-1, *space.shape).astype(space.dtype)
    return observations


def largest_error(model: Any, policy: Policy, moments: RunningMoments | None) -> float:
    """The largest difference in an action, relative for values above 1. Raises if it is too large."""
    mask = np.ones(MaskLayout(policy.action_space).size, np.bool_) if policy.masked else None
    observations = _observations(policy.observation_space, moments)
    ours = np.array([policy.act(observation, mask=mask) for observation in observations], np.float64)
    theirs = np.array([model.predict(observation, deterministic=True)[0] for observation in observations])
    ours, theirs = ours.reshape(CHECKED, -1), theirs.reshape(CHECKED, -1)
    errors = np.sort((np.abs(ours - theirs) / np.maximum(1, np.abs(ours))).max(axis=1))
    error = float(errors[-1] if isinstance(policy.action_space, spaces.Box) else errors[-1 - _TIES_ALLOWED])
    if not error <= TOLERANCE:
        raise RlboardError(f"the exported model's actions differ from the policy's by {error:.3g}")
    return error
