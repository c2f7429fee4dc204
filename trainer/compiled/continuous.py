"""The arithmetic of DDPG, TD3 and SAC on kernels.

A critic reads `pairs`: rows of an observation followed by an action. The methods that take a batch are
always given the one that `sample_batch` has filled, to whose arrays the kernels are bound.
"""

import math
from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray

from rlboard.spec.params import Td3Params
from rlboard.trainer.algorithms import ddpg, sac
from rlboard.trainer.algorithms.continuous import ContinuousOffPolicy, P, ReplaySamples
from rlboard.trainer.algorithms.protocol import Metrics, Task
from rlboard.trainer.algorithms.td3 import Td3
from rlboard.trainer.buffers.transitions import Outcome, allocate_outcome
from rlboard.trainer.compiled.buffers import ReplaySampler, ReplayWriter
from rlboard.trainer.compiled.draws import draw_normal, draw_uniform
from rlboard.trainer.compiled.native import Call, float_cell, int_cell
from rlboard.trainer.compiled.networks import FlatWeights, LatentPass, MlpPass, zeros
from rlboard.trainer.compiled.optimizer import FlatOptimizer
from rlboard.trainer.compiled.replay_collector import ReplayCollector
from rlboard.trainer.compiled.squashed_sde import SdeActions
from rlboard.trainer.compiled.twin_steps import TwinSteps, can_fuse
from rlboard.trainer.distributions.squashed_sde import SquashedSde
from rlboard.trainer.envs.batch import EnvBatch
from rlboard.trainer.kernels import exploring, optimizers, squashing, values
from rlboard.trainer.kernels.compiling import Matrix, bind
from rlboard.trainer.networks.critics import Critics


