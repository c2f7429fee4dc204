"""SAC's and TQC's updates against Stable-Baselines3's, from the same weights, batch and noise."""

from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
import torch
from sb3_contrib import TQC
from stable_baselines3 import SAC
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.type_aliases import ReplayBufferSamples

from rlboard import Task
from rlboard.spec.algorithms import ALGORITHMS
from rlboard.trainer.algorithms.continuous import ReplaySamples
from rlboard.trainer.backends import build_algorithm
from rlboard.trainer.envs.space_encoding import SpaceCoder


def flat(*networks):
    return torch.nn.utils.parameters_to_vector(each for network in networks for each in network.parameters())


def copy_weights(ours, theirs):
    """Give our networks the weights of SB3's, whose actor has its last layer in two parts."""
    actor = theirs.actor
    *hidden, last = ours.actor.linears
    for source, target in [(actor.latent_pi, torch.nn.Sequential(*hidden)), (theirs.critic, ours.critic)]:
        torch.nn.utils.vector_to_parameters(flat(source).detach(), target.parameters())
    ours.critic_target.load_state_dict(ours.critic.state_dict())
    parts = [actor.mu[0]] if actor.use_sde else [actor.mu, actor.log_std]
    last.weight.data = torch.cat([part.weight.data for part in parts])
    last.bias.data = torch.cat([part.bias.data for part in parts])


@pytest.mark.parametrize(
    ("peer", "params", "policy"),
    [
        (TQC, {}, {}),
        (SAC, {}, {"n_critics": 3}),
        (SAC, {"use_sde": True}, {"clip_mean": 0.3}),
        (TQC, {"use_sde": True}, {"use_expln": True, "log_std_init": 0.01}),
    ],
)
@pytest.mark.slow
def test_updates_are_those_of_stable_baselines3(monkeypatch, peer, params, policy):
    env = gymnasium.make("LunarLanderContinuous-v3")
    params = params | {"batch_size": 6, "buffer_size": 6, "learning_rate": 0.01, "tau": 0.3, "gamma": 0.9}
    layers = {"net_arch": {"pi": [9, 7], "qf": [5]}}
    theirs = peer("MlpPolicy", env, seed=0, device="cpu", policy_kwargs=policy | layers, **params)
    theirs.set_logger(Logger(None, []))
    entry, coder = ALGORITHMS[peer.__name__.lower()], SpaceCoder(env.observation_space, env.action_space)
    parsed = entry.params.parse(params | policy | {"net_arch": [9, 7], "critic_net_arch": [5]})
    ours = build_algorithm(entry, parsed, Task(coder, 9, 0, torch.device("cpu")))
    copy_weights(ours, theirs)

    seen, then, action, reward = 3 * torch.randn(6, 8), torch.randn(6, 8), torch.rand(6, 2), torch.randn(6)
    ended = torch.arange(6) % 3 == 0
    batch = ReplayBufferSamples(seen, action, then, ended.float()[:, None], reward[:, None])
    theirs.replay_buffer = SimpleNamespace(sample=lambda size, env: batch)
    draws = []
    monkeypatch.setattr(
        torch.distributions.normal, "_standard_normal", lambda shape, **_: torch.from_numpy(draws.pop(0))
    )
    for _ in range(3):
        metrics = ours.update(ReplaySamples(seen, action, reward, then, ended, torch.zeros_like(ended)))
        # With gSDE, their second draw is for acting.
        draws[:] = map(np.copy, (ours.noise, ours.next_noise))
        theirs.train(gradient_steps=1, batch_size=6)
        logged = theirs.logger.name_to_value
        expected = [logged[f"train/{name}"] for name in ("critic_loss", "actor_loss", "ent_coef")]
        assert [metrics["loss"], metrics["policy_loss"], metrics["ent_coef"]] == pytest.approx(expected, 1e-3)
    if ours.sde:
        assert torch.allclose(ours.sde.log_std, theirs.actor.log_std, atol=1e-4)
    assert flat(ours.critic_target).tolist() == pytest.approx(flat(theirs.critic_target).tolist(), abs=1e-4)
