"""The arithmetic of TQC on kernels."""

import numpy as np

from rlboard.spec.params import TqcParams
from rlboard.trainer.algorithms.protocol import Metrics, Task
from rlboard.trainer.algorithms.tqc import Tqc
from rlboard.trainer.compiled.continuous import CompiledSac
from rlboard.trainer.compiled.networks import zeros
from rlboard.trainer.kernels import quantiles
from rlboard.trainer.kernels.compiling import bind


class CompiledTqc(CompiledSac[TqcParams], Tqc):
    """`Tqc` on kernels. `_next_value` has a column for each quantile that is kept."""

    def __init__(self, params: TqcParams, task: Task) -> None:
        super().__init__(params, task)
        batch_size = params.batch_size
        self._pooled = zeros(batch_size, params.n_critics * params.n_quantiles)
        self._next_value = zeros(batch_size, self.n_target_quantiles)
        self._targets = zeros(self.n_target_quantiles, batch_size)
        scratch = zeros(batch_size), zeros(batch_size)
        self._quantile_losses = [
            bind(quantiles.quantile_huber_loss, self._targets, q.outputs, q.d_outputs, *scratch)
            for q in self._critics
        ]

    def _value_next_pairs(self) -> None:
        for target in self._critic_targets:
            target.forward(self.params.batch_size)
        np.concatenate([target.outputs for target in self._critic_targets], axis=1, out=self._pooled)
        self._pooled.sort(axis=1)
        self._next_value[:] = self._pooled[:, : self.n_target_quantiles]

    def _fit_critics(self, scale: float) -> Metrics:
        """The loss is a mean over the critics, so SAC's `scale` has no part in it."""
        batch, targets = self._sampler.batch, self._targets
        np.multiply(self._next_value.T, self.discount, out=targets)
        targets[:, batch.terminated] = 0
        targets += batch.reward
        return self._step_critics(self._quantile_losses, 1 / len(self._critics))

    def _critics_to_actions(self) -> float:
        batch_size, loss = self.params.batch_size, 0.0
        weight = -1 / self._pooled.size
        for critic in self._critics:
            loss += weight * float(critic.outputs.sum())
            critic.d_outputs.fill(weight)
            critic.backward_to_inputs(batch_size)
            self._d_pairs += critic.d_inputs
        return loss
