"""The distribution of `MultiDiscrete` actions."""

from typing import Any

import numpy as np
import torch
from gymnasium import Space
from numpy.typing import NDArray
from torch import Tensor

from rlboard.env_factory.masks import part_sizes
from rlboard.trainer.distributions.categorical import Categorical


class MultiCategorical(Categorical):
    """An independent `Categorical` for each part of the action. Their logits follow one another."""

    def __init__(self, space: Space[Any], log_std_init: float = 0.0) -> None:
        super().__init__(space)
        self._sizes = part_sizes(space)
        ends = np.cumsum(self._sizes).tolist()
        self._parts = [slice(end - size, end) for size, end in zip(self._sizes, ends, strict=True)]

    def sample(self, outputs: NDArray[np.float32], random: np.random.Generator) -> NDArray[Any]:
        return self.mode(outputs + random.gumbel(size=outputs.shape))

    def mode(self, outputs: NDArray[Any]) -> NDArray[Any]:
        choices = [outputs[..., part].argmax(axis=-1) for part in self._parts]
        return np.stack(choices, axis=-1).astype(np.float32)

    def log_prob_and_entropy(self, outputs: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        of_one_part = super().log_prob_and_entropy
        parts = map(of_one_part, torch.split(outputs, self._sizes, dim=-1), actions.long().unbind(dim=-1))
        log_probs, entropies = zip(*parts, strict=True)
        return torch.stack(log_probs).sum(dim=0), torch.stack(entropies).sum(dim=0)

    def kl_divergence(self, target: Tensor, outputs: Tensor) -> Tensor:
        sides = (torch.split(logits, self._sizes, dim=-1) for logits in (target, outputs))
        return torch.stack(list(map(super().kl_divergence, *sides))).sum(dim=0)
