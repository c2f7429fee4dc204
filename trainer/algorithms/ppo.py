"""Proximal policy optimisation with the clipped objective (Schulman et al. 2017)."""

import torch
from torch import Tensor
from torch.nn import functional

from rlboard.spec.params import PpoParams
from rlboard.trainer.algorithms.on_policy import Batch, Judged, OnPolicy, Samples
from rlboard.trainer.algorithms.optimise import adam, descend, scheduled, set_learning_rate
from rlboard.trainer.algorithms.protocol import Task

UPDATE_METRICS = ("loss", "policy_loss", "value_loss", "entropy", "approx_kl", "clip_fraction")


def clipped_policy_loss(ratio: Tensor, advantage: Tensor, clip_range: float) -> Tensor:
    """The worse of the plain and the clipped objective, so a large step is never rewarded."""
    return -torch.minimum(ratio * advantage, ratio.clamp(1 - clip_range, 1 + clip_range) * advantage).mean()


def ppo_terms(now: Judged, params: PpoParams, clip_range: float) -> dict[str, Tensor]:
    """The loss and the other `UPDATE_METRICS`, each a mean over the batch."""
    log_ratio = now.log_prob - now.old_log_prob
    ratio, entropy = log_ratio.exp(), now.entropy.mean()
    policy_loss = clipped_policy_loss(ratio, now.advantage, clip_range)
    value_loss = functional.mse_loss(now.value, now.value_target)
    loss = policy_loss + params.vf_coef * value_loss - params.ent_coef * entropy
    with torch.no_grad():
        approx_kl = (ratio - 1 - log_ratio).mean()
        clip_fraction = ((ratio - 1).abs() > clip_range).float().mean()
    values = loss, policy_loss, value_loss, entropy, approx_kl, clip_fraction
    return dict(zip(UPDATE_METRICS, values, strict=True))


class Ppo(OnPolicy[PpoParams]):
    def __init__(self, params: PpoParams, task: Task) -> None:
        super().__init__(params, task)
        self.optimizer = adam(self.parameters, params.learning_rate, eps=1e-5)

    def improve(self, samples: Samples, whole: Batch, progress: float) -> dict[str, float]:
        params = self.params
        learning_rate = scheduled(params.learning_rate, params.learning_rate_schedule, progress)
        clip_range = scheduled(params.clip_range, params.clip_range_schedule, progress)
        set_learning_rate(self.optimizer, learning_rate)
        updates = [
            self._update(self.judge(samples, batch), clip_range)
            for _ in range(params.n_epochs)
            for batch in self.minibatches(whole, params.batch_size)
        ]
        means = torch.stack(updates).mean(dim=0).tolist()
        return {**dict(zip(UPDATE_METRICS, means, strict=True)), "learning_rate": learning_rate}

    def _update(self, now: Judged, clip_range: float) -> Tensor:
        terms = ppo_terms(now, self.params, clip_range)
        descend(terms["loss"], self.optimizer, self.parameters, self.params.max_grad_norm)
        with torch.no_grad():
            return torch.stack(list(terms.values()))