class CompiledContinuous(ContinuousOffPolicy[P]):
    """What they share: storing, sampling, the critics' step, and the targets."""

    def __init__(self, params: P, task: Task) -> None:
        super().__init__(params, task)
        self._mlps = {
            name: list(network.q) if isinstance(network, Critics) else [network]
            for name, network in self.networks.items()
        }
        self.weights = {name: FlatWeights(*mlps) for name, mlps in self._mlps.items()}
        if "distribution" in self.networks:
            # The actor's optimiser trains it too, so the two share a vector.
            together = FlatWeights(self.networks["actor"], self.networks["distribution"])
            self.weights |= {"actor": together, "distribution": together}
        self._actor_optimizer = self._flatten(self.actor_optimizer, "actor")
        self._critic_optimizer = self._flatten(self.critic_optimizer, "critic")

        inputs, action_dim, batch_size = task.coder.inputs, task.coder.outputs, params.batch_size
        self.outcome = allocate_outcome((task.rows,), inputs, (action_dim,))._replace(action=self.actions)
        self._writer = ReplayWriter(self.replay, self.outcome)
        self._acting_input = (
            zeros(task.rows, inputs) if self.observation_moments else self.outcome.observation
        )
        [self._acting] = self._passes("actor", self._acting_input)
        self._acting_noise = zeros(*self.actions.shape)

        self._sampler = ReplaySampler(self.replay, batch_size, task.seed + 1)
        batch = self._sampler.batch
        self._batch = ReplaySamples._make(map(torch.from_numpy, batch))
        self._pairs = zeros(batch_size, inputs + action_dim)
        self._next_pairs = zeros(batch_size, inputs + action_dim)
        self._next_value = zeros(batch_size, 1)
        [self._actor] = self._passes("actor", batch.observation)
        self._critics = self._passes("critic", self._pairs)
        self._critic_targets = self._passes("critic_target", self._next_pairs)
        bootstrap = (self._next_value, self.discount)
        self._critic_losses = [
            bind(values.critic_loss, batch.reward, batch.terminated, q.outputs, q.d_outputs, *bootstrap)
            for q in self._critics
        ]

    def _flatten(self, optimizer: torch.optim.Optimizer, name: str) -> FlatOptimizer:
        return FlatOptimizer(optimizer, self.weights[name], self.params.max_grad_norm)

    def _passes(self, name: str, inputs: Matrix) -> list[MlpPass]:
        kind = LatentPass if name == "actor" and "distribution" in self.networks else MlpPass
        return [kind(mlp, self.weights[name], inputs) for mlp in self._mlps[name]]

    def act(self, observations: NDArray[np.float32], step: int) -> NDArray[Any]:
        self.outcome.observation[:] = observations
        return super().act(observations, step)

    def network_input(self, observations: NDArray[np.float32]) -> NDArray[np.float32]:
        if self.observation_moments:
            self._acting_input[:] = self.observation_moments.standardise(observations)
        return self._acting_input

    def store(self, outcome: Outcome) -> None:
        assert outcome is self.outcome
        self._writer.add_step()

    @abstractmethod
    def exploring_calls(self, collector: ReplayCollector) -> list[Call]:
        """`explore`, for a fused loop."""

    def storing_calls(self, steps: TwinSteps) -> list[Call]:
        return [self._writer.native_add_step(steps.mirror(self.replay, "added", int_cell()))]

    def collector(self, envs: EnvBatch) -> ReplayCollector | None:
        """`act` and `store`, for the steps of a twin between two updates."""
        if not can_fuse(envs) or self.watches_steps:
            return None
        steps, draws = TwinSteps(envs, self.outcome), np.zeros(self.actions.size)
        collector, learning_starts = ReplayCollector(self, steps), self.params.learning_starts
        choose = Call(bind(exploring.random_actions, draws, self.actions.reshape(-1)))
        stretched, coder = np.zeros_like(self.actions), self.task.coder
        acting = [
            *collector.when(lambda step: step < learning_starts, [draw_uniform(self.random, draws), choose]),
            *collector.when(lambda step: step >= learning_starts, self.exploring_calls(collector)),
            Call(bind(exploring.stretch, self.actions, *coder.low_and_radius, stretched)),
        ]
        steps.assemble(acting, stretched, self.storing_calls(steps))
        return collector

    def sample_batch(self) -> ReplaySamples:
        if self.sampler:
            self.sampler.sample_into(self._sampler.batch)
        else:
            self._sampler.sample(self.updates)
        batch, inputs = self._sampler.batch, self.task.coder.inputs
        self._pairs[:, :inputs] = batch.observation
        self._pairs[:, inputs:] = batch.action
        self._next_pairs[:, :inputs] = batch.next_observation
        return self._batch

    def _value_next_pairs(self) -> None:
        """Fills `_next_value` with the lowest of the target critics' values."""
        lowest = self._critic_targets[0].outputs
        for target in self._critic_targets:
            target.forward(self.params.batch_size)
            lowest = np.minimum(lowest, target.outputs, out=self._next_value)

    def _fit_critics(self, scale: float) -> Metrics:
        return self._step_critics(self._critic_losses, scale)

    def _step_critics(self, losses: list[Callable[..., tuple[float, float]]], *arguments: float) -> Metrics:
        """One gradient step on the sum of each critic's loss, which also returns the critic's mean value."""
        batch_size, loss, mean_q = self.params.batch_size, 0.0, 0.0
        for critic, critic_loss in zip(self._critics, losses, strict=True):
            critic.forward(batch_size)
            error, value = critic_loss(*arguments)
            critic.backward(batch_size)
            loss += error
            mean_q += value / len(self._critics)
        self._critic_optimizer.step(loss)
        return {"loss": loss, "mean_q": mean_q}

    def update_target(self, name: str) -> None:
        source, target = self.weights[name], self.weights[f"{name}_target"]
        optimizers.polyak_update(source.values, target.values, self.params.tau)


