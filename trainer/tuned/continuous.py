"""`algorithms/ddpg.py`, `td3.py` and `sac.py` on kernels."""

import math
from abc import abstractmethod
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from rlboard.spec.params import SacParams, Td3Params
from rlboard.trainer.algorithms import ddpg
from rlboard.trainer.algorithms.off_policy import ContinuousOffPolicy, P, learning_rate_at, updates_due
from rlboard.trainer.algorithms.protocol import Task
from rlboard.trainer.algorithms.sac import Sac
from rlboard.trainer.algorithms.td3 import Td3
from rlboard.trainer.buffers.transitions import Outcome
from rlboard.trainer.kernels import optimise, squashing, values
from rlboard.trainer.kernels.compiling import Matrix, bind
from rlboard.trainer.networks.mlp import Mlp
from rlboard.trainer.tuned.experience import Ring, Step
from rlboard.trainer.tuned.flat import Optimiser, Pass, Weights, zeros


class TunedContinuous(ContinuousOffPolicy[P]):
    STATE_FIELDS: tuple[str, ...] = ("random", "_ring", "updates", "optimisers")

    def __init__(self, params: P, task: Task) -> None:
        super().__init__(params, task)
        size, inputs, actions = params.batch_size, task.coder.inputs, task.coder.outputs
        self._parts = {name: list(getattr(each, "q", [each])) for name, each in self.networks.items()}
        self.weights = {name: Weights(*parts) for name, parts in self._parts.items()}
        trained = [name for name in self.networks if not name.endswith("_target")]
        self.optimisers = {
            name: Optimiser(self.weights[name], definition, params.max_grad_norm)
            for name, definition in zip(trained, self.optimizers, strict=True)
        }

        self._step = step = Step(task)
        self.outcome = step.outcome
        [self._acting] = self._passes("actor", zeros(task.rows, inputs))
        self._choices = np.zeros((task.rows, actions))

        self._ring = ring = Ring(step, self.replay.capacity, size, task.seed + 1)
        self._pairs, self._next_pairs = zeros(size, inputs + actions), zeros(size, inputs + actions)
        self._following, self._next_value = zeros(size, inputs), zeros(size, 1)
        [self._actor] = self._passes("actor", zeros(size, inputs))
        self._critics = self._passes("critic", self._pairs)
        self._targets = self._passes("critic_target", self._next_pairs)
        self._gatherers = [
            *(step.gatherer(ring.rows, ring.picks, each) for each in (self._pairs, self._actor.inputs)),
            *(
                step.gatherer(ring.rows, ring.picks, each, True)
                for each in (self._next_pairs, self._following)
            ),
        ]
        self._losses = [
            bind(values.critic_loss, ring.rows, ring.picks, each.outputs, each.d_outputs, self._next_value)
            for each in self._critics
        ]

    def _passes(self, name: str, inputs: Matrix) -> list[Pass]:
        return [Pass(cast(Mlp, each), self.weights[name], inputs) for each in self._parts[name]]

    @abstractmethod
    def choose(self, step: int) -> None:
        """`explore`, from the acting pass's outputs to `_actions`."""

    @abstractmethod
    def descend(self, learning_rate: float) -> dict[str, float]:
        """`update`, on the batch that has been gathered."""

    def act(self, observations: NDArray[np.float32], step: int) -> NDArray[Any]:
        self.outcome.observation[:] = self._acting.inputs[:] = observations
        if step < self.params.learning_starts:
            self.choose_at_random()
        else:
            self._acting.forward(len(observations))
            self.choose(step)
        self.outcome.action[:] = self._actions
        return self.task.coder.stretch(self._actions, self._choices)

    def learn(self, outcome: Outcome, step: int) -> dict[str, float]:
        self._ring.add(outcome)
        due = updates_due(self.params, step)
        if not due or self._ring.added < self.params.batch_size:
            return {}
        learning_rate = learning_rate_at(self.params, self.task, step)
        results: dict[str, list[float]] = {"learning_rate": [learning_rate]}
        for _ in range(due):
            self._ring.pick(self.updates)
            self.updates += 1
            for gather in self._gatherers:
                gather(0, self.params.batch_size)
            for key, value in self.descend(learning_rate).items():
                results.setdefault(key, []).append(value)
        return {key: sum(each) / len(each) for key, each in results.items()}

    def _value_next_pairs(self) -> None:
        """The lowest of the targets' values."""
        for target in self._targets:
            target.forward(len(self._pairs))
        np.minimum(self._targets[0].outputs, self._targets[-1].outputs, out=self._next_value)

    def _descend_critics(self, weight: float, learning_rate: float) -> dict[str, float]:
        size, loss, mean_q = len(self._pairs), 0.0, 0.0
        for critic, loss_of in zip(self._critics, self._losses, strict=True):
            critic.forward(size)
            error, value = loss_of(self.params.gamma, weight)
            critic.backward(size)
            loss, mean_q = loss + error, mean_q + value / len(self._critics)
        self.optimisers["critic"].descend(loss, learning_rate)
        return {"loss": loss, "mean_q": mean_q}

    def _trail(self, name: str) -> None:
        optimise.trail(self.weights[f"{name}_target"].values, self.weights[name].values, self.params.tau)


