"""A new action distribution, as a contributor would write one."""

import numpy as np
import torch

from rlboard.trainer.distributions.base import Distribution


class Bernoulli(Distribution):
    """One logit for each switch of a `MultiBinary` space."""

    def sample(self, outputs, random):
        return (outputs + random.logistic(size=outputs.shape) > 0).astype(np.float32)

    def mode(self, outputs):
        return outputs > 0

    def log_prob_and_entropy(self, outputs, actions):
        switches = torch.distributions.Bernoulli(logits=outputs)
        return switches.log_prob(actions).sum(dim=-1), switches.entropy().sum(dim=-1)

    def kl_divergence(self, target, outputs):
        pair = (torch.distributions.Bernoulli(logits=logits) for logits in (target.detach(), outputs))
        return torch.distributions.kl_divergence(*pair).sum(dim=-1)