class CompiledDdpg(CompiledContinuous[ddpg.P], ddpg.Ddpg[ddpg.P]):
    """`Ddpg` on kernels."""

    def __init__(self, params: ddpg.P, task: Task) -> None:
        super().__init__(params, task)
        [self._actor_target] = self._passes("actor_target", self._sampler.batch.next_observation)
        actor, squash = self._actor, squashing.squash
        no_noise = zeros(*actor.outputs.shape)
        self._explore = bind(squash, self._acting.outputs, self._acting_noise, self.actions, 1.0, math.inf)
        self._squash_target = bind(squash, self._actor_target.outputs, no_noise, self._next_pairs, 0.0, 0.0)
        self._squash = bind(squash, actor.outputs, no_noise, self._pairs, 0.0, 0.0)
        self._squash_backward = bind(
            squashing.squash_backward, self._pairs, self._critics[0].d_inputs, actor.d_outputs
        )

    def explore(self, observations: NDArray[np.float32], step: int) -> None:
        self._acting.forward(len(observations))
        self._acting_noise[:] = self.action_noise(step)
        self._explore()

    def exploring_calls(self, collector: ReplayCollector) -> list[Call]:
        draws, std = np.zeros(self.actions.size), float_cell()
        noise = bind(exploring.action_noise, draws, self.ou_noise.reshape(-1), self._acting_noise.reshape(-1))
        return [
            Call(self._acting.forward, self.task.rows),
            draw_normal(self.random, draws),
            collector.follow(self.noise_std, std),
            Call(noise, self.params.noise_type == "normal", ddpg.OU_THETA, ddpg.OU_DT, std),
            Call(self._explore),
        ]

    def storing_calls(self, steps: TwinSteps) -> list[Call]:
        storing, outcome = super().storing_calls(steps), self.outcome
        if self.params.noise_type != "normal":
            flags = (outcome.terminated, outcome.truncated)
            storing.append(Call(bind(exploring.reset_noise, self.ou_noise.reshape(-1), *flags)))
        return storing

    def update_critics(self, batch: ReplaySamples) -> Metrics:
        self._actor_target.forward(self.params.batch_size)
        self._squash_target()
        self._value_next_pairs()
        return self._fit_critics(scale=1.0)

    def update_actor(self, batch: ReplaySamples) -> float:
        batch_size, critic = self.params.batch_size, self._critics[0]
        self._actor.forward(batch_size)
        self._squash()
        critic.forward(batch_size)
        loss = -float(critic.outputs.sum()) / batch_size
        critic.d_outputs.fill(-1 / batch_size)
        critic.backward_to_inputs(batch_size)
        self._squash_backward()
        self._actor.backward(batch_size)
        self._actor_optimizer.step(loss)
        return loss


class CompiledTd3(CompiledDdpg[Td3Params], Td3):
    """`Td3` on kernels: DDPG's, with noise on the target action."""

    def __init__(self, params: Td3Params, task: Task) -> None:
        super().__init__(params, task)
        self._squash_target = bind(
            squashing.squash,
            *(self._actor_target.outputs, self.target_noise, self._next_pairs),
            *(params.target_policy_noise, params.target_noise_clip),
        )


def _min_q_loss(critics: list[MlpPass]) -> float:
    """`values.min_q_loss`, for any number of critics."""
    q_values = np.stack([critic.outputs for critic in critics])
    lowest = q_values.min(axis=0)
    is_lowest = q_values == lowest
    shares = is_lowest / np.maximum(is_lowest.sum(axis=0), 1)
    for critic, share in zip(critics, shares, strict=True):
        critic.d_outputs[:] = -share / len(lowest)
    return -float(lowest.mean())


