"""Advantage actor-critic: the synchronous form of A3C (Mnih et al. 2016)."""

import torch
from torch import Tensor
from torch.nn import functional

from rlboard.spec.params import A2cParams
from rlboard.trainer.algorithms.on_policy import Batch, OnPolicy, Samples
from rlboard.trainer.algorithms.optimise import adam, descend, scheduled, set_learning_rate
from rlboard.trainer.algorithms.protocol import Task


def policy_gradient_loss(log_prob: Tensor, advantage: Tensor) -> Tensor:
    """Its gradient makes each action likelier in proportion to its advantage."""
    return -(log_prob * advantage).mean()


class A2c(OnPolicy[A2cParams]):
    def __init__(self, params: A2cParams, task: Task) -> None:
        super().__init__(params, task)
        self.optimizer = (
            torch.optim.RMSprop(self.parameters, params.learning_rate, alpha=0.99, eps=1e-5, foreach=True)
            if params.use_rms_prop
            else adam(self.parameters, params.learning_rate, eps=1e-5)
        )

    def improve(self, samples: Samples, whole: Batch, progress: float) -> dict[str, float]:
        """One step on the whole rollout."""
        params = self.params
        learning_rate = scheduled(params.learning_rate, params.learning_rate_schedule, progress)
        set_learning_rate(self.optimizer, learning_rate)
        now = self.judge(samples, whole)
        policy_loss = policy_gradient_loss(now.log_prob, now.advantage)
        value_loss = functional.mse_loss(now.value, now.value_target)
        entropy = now.entropy.mean()
        loss = policy_loss + params.vf_coef * value_loss - params.ent_coef * entropy
        return {
            "loss": descend(loss, self.optimizer, self.parameters, params.max_grad_norm),
            "policy_loss": policy_loss.item(),
            "value_loss": value_loss.item(),
            "entropy": entropy.item(),
            "learning_rate": learning_rate,
        }
