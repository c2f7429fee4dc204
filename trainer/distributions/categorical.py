"""The distribution of `Discrete` actions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from rlboard.trainer.constants import FORBIDDEN
from rlboard.trainer.distributions.base import Distribution


class Categorical(Distribution):
    """The outputs are logits."""

    def sample(self, outputs: NDArray[np.float32], random: np.random.Generator) -> NDArray[Any]:
        """The Gumbel-max trick: the largest logit after noise is a draw from the softmax."""
        return np.asarray((outputs + random.gumbel(size=outputs.shape)).argmax(axis=-1))

    def mode(self, outputs: NDArray[np.float32]) -> Any:
        return outputs.argmax()

    def log_prob_and_entropy(self, outputs: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        log_probs = outputs.log_softmax(dim=-1)
        entropy = -(log_probs.exp() * log_probs).sum(dim=-1)
        return log_probs.gather(-1, actions.unsqueeze(-1)).squeeze(-1), entropy

    def kl_divergence(self, target: Tensor, outputs: Tensor) -> Tensor:
        target_log_probs = target.detach().log_softmax(dim=-1)
        return (target_log_probs.exp() * (target_log_probs - outputs.log_softmax(dim=-1))).sum(dim=-1)

    def mask(self, outputs: Tensor, allowed: Tensor) -> Tensor:
        return outputs.masked_fill(~allowed, FORBIDDEN)

    def mask_array(self, outputs: NDArray[np.float32], allowed: NDArray[np.bool_]) -> NDArray[np.float32]:
        return np.where(allowed, outputs, FORBIDDEN)
