"""The policy that scores a run on the numba backend acts as the one that users load."""

import numpy as np
import pytest
import torch

from harness import train_here
from rlboard import InvalidInput, load_policy
from rlboard.trainer.compiled.policy import CompiledPolicy, compiled_policy

NO_EVALUATION = {"every": 0, "validation_episodes": 1, "test_episodes": 0}


def new_policy(tmp_path, env, algorithm, **params):
    spec = {"env": env, "algorithm": algorithm, "steps": 8, "params": params, "evaluation": NO_EVALUATION}
    folder = train_here(tmp_path, spec | {"backend": "torch"})
    return load_policy(folder / "checkpoints" / "latest.safetensors")


@pytest.mark.parametrize(
    ("env", "algorithm", "params"),
    [
        ("Acrobot-v1", "ppo", {"normalize_observations": True}),
        ("FrozenLake-v1", "dqn", {"net_arch": [5]}),
    ],
)
def test_it_takes_the_policys_actions(tmp_path, env, algorithm, params):
    policy = new_policy(tmp_path, env, algorithm, **params)
    torch.manual_seed(0)
    for weight in policy.network.parameters():
        weight.normal_(std=0.3)
    compiled = compiled_policy(policy, exact=True)
    assert isinstance(compiled, CompiledPolicy)
    policy.observation_space.seed(0)
    for _ in range(50):
        observation = policy.observation_space.sample()
        action, wanted = compiled.act(observation), policy.act(observation)
        assert type(action) is type(wanted)
        assert action == wanted
    with pytest.raises((InvalidInput, ValueError)):
        compiled.act(np.zeros(99))


def test_masks_hold_and_the_policy_itself_decides_near_ties(tmp_path):
    policy = new_policy(tmp_path, "Acrobot-v1", "ppo")
    last = policy.network.linears[-1]
    last.weight.zero_()
    last.bias.copy_(torch.tensor([0.5, 1.0, 1.000001]))
    compiled, observation = compiled_policy(policy, exact=True), np.zeros(6, np.float32)
    assert compiled.act(observation, mask=[1, 1, 0]) == 1
    assert compiled._choose() == 1
    assert compiled.act(observation) == 2
    assert compiled._choose() == -1