class TunedDdpg(TunedContinuous[ddpg.P], ddpg.Ddpg[ddpg.P]):
    STATE_FIELDS = (*TunedContinuous.STATE_FIELDS, "_drift")

    def __init__(self, params: ddpg.P, task: Task) -> None:
        super().__init__(params, task)
        actor, critic = self._actor, self._critics[0]
        [self._next_actor] = self._passes("actor_target", self._following)
        self._noise, self._jitter = zeros(*actor.outputs.shape), zeros(*self._actions.shape)
        self._ended = np.zeros((task.rows, 1), np.bool_)
        self._explore = bind(
            squashing.squash, self._acting.outputs, self._jitter, self._actions, 1.0, math.inf
        )
        self._squash_next = bind(squashing.squash, self._next_actor.outputs, self._noise, self._next_pairs)
        self._squash = bind(squashing.squash, actor.outputs, self._noise, self._pairs, 0.0, 0.0)
        self._to_outputs = bind(squashing.squash_backward, self._pairs, critic.d_inputs, actor.d_outputs)

    def choose(self, step: int) -> None:
        self._jitter[:] = self.exploration_noise(step)
        self._explore()

    def learn(self, outcome: Outcome, step: int) -> dict[str, float]:
        if self.params.noise_type != "normal":
            np.logical_or(outcome.terminated, outcome.truncated, out=self._ended[:, 0])
            np.copyto(self._drift, 0, where=self._ended)
        return super().learn(outcome, step)

    def descend(self, learning_rate: float) -> dict[str, float]:
        return self._improve_critics(0.0, 0.0, learning_rate) | self._improve_actor(learning_rate)

    def _improve_critics(self, std: float, clip: float, learning_rate: float) -> dict[str, float]:
        self._next_actor.forward(len(self._pairs))
        self._squash_next(std, clip)
        self._value_next_pairs()
        return self._descend_critics(1.0, learning_rate)

    def _improve_actor(self, learning_rate: float) -> dict[str, float]:
        size, critic = len(self._pairs), self._critics[0]
        self._actor.forward(size)
        self._squash()
        critic.forward(size)
        loss = -float(critic.outputs.sum()) / size
        critic.d_outputs.fill(-1 / size)
        critic.to_inputs(size)
        self._to_outputs()
        self._actor.backward(size)
        self.optimisers["actor"].descend(loss, learning_rate)
        self._trail("actor")
        self._trail("critic")
        return {"policy_loss": loss}


class TunedTd3(TunedDdpg[Td3Params], Td3):
    def descend(self, learning_rate: float) -> dict[str, float]:
        params = self.params
        self.random.standard_normal(dtype=np.float32, out=self._noise)
        metrics = self._improve_critics(params.target_policy_noise, params.target_noise_clip, learning_rate)
        if self.updates % params.policy_delay == 0:
            metrics |= self._improve_actor(learning_rate)
        return metrics


class TunedSac(TunedContinuous[SacParams], Sac):
    def __init__(self, params: SacParams, task: Task) -> None:
        super().__init__(params, task)
        actor, (first, second), sample = self._actor, self._critics, squashing.sample_squashed
        [self._next_actor] = self._passes("actor", self._following)
        self._noise, self._next_noise = (zeros(params.batch_size, task.coder.outputs) for _ in range(2))
        self._jitter, self._log_prob = zeros(*self._actions.shape), zeros(params.batch_size, 1)
        self._explore = bind(sample, self._acting.outputs, self._jitter, self._actions, zeros(task.rows, 1))
        self._sample_now = bind(sample, actor.outputs, self._noise, self._pairs, self._log_prob)
        self._sample_next = bind(
            sample, self._next_actor.outputs, self._next_noise, self._next_pairs, self._log_prob
        )
        self._climb = bind(
            values.climb_lower, first.outputs, second.outputs, first.d_outputs, second.d_outputs
        )
        # Only the lower critic of each row passes a gradient on, which halves this part of the work.
        self._d_pairs = zeros(*self._pairs.shape)
        self._to_pairs = [each.adding_to(self._d_pairs) for each in self._critics]
        self._to_outputs = bind(
            squashing.sample_squashed_backward,
            *(actor.outputs, self._noise, self._pairs, self._d_pairs, actor.d_outputs),
        )

    def choose(self, step: int) -> None:
        self.random.standard_normal(dtype=np.float32, out=self._jitter)
        self._explore()

    def descend(self, learning_rate: float) -> dict[str, float]:
        size, (first, second), temperature = len(self._pairs), self._critics, self.weights.get("temperature")
        ent_coef = float(np.exp(temperature.values[0]) if temperature else self.params.ent_coef)
        for noise in (self._noise, self._next_noise):
            self.random.standard_normal(dtype=np.float32, out=noise)

        self._next_actor.forward(size)
        self._sample_next()
        self._value_next_pairs()
        self._log_prob *= ent_coef
        self._next_value -= self._log_prob
        metrics = self._descend_critics(0.5, learning_rate)

        self._actor.forward(size)
        log_prob = self._sample_now()
        first.forward(size)
        second.forward(size)
        policy_loss = self._climb() + ent_coef * log_prob
        self._d_pairs.fill(0)
        for to_pairs in self._to_pairs:
            to_pairs()
        self._to_outputs(ent_coef / size)
        self._actor.backward(size)
        self.optimisers["actor"].descend(policy_loss, learning_rate)

        if temperature:
            temperature.gradient[0] = slope = -(log_prob + self.target_entropy)
            self.optimisers["temperature"].descend(float(temperature.values[0]) * slope, learning_rate)
        self._trail("critic")
        return metrics | {"policy_loss": policy_loss, "entropy": -log_prob, "ent_coef": ent_coef}
