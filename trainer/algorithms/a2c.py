"""Advantage actor-critic: the synchronous form of A3C (Mnih et al. 2016)."""

from torch import Tensor
from torch.nn import functional
from torch.optim import Optimizer

from rlboard.spec.params import A2cParams
from rlboard.trainer.algorithms.actor_critic.feedforward import EvaluatedActions
from rlboard.trainer.algorithms.on_policy import OnPolicy
from rlboard.trainer.algorithms.optimizers import adam, rms_prop
from rlboard.trainer.algorithms.protocol import Metrics


def policy_gradient_loss(log_prob: Tensor, advantage: Tensor) -> Tensor:
    """The loss whose gradient makes each action likelier in proportion to its advantage."""
    return -(log_prob * advantage).mean()


class A2c(OnPolicy[A2cParams]):
    """Takes one gradient step on each whole rollout."""

    def make_optimizer(self, parameters: list[Tensor]) -> Optimizer:
        if self.params.use_rms_prop:
            return rms_prop(parameters, self.params.learning_rate)
        return adam(parameters, self.params.learning_rate, eps=1e-5)

    def loss(self, batch: EvaluatedActions) -> dict[str, Tensor]:
        """The loss and its parts, each a mean over the batch."""
        policy_loss = policy_gradient_loss(batch.log_prob, batch.advantage)
        value_loss = functional.mse_loss(batch.value, batch.returns)
        entropy = batch.entropy.mean()
        loss = policy_loss + self.params.vf_coef * value_loss - self.params.ent_coef * entropy
        return {"loss": loss, "policy_loss": policy_loss, "value_loss": value_loss, "entropy": entropy}

    def train(self, progress: float) -> Metrics:
        return self.actor_critic.update(self.actor_critic.whole_rollout, self.loss)