class CompiledSac(CompiledContinuous[sac.P], sac.Sac[sac.P]):
    """`Sac` on kernels."""

    def __init__(self, params: sac.P, task: Task) -> None:
        super().__init__(params, task)
        if params.ent_coef == "auto":
            self._temperature_optimizer = self._flatten(self.temperature_optimizer, "temperature")
        [self._next_actor] = self._passes("actor", self._sampler.batch.next_observation)
        self._log_prob, self._d_pairs = zeros(params.batch_size, 1), zeros(*self._pairs.shape)
        if self.sde:
            self._bind_sde(self.sde)
        else:
            self._bind_gaussian()

        first, second = self._critics[0], self._critics[-1]
        self._min_q_loss = bind(
            values.min_q_loss, first.outputs, second.outputs, first.d_outputs, second.d_outputs
        )
        self._add_input_gradients = [q.bind_add_input_gradient(self._d_pairs) for q in self._critics]

    def _bind_gaussian(self) -> None:
        actor, sample = self._actor, squashing.sample_squashed
        unused_log_prob = zeros(self.task.rows, 1)
        self._explore = bind(sample, self._acting.outputs, self._acting_noise, self.actions, unused_log_prob)
        self._sample = bind(sample, actor.outputs, self.noise, self._pairs, self._log_prob)
        self._sample_next = bind(
            sample, self._next_actor.outputs, self.next_noise, self._next_pairs, self._log_prob
        )
        self._sample_backward = bind(
            squashing.sample_squashed_backward,
            *(actor.outputs, self.noise, self._pairs, self._d_pairs, actor.d_outputs),
        )

    def _bind_sde(self, sde: SquashedSde) -> None:
        now, then = (
            SdeActions(sde, self.weights["actor"], cast(LatentPass, actor), self.noise, pairs, self._log_prob)
            for actor, pairs in ((self._actor, self._pairs), (self._next_actor, self._next_pairs))
        )
        self._sample, self._sample_next = now.sample, then.sample
        self._sample_backward = partial(now.backward, self._d_pairs)

    def explore(self, observations: NDArray[np.float32], step: int) -> None:
        self._acting.forward(len(observations))
        if self.sde:
            self.explore_with_sde(self._acting.outputs, cast(LatentPass, self._acting).latent)
            return
        self.random.standard_normal(dtype=np.float32, out=self._acting_noise)
        self._explore()

    def collector(self, envs: EnvBatch) -> ReplayCollector | None:
        """gSDE has no fused loop. Its steps cost little beside its updates."""
        return None if self.sde else super().collector(envs)

    def exploring_calls(self, collector: ReplayCollector) -> list[Call]:
        forward = Call(self._acting.forward, self.task.rows)
        return [forward, draw_normal(self.random, self._acting_noise), Call(self._explore)]

    def update_critics(self, batch: ReplaySamples, ent_coef: float) -> Metrics:
        self._next_actor.forward(self.params.batch_size)
        self._sample_next()
        self._value_next_pairs()
        self._log_prob *= ent_coef
        self._next_value -= self._log_prob
        return self._fit_critics(scale=0.5)

    def update_actor(self, batch: ReplaySamples, ent_coef: float) -> tuple[float, float]:
        batch_size = self.params.batch_size
        self._actor.forward(batch_size)
        mean_log_prob = self._sample()
        for critic in self._critics:
            critic.forward(batch_size)
        self._d_pairs.fill(0)
        loss = self._critics_to_actions() + ent_coef * mean_log_prob
        self._sample_backward(ent_coef / batch_size)
        if not self.sde:
            # gSDE's sampler has gone through the actor itself, since it also reads the last hidden layer.
            self._actor.backward(batch_size)
        self._actor_optimizer.step(loss)
        return loss, -mean_log_prob

    def _critics_to_actions(self) -> float:
        """Returns the critics' part of the actor's loss, and adds its gradient to `_d_pairs`."""
        loss = self._min_q_loss() if len(self._critics) == 2 else _min_q_loss(self._critics)
        # Only the lowest critic of each row passes a gradient on, which spares the others' work.
        for add_input_gradient in self._add_input_gradients:
            add_input_gradient()
        return loss

    def update_temperature(self, entropy: float) -> None:
        temperature = self.weights["temperature"]
        temperature.gradient[0] = gradient = entropy - self.target_entropy
        self._temperature_optimizer.step(float(temperature.values[0]) * gradient)
