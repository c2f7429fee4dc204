"""PPO's epochs of minibatches, with no Python for each minibatch."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from rlboard.spec.params import PpoParams
from rlboard.trainer.algorithms.protocol import Metrics
from rlboard.trainer.compiled.native import Call, Repeat, Stopwatch, float_cell, int_cell
from rlboard.trainer.compiled.optimizer import FlatOptimizer
from rlboard.trainer.kernels import buffers, calls
from rlboard.trainer.kernels.compiling import Indices, bind

PPO_METRICS = ("loss", "policy_loss", "value_loss", "entropy", "approx_kl", "clip_fraction")
"""In the order in which `actor_critic_loss` returns them."""

_MOST_SHUFFLED_AT_ONCE = 2**16


class GradientKernels(NamedTuple):
    """The bound kernels that take the steps at `indices` to their gradient. Each takes their count last."""

    indices: Indices
    forward: Sequence[Callable[[int], Any]]
    loss: Callable[[bool, float, int], tuple[float, ...]]
    backward: Sequence[Callable[[int], Any]]


class Epochs:
    """`Ppo.train`'s two loops. It shuffles with the same draws, so it trains on the same minibatches."""

    def __init__(
        self, params: PpoParams, kernels: GradientKernels, optimizer: FlatOptimizer, rollout_size: int
    ) -> None:
        self._n_epochs, self._batch_size, self._optimizer = params.n_epochs, len(kernels.indices), optimizer
        self._epochs_at_once = max(1, min(params.n_epochs, _MOST_SHUFFLED_AT_ONCE // rollout_size))
        self._order = np.zeros(self._epochs_at_once * rollout_size, np.int64)
        self._size, self._clip_range, self._learning_rate = int_cell(), float_cell(), float_cell()
        results, self._totals = np.zeros(1 + len(PPO_METRICS)), np.zeros(len(PPO_METRICS))
        norm, metrics, self._norm_and_loss = results[:1], results[1:], results[:2]

        turn, count, is_late = int_cell(), int_cell(), int_cell()
        self._stopwatch = Stopwatch(is_late)
        steps = [
            Call(bind(buffers.next_minibatch, self._order, kernels.indices), self._size, turn, into=count),
            *(Call(kernel, count) for kernel in kernels.forward),
            Call(kernels.loss, True, self._clip_range, count, into=metrics),
            *(Call(kernel, count) for kernel in kernels.backward),
            optimizer.native_step(self._learning_rate, metrics[:1], norm),
            Call(bind(calls.add_to_row, metrics, self._totals), 0),
            self._stopwatch.lap(),
        ]
        self._run = Repeat(steps, turn, is_late, self._norm_and_loss).run

    def train(self, steps: Indices, random: np.random.Generator, clip_range: float) -> Metrics:
        """Trains on those steps of the rollout. Returns the mean of each metric over the minibatches."""
        size, per_epoch = len(steps), -(-len(steps) // self._batch_size)
        self._size[0], self._clip_range[0] = size, clip_range
        self._learning_rate[0] = self._optimizer.learning_rate
        self._totals.fill(0)
        for first in range(0, self._n_epochs, self._epochs_at_once):
            epochs = min(self._epochs_at_once, self._n_epochs - first)
            order = self._order[: epochs * size].reshape(epochs, size)
            order[:] = steps
            random.permuted(order, axis=1, out=order)
            done = 0
            while done < epochs * per_epoch:
                self._stopwatch.start()
                done = self._run(done, epochs * per_epoch)
                norm, loss = self._norm_and_loss.tolist()
                self._optimizer.check(loss, norm)
        means = self._totals / (self._n_epochs * per_epoch)
        return dict(zip(PPO_METRICS, means.tolist(), strict=True))
