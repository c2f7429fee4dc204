"""DQN's gradient steps, with no Python for each."""

import numpy as np

from rlboard.trainer.algorithms.dqn import QLearner
from rlboard.trainer.buffers.masked_replay import MaskedReplayBuffer
from rlboard.trainer.buffers.replay import ReplayBuffer
from rlboard.trainer.compiled.buffers import ReplaySampler
from rlboard.trainer.compiled.n_step import native_n_step_sample
from rlboard.trainer.compiled.native import Call, Repeat, Stopwatch, float_cell, int_cell
from rlboard.trainer.compiled.networks import FlatWeights, MlpPass
from rlboard.trainer.compiled.optimizer import FlatOptimizer
from rlboard.trainer.kernels import calls, values
from rlboard.trainer.kernels.compiling import Doubles, Indices, bind
from rlboard.trainer.kernels.masks import mask_choices


class CompiledQLearner(QLearner):
    """`QLearner`, whose update is a list of native calls.

    They read the cells `learning_rate`, `replay_size` and `replay_added`, and count in `update_count`.
    """

    replay: ReplayBuffer

    def __post_init__(self) -> None:
        super().__post_init__()
        self.weights, self._target_weights = FlatWeights(self.network), FlatWeights(self.target)
        self._optimizer = FlatOptimizer(self.optimizer, self.weights, self.max_grad_norm or np.inf)
        self.learning_rate, self.replay_size, self.update_count = float_cell(), int_cell(), int_cell()
        self.replay_added = int_cell()
        self._python_sampler = None if self.sampler and self.sampler.only_sums_rewards else self.sampler
        results = np.zeros(3)
        self._norm, self._loss_and_mean_q, self.norm_and_loss = results[:1], results[1:], results[:2]
        self._update = self._update_calls()

        self._totals, is_late = np.zeros(2), int_cell()
        self._stopwatch = Stopwatch(is_late)
        steps = [*self.update_calls(self._totals, int_cell()), self._stopwatch.lap()]
        self._run = Repeat(steps, int_cell(), is_late, self.norm_and_loss).run

    @property
    def samples_in_python(self) -> bool:
        """Whether `train` must fill the batch before each update, so that no fused loop can make them."""
        return self._python_sampler is not None

    def _sampling_calls(self, plain: ReplaySampler) -> list[Call]:
        cells = (self.update_count, self.replay_size)
        if self.sampler is None:
            return plain.native_sample(*cells)
        if self.samples_in_python:
            return []
        return native_n_step_sample(plain, self.sampler, self.replay, *cells, self.replay_added)

    def _update_calls(self) -> list[Call]:
        size, sampler = self.batch_size, ReplaySampler(self.replay, self.batch_size, self.seed)
        batch = self._batch = sampler.batch
        steps = self._sampling_calls(sampler)
        slots = self.sampler.last_slots if self.sampler else sampler.indices
        discount = self.sampler.discount if self.sampler else np.full(size, self.gamma, np.float32)
        q = MlpPass(self.network, self.weights, batch.observation)
        selecting_q = target_q = MlpPass(self.target, self._target_weights, batch.next_observation)
        steps.append(Call(target_q.forward, size))
        if self.double_q:
            selecting_q = MlpPass(self.network, self.weights, batch.next_observation)
            steps.append(Call(selecting_q.forward, size))
        if isinstance(self.replay, MaskedReplayBuffer):
            next_masks = self.replay.next_masks.view(np.uint8)
            steps.append(Call(bind(mask_choices, selecting_q.outputs, next_masks, slots), size))
        loss = bind(
            values.dqn_loss,
            *(batch.action, batch.reward, batch.terminated, q.outputs, q.d_outputs),
            *(target_q.outputs, selecting_q.outputs, discount),
        )
        count = bind(values.count_update, self.weights.values, self._target_weights.values, self.tau)
        return [
            *steps,
            Call(q.forward, size),
            Call(loss, into=self._loss_and_mean_q),
            Call(q.backward, size),
            self._optimizer.native_step(self.learning_rate, self._loss_and_mean_q[:1], self._norm),
            Call(count, self.target_sync_updates or 0, self.update_count, into=self.update_count),
        ]

    def update_calls(self, totals: Doubles, row: Indices) -> list[Call]:
        """One update, whose loss and mean Q-value are added to that row of a flattened table."""
        return [*self._update, Call(bind(calls.add_to_row, self._loss_and_mean_q, totals), row)]

    def sync_target(self) -> None:
        values.sync_target(self.weights.values, self._target_weights.values, self.tau)

    def native_sync_target(self) -> Call:
        return Call(bind(values.sync_target, self.weights.values, self._target_weights.values, self.tau))

    def check(self) -> None:
        """Takes up the count of updates after a native loop, and raises if training has diverged."""
        self.updates = self.update_count.item()
        norm, loss = self.norm_and_loss.tolist()
        self._optimizer.check(loss, norm)

    def train(self, gradient_steps: int) -> tuple[float, float]:
        """Makes that many updates. Returns their mean loss and mean Q-value."""
        self.learning_rate[0], self.replay_size[0] = self._optimizer.learning_rate, len(self.replay)
        self.update_count[0], self.replay_added[0] = self.updates, self.replay.added
        self._totals.fill(0)
        done = 0
        while done < gradient_steps:
            self._stopwatch.start()
            if self._python_sampler:
                self._python_sampler.sample_into(self._batch)
            done = self._run(done, done + 1 if self._python_sampler else gradient_steps)
            self.check()
        loss, q = self._totals.tolist()
        return loss / gradient_steps, q / gradient_steps
