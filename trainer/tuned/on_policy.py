"""`algorithms/on_policy.py`, with the updates of PPO and A2C, on kernels."""

from abc import abstractmethod
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlboard.spec.params import A2cParams, PpoParams
from rlboard.trainer.algorithms.a2c import A2c
from rlboard.trainer.algorithms.on_policy import OnPolicy, P
from rlboard.trainer.algorithms.optimise import scheduled
from rlboard.trainer.algorithms.ppo import UPDATE_METRICS, Ppo
from rlboard.trainer.algorithms.protocol import Task
from rlboard.trainer.buffers.transitions import Outcome
from rlboard.trainer.envs.normalize import RunningMoments
from rlboard.trainer.kernels import experience, policies
from rlboard.trainer.kernels.compiling import bind
from rlboard.trainer.kernels.policies import ADVANTAGE, LOG_PROB, OLD_LOG_PROB, OLD_VALUE
from rlboard.trainer.networks.mlp import Mlp
from rlboard.trainer.tuned.experience import Step
from rlboard.trainer.tuned.flat import Optimiser, Pass, Weights, zeros


class TunedOnPolicy(OnPolicy[P]):
    STATE_FIELDS = ("random", "optimiser", "_step", "_rows", "_filled", "_returns", "_spread")

    def __init__(self, params: P, task: Task) -> None:
        super().__init__(params, task)
        assert isinstance(self.actor, Mlp)
        self.weights = Weights(*self.networks.values())
        self.optimiser = Optimiser(self.weights, self.optimizer, params.max_grad_norm)
        self._step = step = Step(task)
        self.outcome = step.outcome
        self._acting = Pass(self.actor, self.weights, zeros(task.rows, step.inputs))

        size = min(params.n_steps, task.steps) * task.rows
        self._rows, self._filled = zeros(size, step.rows.shape[1]), 0
        self._in_order, self._picks = np.arange(size, dtype=np.int64), np.zeros(size, np.int64)
        self.pick_present = bind(experience.pick_present, self._rows, self._picks)
        self._samples, self._next_value = zeros(3, size), zeros(size)
        estimates = (self._samples[OLD_VALUE], self._next_value, self._samples[ADVANTAGE])
        self._advantages = bind(
            experience.generalised_advantages,
            self._rows,
            *estimates,
            task.rows,
            params.gamma,
            params.gae_lambda,
        )

        batch = zeros(min(size, getattr(params, "batch_size", size)), step.inputs)
        self._gather = step.gatherer(self._rows, self._picks, batch)
        self._gather_next = step.gatherer(self._rows, self._picks, batch, following=True)
        self._actor, self._critic = (Pass(each, self.weights, batch) for each in (self.actor, self.critic))
        self._judged, self._totals = zeros(2, len(batch)), np.zeros(len(UPDATE_METRICS))
        self._loss = bind(
            policies.actor_critic_loss,
            *(self._judged, self._critic.outputs, self._critic.d_outputs, self._samples, self._picks),
            *(self._totals, params.normalize_advantage, params.vf_coef, params.ent_coef),
        )
        self._bind_distribution()
        self._bind_normalisation()

    def _bind_distribution(self) -> None:
        step, actor, ent_coef = self._step, self._actor, self.params.ent_coef
        acting = (self._acting.outputs, step.rows)
        judging = (actor.outputs, actor.d_outputs, self._judged, self._rows, self._picks)
        if self.task.coder.discrete:
            draws = np.zeros(self._acting.outputs.size)
            self._draw = partial(self.random.random, out=draws)
            self._sample = bind(policies.sample_categorical, *acting, draws, step.action)
            self._judge = bind(policies.judge_categorical, *judging, step.action)
            self._to_outputs = bind(policies.categorical_backward, *judging, step.action, ent_coef)
        else:
            noise, (log_std, d_log_std) = (
                zeros(*self._acting.outputs.shape),
                self.weights.of(self.distribution),
            )
            self._draw = partial(self.random.standard_normal, dtype=np.float32, out=noise)
            self._sample = bind(policies.sample_gaussian, *acting, noise, log_std, step.action)
            self._judge = bind(policies.judge_gaussian, *judging, log_std, step.action)
            self._to_outputs = bind(
                policies.gaussian_backward, actor.d_outputs, self._judged, log_std, d_log_std, ent_coef
            )

    def _bind_normalisation(self) -> None:
        rows, prior = self._step.rows, RunningMoments()
        if moments := self.observation_moments:
            self._update_moments = bind(experience.update_moments, rows, moments.mean, moments.variance)
            self._standardise = bind(experience.standardise, rows, moments.mean, moments.variance)
        self._returns, self._spread = np.zeros(len(rows)), np.array([prior.mean, prior.variance, prior.count])
        self._scale = bind(experience.scale_rewards, rows, self._returns, self._spread, self.params.gamma)

    def rows_in_use(self) -> dict[str, int]:
        return {"_rows": self._filled}

    @abstractmethod
    def learn_from(self, filled: int, progress: float) -> dict[str, float]:
        """`improve`, for that many rows of the rollout."""

    def act(self, observations: NDArray[np.float32], step: int) -> NDArray[Any]:
        seen = self.outcome.observation
        seen[:] = observations
        if moments := self.observation_moments:
            moments.count = self._update_moments(moments.count)
            self._standardise(experience.OBSERVATION)
        self._acting.inputs[:] = seen
        self._acting.forward(len(seen))
        self._draw()
        self._sample()
        return self.outcome.action

    def learn(self, outcome: Outcome, step: int) -> dict[str, float]:
        if outcome is not self.outcome:
            self._step.adopt(outcome)
        if self.observation_moments:
            self._standardise(self._step.following)
        if self._reward_scaler:
            self._scale()
        rows, first = self.task.rows, self._filled
        self._filled = filled = first + rows
        self._rows[first:filled] = self._step.rows
        if filled < len(self._rows) and step < self.task.steps:
            return {}
        self._filled = 0
        self._totals[:] = 0
        self._estimate(filled)
        return self.learn_from(filled, (step - filled // rows * self.params.n_envs) / self.task.steps)

    def _estimate(self, filled: int) -> None:
        """The old chances and values, and the advantages."""
        samples, value = self._samples, self._critic.outputs[:, 0]
        self._picks[:] = self._in_order
        for start in range(0, filled, len(value)):
            count = min(len(value), filled - start)
            self._forward(start, count)
            samples[OLD_LOG_PROB, start : start + count] = self._judged[LOG_PROB, :count]
            samples[OLD_VALUE, start : start + count] = value[:count]
            self._gather_next(start, count)
            self._critic.forward(count)
            self._next_value[start : start + count] = value[:count]
        self._advantages(filled)

    def _forward(self, start: int, count: int) -> None:
        self._gather(start, count)
        self._actor.forward(count)
        self._critic.forward(count)
        self._judge(start, count)

    def descend(self, start: int, count: int, learning_rate: float, clip_range: float | None = None) -> None:
        self._forward(start, count)
        loss = self._loss(clip_range is not None, clip_range or 0.0, start, count)
        self._to_outputs(start, count)
        self._actor.backward(count)
        self._critic.backward(count)
        self.optimiser.descend(loss, learning_rate)


class TunedPpo(TunedOnPolicy[PpoParams], Ppo):
    def learn_from(self, filled: int, progress: float) -> dict[str, float]:
        params, before = self.params, self.optimiser.steps
        learning_rate = scheduled(params.learning_rate, params.learning_rate_schedule, progress)
        clip_range = scheduled(params.clip_range, params.clip_range_schedule, progress)
        for _ in range(params.n_epochs):
            picks = self._picks[: self.pick_present(filled)]
            self.random.shuffle(picks)
            for start in range(0, len(picks), params.batch_size):
                self.descend(start, min(params.batch_size, len(picks) - start), learning_rate, clip_range)
        means = (self._totals / (self.optimiser.steps - before)).tolist()
        return {**dict(zip(UPDATE_METRICS, means, strict=True)), "learning_rate": learning_rate}


class TunedA2c(TunedOnPolicy[A2cParams], A2c):
    def learn_from(self, filled: int, progress: float) -> dict[str, float]:
        params = self.params
        learning_rate = scheduled(params.learning_rate, params.learning_rate_schedule, progress)
        self.descend(0, self.pick_present(filled), learning_rate)
        losses = zip(UPDATE_METRICS[:4], self._totals.tolist(), strict=False)
        return {**dict(losses), "learning_rate": learning_rate}
