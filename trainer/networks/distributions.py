"""How an actor's outputs become random actions, and how likely those actions were."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

LOG_STD_RANGE = (-20.0, 2.0)
LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)


class Categorical(nn.Module):
    """The outputs are logits."""

    def sample(self, logits: NDArray[np.float32], random: np.random.Generator) -> NDArray[Any]:
        return np.asarray((logits + random.gumbel(size=logits.shape)).argmax(axis=-1))

    def log_prob_and_entropy(self, logits: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        log_probs = logits.log_softmax(dim=-1)
        entropy = -(log_probs.exp() * log_probs).sum(dim=-1)
        return log_probs.gather(-1, actions.unsqueeze(-1)).squeeze(-1), entropy

    def divergence(self, target: Tensor, logits: Tensor) -> Tensor:
        """KL(target || logits) for each row. No gradient reaches the target."""
        wanted = target.detach().log_softmax(dim=-1)
        return (wanted.exp() * (wanted - logits.log_softmax(dim=-1))).sum(dim=-1)


class Gaussian(nn.Module):
    """The outputs are means. Each dimension has a trained spread that does not depend on the state."""

    def __init__(self, size: int, log_std: float) -> None:
        super().__init__()
        self.log_std = nn.Parameter(torch.full((size,), log_std))

    def sample(self, means: NDArray[np.float32], random: np.random.Generator) -> NDArray[Any]:
        std = np.exp(self.log_std.numpy(force=True))
        return np.asarray(means + std * random.standard_normal(means.shape, dtype=np.float32))

    def log_prob_and_entropy(self, means: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        z = (actions - means) / self.log_std.exp()
        log_prob = (-0.5 * z.square() - self.log_std - LOG_SQRT_2PI).sum(dim=-1)
        return log_prob, (0.5 + LOG_SQRT_2PI + self.log_std).sum().expand_as(log_prob)

    def divergence(self, target: Tensor, means: Tensor) -> Tensor:
        """KL(target || means) for each row. No gradient reaches the target, or its side of the spread."""
        log_ratio = self.log_std.detach() - self.log_std
        z = (target.detach() - means) / self.log_std.exp()
        return (0.5 * ((2 * log_ratio).exp() + z.square() - 1) - log_ratio).sum(dim=-1)


def squashed_gaussian(outputs: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """An action in (-1, 1) and its log density, from means followed by log spreads, and standard noise."""
    mean, log_std = outputs.chunk(2, dim=-1)
    log_std = log_std.clamp(*LOG_STD_RANGE)
    raw = mean + log_std.exp() * noise
    # log(1 - tanh(raw)^2), in a form that stays finite where tanh rounds to 1.
    log_slope = 2 * (math.log(2) - raw - functional.softplus(-2 * raw))
    return raw.tanh(), (-0.5 * noise.square() - log_std - LOG_SQRT_2PI - log_slope).sum(dim=-1)
