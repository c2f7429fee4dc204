"""`algorithms/actor_critic/feedforward.py` on kernels, and PPO and A2C with it."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from rlboard.env_factory.masks import part_sizes
from rlboard.spec.params import PpoParams
from rlboard.trainer import liveness
from rlboard.trainer.algorithms.a2c import A2c
from rlboard.trainer.algorithms.actor_critic.feedforward import ActorCritic, Indices, Loss, exceeds_kl
from rlboard.trainer.algorithms.on_policy import OnPolicy, P
from rlboard.trainer.algorithms.ppo import Ppo, PpoLoss
from rlboard.trainer.algorithms.protocol import Masks, Metrics
from rlboard.trainer.buffers.transitions import Outcome, allocate_outcome
from rlboard.trainer.compiled.buffers import bind_append, bind_gather
from rlboard.trainer.compiled.draws import draw_normal, draw_uniform
from rlboard.trainer.compiled.epochs import PPO_METRICS, Epochs, GradientKernels
from rlboard.trainer.compiled.native import Call, float_cell, int_cell
from rlboard.trainer.compiled.networks import FlatWeights, MlpPass, zeros
from rlboard.trainer.compiled.next_values import NextValues
from rlboard.trainer.compiled.optimizer import FlatOptimizer
from rlboard.trainer.compiled.rollouts import RolloutCollector
from rlboard.trainer.compiled.state_dependent import SdeKernels
from rlboard.trainer.compiled.twin_steps import TwinSteps, can_fuse
from rlboard.trainer.distributions.sde_gaussian import SdeGaussian
from rlboard.trainer.envs.batch import EnvBatch
from rlboard.trainer.kernels import calls, multi_actions, normalize, policies, values
from rlboard.trainer.kernels.compiling import bind
from rlboard.trainer.kernels.masks import mask_choices, mask_switches
from rlboard.trainer.networks.base import Network


class CompiledActorCritic(ActorCritic):
    """Knows the losses of PPO and A2C, and the built-in distributions."""

    epochs: Epochs | None = None
    """What trains on a rollout in few calls, in a run of PPO."""
    _sde: SdeKernels | None = None
    _draw: Callable[[], Any]
    _steps_at_hand = 0
    """How many steps the whole rollout has, if its forward pass is still there for an update to use."""

    def setup(self) -> None:
        params, task = self.params, self.task
        outcome = allocate_outcome((task.rows,), task.coder.inputs, task.coder.action_shape)
        self.outcome = outcome._replace(present=self.present)
        flat = Outcome._make(column.reshape(-1, *column.shape[2:]) for column in self.rollout.stored)
        self._append = bind_append(flat, self.outcome, keep=np.ones(task.rows, np.bool_))
        self._bind_networks(flat)
        self._optimizer = FlatOptimizer(self.optimizer, self.weights, params.max_grad_norm)

        self._old_log_prob, self._old_value, self._next_value, advantage = zeros(4, len(flat.reward))
        self.advantage = advantage
        self._estimate_advantages = bind(
            values.generalised_advantages,
            *(flat.reward, flat.terminated, flat.truncated, self._old_value, self._next_value, advantage),
            *(task.rows, params.gamma, params.gae_lambda),
        )
        self._log_prob, self._entropy, self._d_log_prob = zeros(3, len(self._indices))
        self._loss = bind(
            policies.actor_critic_loss,
            *(self._log_prob, self._entropy, self._critic.outputs, self._d_log_prob, self._critic.d_outputs),
            *(self._old_log_prob, self._old_value, advantage, self._indices),
            *(params.normalize_advantage, params.vf_coef, params.ent_coef),
        )
        self._bind_distribution(flat.action)
        self._bind_masks()
        self._bind_normalization()
        self._bind_training(flat)

    def _bind_networks(self, flat: Outcome) -> None:
        """Makes the flat weights, the pass that acts, and the passes over the batch at `_indices`."""
        self.weights = FlatWeights(*self.networks.values())
        actor = self.networks["actor"]
        self._acting = MlpPass(actor, self.weights, self.outcome.observation)
        batch_size = min(len(flat.reward), getattr(self.params, "batch_size", len(flat.reward)))
        self._indices, batch = np.zeros(batch_size, np.int64), zeros(batch_size, self.task.coder.inputs)
        self._gather = bind_gather(flat.observation, self._indices, batch)
        self._actor = MlpPass(actor, self.weights, batch)
        self._critic = MlpPass(self.critic, self.weights, batch)

    def _bind_training(self, flat: Outcome) -> None:
        """Makes what `compute_advantages` and `update` run."""
        params, task, rollout_size = self.params, self.task, len(flat.reward)
        self._positions = np.arange(rollout_size)
        self._next_values = NextValues(
            self.critic, self.weights, flat, task.rows, self._old_value, self._next_value
        )
        masking = [self._mask_batch] if task.masked else []
        forward = [self._gather, self._actor.forward, self._critic.forward, *masking, self._evaluate]
        backward = [self._backward, self._critic.backward, self._actor.backward]
        self._kernels = GradientKernels(self._indices, forward, self._loss, backward)
        # `update` applies `clip_range_vf` and `target_kl` between its kernels, so they need Python's loop.
        if isinstance(params, PpoParams) and params.clip_range_vf is None and params.target_kl is None:
            self.epochs = Epochs(params, self._kernels, self._optimizer, rollout_size)

    def _bind_distribution(self, actions: NDArray[Any]) -> None:
        outputs, ent_coef = self._acting.outputs, self.params.ent_coef
        batch = (self._actor.outputs, self._actor.d_outputs, actions, self._indices)
        space, draws = self.task.coder.action_space, np.zeros(outputs.size)
        self._draw = partial(self.random.random, out=draws)
        self._native_draw = partial(draw_uniform, self.random, draws)
        if isinstance(space, spaces.Discrete):
            self._sample = bind(policies.sample_categorical, outputs, draws, self.outcome.action)
            self._evaluate = bind(policies.evaluate_categorical, *batch, self._log_prob, self._entropy)
            self._backward = bind(
                policies.categorical_backward, *batch, self._d_log_prob, self._entropy, ent_coef
            )
        elif isinstance(space, spaces.MultiDiscrete):
            edges = np.cumsum([0, *part_sizes(space)])
            self._sample = bind(
                multi_actions.sample_multi_categorical, outputs, draws, edges, self.outcome.action
            )
            self._evaluate = bind(
                multi_actions.evaluate_multi_categorical, *batch, self._log_prob, self._entropy, edges
            )
            self._backward = bind(
                multi_actions.multi_categorical_backward, *batch, self._d_log_prob, edges, ent_coef
            )
        elif isinstance(space, spaces.MultiBinary):
            self._sample = bind(multi_actions.sample_bernoulli, outputs, draws, self.outcome.action)
            self._evaluate = bind(multi_actions.evaluate_bernoulli, *batch, self._log_prob, self._entropy)
            self._backward = bind(multi_actions.bernoulli_backward, *batch, self._d_log_prob, ent_coef)
        elif isinstance(self.distribution, SdeGaussian):
            self._sde = sde = SdeKernels(self.distribution, self.weights, self.params.use_expln, self.random)
            self._draw = self._resample_if_due
            self._sample = sde.bind_sample(self._acting, self.outcome.action)
            results = (self._log_prob, self._entropy, self._d_log_prob)
            self._evaluate, self._backward = sde.bind_batch(
                self._actor, actions, self._indices, results, ent_coef
            )
        else:
            noise = zeros(*outputs.shape)
            log_std, d_log_std = self.weights.of(self.distribution)
            self._draw = partial(self.random.standard_normal, dtype=np.float32, out=noise)
            self._native_draw = partial(draw_normal, self.random, noise)
            self._sample = bind(policies.sample_gaussian, outputs, noise, log_std, self.outcome.action)
            self._evaluate = bind(policies.evaluate_gaussian, *batch, self._log_prob, self._entropy, log_std)
            self._backward = bind(
                policies.gaussian_backward, batch[1], self._d_log_prob, log_std, d_log_std, ent_coef
            )

    def _resample_if_due(self) -> None:
        if self._sde and self.rollout.steps % self.sde_period == 0:
            self._sde.resample()

    def _bind_masks(self) -> None:
        if self.rollout.masks is None:
            return
        coder, rows = self.task.coder, self.task.rows
        apply = mask_switches if isinstance(coder.action_space, spaces.MultiBinary) else mask_choices
        self._masks = np.ones((rows, coder.mask_size), np.uint8)
        self._mask_acting = bind(apply, self._acting.outputs, self._masks, np.arange(rows), rows)
        stored = self.rollout.masks.reshape(-1, coder.mask_size).view(np.uint8)
        self._mask_batch = bind(apply, self._actor.outputs, stored, self._indices)

    def _bind_normalization(self) -> None:
        outcome = self.outcome
        if moments := self.observation_moments:
            arrays = (moments.mean, moments.variance)
            self._update_moments = bind(normalize.update_moments, outcome.observation, self.present, *arrays)
            self._standardise = bind(normalize.standardise, outcome.observation, *arrays)
            self._standardise_next = bind(normalize.standardise, outcome.next_observation, *arrays)
        if scaler := self.reward_scaler:
            self._scale_rewards = bind(
                normalize.scale_rewards,
                *(outcome.reward, outcome.terminated, outcome.truncated, outcome.present, scaler.returns),
                *(scaler.moments.mean.reshape(1), scaler.moments.variance.reshape(1), self.params.gamma),
            )

    def act(self, observations: NDArray[np.float32], masks: Masks | None = None) -> NDArray[Any]:
        self.outcome.observation[:] = observations
        if moments := self.observation_moments:
            moments.count = self._update_moments(moments.count)
            self._standardise()
        self._acting.forward(len(observations))
        if masks is not None:
            self.rollout.add_masks(masks)
            self._masks[:] = masks
            self._mask_acting()
        self._draw()
        self._sample()
        return self.outcome.action

    def store(self, outcome: Outcome, ends_rollout: bool) -> None:
        assert outcome is self.outcome
        if self.observation_moments:
            self._standardise_next()
        if scaler := self.reward_scaler:
            scaler.moments.count = self._scale_rewards(scaler.moments.count)
        rollout = self.rollout
        self._append(rollout.steps * self.task.rows)
        rollout.stored.present[rollout.steps] = self.present
        rollout.steps += 1

    def acting_calls(self, steps: TwinSteps) -> list[Call]:
        """`act`, for a fused loop."""
        normalizing = []
        if moments := self.observation_moments:
            count = steps.mirror(moments, "count", float_cell())
            normalizing = [Call(self._update_moments, count, into=count), Call(self._standardise)]
        drawing = (
            self._sde.resampling_calls(self.sde_period, steps.turn) if self._sde else [self._native_draw()]
        )
        return [*normalizing, *self.forward_calls(), *drawing, Call(self._sample)]

    def forward_calls(self) -> list[Call]:
        """What fills the outputs that actions are drawn from."""
        return [Call(self._acting.forward, self.task.rows)]

    def storing_calls(self, steps: TwinSteps) -> list[Call]:
        """`store`, for a fused loop, in which `steps.turn` holds what `rollout.steps` does here."""
        storing, place = [], int_cell()
        if self.observation_moments:
            storing.append(Call(self._standardise_next))
        if scaler := self.reward_scaler:
            count = steps.mirror(scaler.moments, "count", float_cell())
            storing.append(Call(self._scale_rewards, count, into=count))
        find_place = Call(bind(calls.multiply, self.task.rows), steps.turn, into=place)
        return [*storing, find_place, Call(self._append, place)]

    def compute_advantages(self) -> None:
        size, self.rollout.steps = self.rollout.steps * self.task.rows, 0
        batch_size, value = len(self._indices), self._critic.outputs[:, 0]
        for start in range(0, size, batch_size):
            end = min(start + batch_size, size)
            count = self._forward(self._positions[start:end])
            self._old_log_prob[start:end] = self._log_prob[:count]
            self._old_value[start:end] = value[:count]
            liveness.beat()
        self._next_values.fill(size)
        self._estimate_advantages(size)
        [self.whole_rollout] = self.rollout.stored.present.ravel()[:size].nonzero()
        self._steps_at_hand = size if len(self.whole_rollout) == size <= batch_size else 0

    def _forward(self, batch: Indices) -> int:
        """Fills the log probabilities, entropies and values of a batch, and returns its size."""
        count = len(batch)
        self._indices[:count] = batch
        for kernel in self._kernels.forward:
            kernel(count)
        return count

    def update(self, batch: Indices, loss: Loss, max_kl: float = math.inf) -> Metrics:
        is_at_hand = self._steps_at_hand and batch is self.whole_rollout
        count, self._steps_at_hand = self._steps_at_hand if is_at_hand else self._forward(batch), 0
        is_ppo, clip_range = (True, loss.clip_range) if isinstance(loss, PpoLoss) else (False, 0.0)
        if isinstance(loss, PpoLoss) and loss.clip_range_vf is not None:
            is_clipped = self._clip_values(loss.clip_range_vf, count)
            terms = self._loss(is_ppo, clip_range, count)
            self._critic.d_outputs[:count][is_clipped] = 0
        else:
            terms = self._loss(is_ppo, clip_range, count)
        metrics = dict(zip(PPO_METRICS if is_ppo else PPO_METRICS[:4], terms, strict=False))
        if not (is_ppo and exceeds_kl(metrics, max_kl)):
            self._backpropagate(count)
            self._optimizer.step(terms[0])
        return metrics

    def _clip_values(self, limit: float, count: int) -> NDArray[np.bool_]:
        """Brings the batch's values within `limit` of the rollout's, and says which of them were not."""
        value, old_value = self._critic.outputs[:count, 0], self._old_value[self._indices[:count]]
        change = value - old_value
        value[:] = old_value + change.clip(-limit, limit)
        return np.asarray(np.abs(change) > limit)

    def _backpropagate(self, count: int) -> None:
        for kernel in self._kernels.backward:
            kernel(count)


class CompiledOnPolicy(OnPolicy[P]):
    actor_critic_class = CompiledActorCritic

    def make_actor_critic(self, actor: Network) -> ActorCritic:
        actor_critic = self.actor_critic_class(actor, self.params, self.task, self.make_optimizer)
        self.outcome = actor_critic.outcome
        return actor_critic

    def collector(self, envs: EnvBatch) -> RolloutCollector | None:
        actor_critic = self.actor_critic
        assert isinstance(actor_critic, CompiledActorCritic)
        if not can_fuse(envs) or self.task.masked:
            return None
        steps = TwinSteps(envs, self.outcome)
        acting, storing = actor_critic.acting_calls(steps), actor_critic.storing_calls(steps)
        steps.assemble(acting, self.outcome.action, storing)
        return RolloutCollector(self, steps)


class CompiledPpo(CompiledOnPolicy[Any], Ppo):
    """`Ppo`, with a `CompiledActorCritic`."""

    def train(self, progress: float) -> Metrics:
        actor_critic = self.actor_critic
        if not isinstance(actor_critic, CompiledActorCritic) or actor_critic.epochs is None:
            return Ppo.train(self, progress)
        steps, random = actor_critic.whole_rollout, actor_critic.random
        return actor_critic.epochs.train(steps, random, self.clip_range(progress))


class CompiledA2c(CompiledOnPolicy[Any], A2c):
    """`A2c`, with a `CompiledActorCritic`."""
