"""The distribution of `MultiBinary` actions."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from rlboard.trainer.constants import FORBIDDEN
from rlboard.trainer.distributions.base import Distribution


def _log_probs(logits: Tensor) -> Tensor:
    """The log probabilities of 0 and of 1, along a new last axis."""
    return functional.logsigmoid(torch.stack([-logits, logits], dim=-1))


class Bernoulli(Distribution):
    """Each output is the logit of one switch being on. A mask has two flags for a switch: for 0 and for 1."""

    def sample(self, outputs: NDArray[np.float32], random: np.random.Generator) -> NDArray[Any]:
        """A switch is on if its logit is above logistic noise, which is the logit of a uniform draw."""
        draws = random.random(outputs.shape)
        with np.errstate(divide="ignore"):
            noise = np.maximum(np.log(draws / (1 - draws)), FORBIDDEN / 2)
        return np.asarray(outputs > noise, np.float32)

    def mode(self, outputs: NDArray[np.float32]) -> NDArray[Any]:
        return outputs > 0

    def log_prob_and_entropy(self, outputs: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        log_probs = _log_probs(outputs)
        taken = log_probs.gather(-1, actions.long().unsqueeze(-1))
        return taken.sum(dim=(-2, -1)), -(log_probs.exp() * log_probs).sum(dim=(-2, -1))

    def kl_divergence(self, target: Tensor, outputs: Tensor) -> Tensor:
        target_log_probs = _log_probs(target.detach())
        return (target_log_probs.exp() * (target_log_probs - _log_probs(outputs))).sum(dim=(-2, -1))

    def mask(self, outputs: Tensor, allowed: Tensor) -> Tensor:
        may_be_off, may_be_on = allowed[..., 0::2], allowed[..., 1::2]
        return outputs.masked_fill(~may_be_off, -FORBIDDEN).masked_fill(~may_be_on, FORBIDDEN)

    def mask_array(self, outputs: NDArray[np.float32], allowed: NDArray[np.bool_]) -> NDArray[np.float32]:
        may_be_off, may_be_on = allowed[..., 0::2], allowed[..., 1::2]
        return np.where(may_be_on, np.where(may_be_off, outputs, -FORBIDDEN), FORBIDDEN)
