"""Advantage actor-critic: the synchronous form of A3C (Mnih et al. 2016)."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from rlboard.spec.params import A2cParams
from rlboard.trainer.algorithms.on_policy import Batch, Judged, OnPolicy, Samples
from rlboard.trainer.algorithms.optimise import adam, descend, rms_prop, scheduled, set_learning_rate
from rlboard.trainer.algorithms.protocol import Task


def policy_gradient_loss(log_prob: Tensor, advantage: Tensor) -> Tensor:
    """Its gradient makes each action likelier in proportion to its advantage."""
    return -(log_prob * advantage).mean()


def a2c_terms(now: Judged, params: A2cParams) -> dict[str, Tensor]:
    """The loss and its parts, each a mean over the batch."""
    policy_loss = policy_gradient_loss(now.log_prob, now.advantage)
    value_loss = functional.mse_loss(now.value, now.value_target)
    entropy = now.entropy.mean()
    loss = policy_loss + params.vf_coef * value_loss - params.ent_coef * entropy
    return {"loss": loss, "policy_loss": policy_loss, "value_loss": value_loss, "entropy": entropy}


def a2c_optimizer(parameters: Sequence[Tensor], params: A2cParams) -> torch.optim.Optimizer:
    if params.use_rms_prop:
        return rms_prop(parameters, params.learning_rate)
    return adam(parameters, params.learning_rate, eps=1e-5)


class A2c(OnPolicy[A2cParams]):
    def __init__(self, params: A2cParams, task: Task) -> None:
        super().__init__(params, task)
        self.optimizer = a2c_optimizer(self.parameters, params)

    def improve(self, samples: Samples, whole: Batch, progress: float) -> dict[str, float]:
        """One step on the whole rollout."""
        params = self.params
        learning_rate = scheduled(params.learning_rate, params.learning_rate_schedule, progress)
        set_learning_rate(self.optimizer, learning_rate)
        terms = a2c_terms(self.judge(samples, whole), params)
        descend(terms["loss"], self.optimizer, self.parameters, params.max_grad_norm)
        return {**{name: each.item() for name, each in terms.items()}, "learning_rate": learning_rate}
