"""Proximal policy optimisation with the clipped objective (Schulman et al. 2017).

`on_policy.py` collects each rollout and estimates its advantages, which is the first half of the paper's
algorithm 1. `Ppo.train` is the second half, for every model and both backends.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional
from torch.optim import Optimizer

from rlboard.spec.params import PpoParams
from rlboard.trainer.algorithms.actor_critic.feedforward import EvaluatedActions, exceeds_kl
from rlboard.trainer.algorithms.on_policy import OnPolicy
from rlboard.trainer.algorithms.optimizers import adam, scheduled
from rlboard.trainer.algorithms.protocol import Metrics, mean_metrics


def clipped_policy_loss(ratio: Tensor, advantage: Tensor, clip_range: float) -> Tensor:
    """Equation 7, negated: the worse of the plain and the clipped objective."""
    clipped_ratio = ratio.clamp(1 - clip_range, 1 + clip_range)
    return -torch.minimum(ratio * advantage, clipped_ratio * advantage).mean()


@dataclass(frozen=True)
class PpoLoss:
    """Equation 9, negated, and the metrics that go with it. Each is a mean over the minibatch."""

    params: PpoParams
    clip_range: float
    clip_range_vf: float | None = None

    def __call__(self, batch: EvaluatedActions) -> dict[str, Tensor]:
        log_ratio = batch.log_prob - batch.old_log_prob
        ratio = log_ratio.exp()
        entropy = batch.entropy.mean()
        policy_loss = clipped_policy_loss(ratio, batch.advantage, self.clip_range)
        value = batch.value
        if self.clip_range_vf is not None:
            assert batch.old_value is not None
            value = batch.old_value + (value - batch.old_value).clamp(-self.clip_range_vf, self.clip_range_vf)
        value_loss = functional.mse_loss(value, batch.returns)
        loss = policy_loss + self.params.vf_coef * value_loss - self.params.ent_coef * entropy
        with torch.no_grad():
            approx_kl = (ratio - 1 - log_ratio).mean()
            clip_fraction = ((ratio - 1).abs() > self.clip_range).float().mean()
        return {
            "loss": loss,
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "entropy": entropy,
            "approx_kl": approx_kl,
            "clip_fraction": clip_fraction,
        }


class Ppo(OnPolicy[PpoParams]):
    """Trains on each rollout for `n_epochs`, in shuffled minibatches, or until it passes `target_kl`."""

    def make_optimizer(self, parameters: list[Tensor]) -> Optimizer:
        return adam(parameters, self.params.learning_rate, eps=1e-5)

    def clip_range(self, progress: float) -> float:
        return scheduled(self.params.clip_range, self.params.clip_range_schedule, progress)

    def clip_range_vf(self, progress: float) -> float | None:
        start = self.params.clip_range_vf
        return None if start is None else scheduled(start, self.params.clip_range_vf_schedule, progress)

    def train(self, progress: float) -> Metrics:
        params = self.params
        loss = PpoLoss(params, self.clip_range(progress), self.clip_range_vf(progress))
        max_kl = 1.5 * params.target_kl if params.target_kl else math.inf
        updates = []
        for _ in range(params.n_epochs):
            for minibatch in self.actor_critic.minibatches(params.batch_size):
                updates.append(self.actor_critic.update(minibatch, loss, max_kl))
                if exceeds_kl(updates[-1], max_kl):
                    return mean_metrics(updates)
        return mean_metrics(updates)
