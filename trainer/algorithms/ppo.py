"""Proximal policy optimisation with the clipped objective (Schulman et al. 2017)."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from rlboard.spec.params import PpoParams
from rlboard.trainer.algorithms.optimise import adam, descend, scheduled, set_learning_rate
from rlboard.trainer.algorithms.protocol import Task
from rlboard.trainer.buffers.rollout import Rollout, generalised_advantages
from rlboard.trainer.buffers.transitions import Transitions
from rlboard.trainer.envs.normalize import RewardScaler, RunningMoments
from rlboard.trainer.networks.distributions import Categorical, Gaussian
from rlboard.trainer.networks.mlp import Mlp

_UPDATE_METRICS = ("loss", "policy_loss", "value_loss", "entropy", "approx_kl", "clip_fraction")


def clipped_policy_loss(ratio: Tensor, advantage: Tensor, clip_range: float) -> Tensor:
    """The worse of the plain and the clipped objective, so a large step is never rewarded."""
    return -torch.minimum(ratio * advantage, ratio.clamp(1 - clip_range, 1 + clip_range) * advantage).mean()


class Samples(NamedTuple):
    observation: Tensor
    action: Tensor
    log_prob: Tensor
    advantage: Tensor
    value_target: Tensor


class Ppo:
    acting_network = "actor"

    def __init__(self, params: PpoParams, task: Task) -> None:
        self._params, self._task = params, task
        self._random = np.random.default_rng(task.seed)
        coder = task.coder
        self._actor = Mlp(coder.inputs, params.net_arch, coder.outputs, params.activation)
        self._critic = Mlp(coder.inputs, params.net_arch, 1, params.activation)
        # A small last layer starts the policy close to uniform.
        self._actor.initialise_orthogonal(output_gain=0.01)
        self._critic.initialise_orthogonal(output_gain=1.0)
        self._distribution = Categorical() if coder.discrete else Gaussian(coder.outputs, params.log_std_init)
        self.networks: dict[str, nn.Module] = {
            "actor": self._actor,
            "critic": self._critic,
            "distribution": self._distribution,
        }
        self._parameters = list(nn.ModuleDict(self.networks).to(task.device).parameters())
        self._optimizer = adam(self._parameters, params.learning_rate, eps=1e-5)

        n_steps = min(params.n_steps, task.steps)
        self._rollout = Rollout(
            n_steps, params.n_envs, coder.inputs, () if coder.discrete else (coder.outputs,)
        )
        self.observation_moments = RunningMoments((coder.inputs,)) if params.normalize_observations else None
        self._reward_scaler = RewardScaler(params.n_envs, params.gamma) if params.normalize_rewards else None

    def _tensor(self, values: NDArray[Any]) -> Tensor:
        return torch.from_numpy(values).to(self._task.device)

    def act(self, observations: NDArray[np.float32], step: int) -> NDArray[Any]:
        if moments := self.observation_moments:
            moments.update(observations)
            observations = moments.standardise(observations)
        with torch.inference_mode():
            outputs = self._actor(self._tensor(observations))
        return self._distribution.sample(outputs.numpy(force=True), self._random)

    def learn(self, transitions: Transitions, step: int) -> dict[str, float]:
        if moments := self.observation_moments:
            transitions = transitions._replace(
                observation=moments.standardise(transitions.observation),
                next_observation=moments.standardise(transitions.next_observation),
            )
        if self._reward_scaler:
            ended = transitions.terminated | transitions.truncated
            transitions = transitions._replace(reward=self._reward_scaler.scale(transitions.reward, ended))
        self._rollout.add(transitions)
        # The last rollout may be short: a run takes the steps that it was given, and learns from them all.
        if not self._rollout.full and step < self._task.steps:
            return {}
        rollout = self._rollout.drain()
        return self._improve(self._prepare(rollout), progress=(step - rollout.reward.size) / self._task.steps)

    @torch.no_grad()
    def _prepare(self, rollout: Transitions) -> Samples:
        """The networks have not changed since they acted, so one pass gives the old values and chances."""
        observation, action = self._tensor(rollout.observation), self._tensor(rollout.action)
        value = self._critic(observation).squeeze(-1)
        next_value = self._critic(self._tensor(rollout.next_observation)).squeeze(-1)
        advantage = self._tensor(
            generalised_advantages(
                rollout,
                value.numpy(force=True),
                next_value.numpy(force=True),
                self._params.gamma,
                self._params.gae_lambda,
            )
        )
        log_prob, _ = self._distribution.log_prob_and_entropy(self._actor(observation), action)
        columns = (observation, action, log_prob, advantage, advantage + value)
        return Samples._make(column.flatten(0, 1) for column in columns)

    def _improve(self, samples: Samples, progress: float) -> dict[str, float]:
        params, count = self._params, len(samples.action)
        learning_rate = scheduled(params.learning_rate, params.learning_rate_schedule, progress)
        clip_range = scheduled(params.clip_range, params.clip_range_schedule, progress)
        set_learning_rate(self._optimizer, learning_rate)
        updates = [
            self._update(Samples._make(column[indices] for column in samples), clip_range)
            for _ in range(params.n_epochs)
            for indices in torch.split(self._tensor(self._random.permutation(count)), params.batch_size)
        ]
        means = torch.stack(updates).mean(dim=0).tolist()
        return {**dict(zip(_UPDATE_METRICS, means, strict=True)), "learning_rate": learning_rate}

    def _update(self, batch: Samples, clip_range: float) -> Tensor:
        params = self._params
        advantage = batch.advantage
        if params.normalize_advantage and len(advantage) > 1:
            advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
        log_prob, entropy = self._distribution.log_prob_and_entropy(
            self._actor(batch.observation), batch.action
        )
        log_ratio = log_prob - batch.log_prob
        ratio, entropy = log_ratio.exp(), entropy.mean()
        policy_loss = clipped_policy_loss(ratio, advantage, clip_range)
        value_loss = functional.mse_loss(self._critic(batch.observation).squeeze(-1), batch.value_target)
        loss = policy_loss + params.vf_coef * value_loss - params.ent_coef * entropy
        descend(loss, self._optimizer, self._parameters, params.max_grad_norm)
        with torch.no_grad():
            approx_kl = (ratio - 1 - log_ratio).mean()
            clip_fraction = ((ratio - 1).abs() > clip_range).float().mean()
            return torch.stack([loss, policy_loss, value_loss, entropy, approx_kl, clip_fraction])
