"""The distributions of `Box` actions: a diagonal Gaussian for PPO and A2C, and SAC's squashed one."""

import math
from typing import Any

import numpy as np
import torch
from gymnasium import Space, spaces
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from rlboard.trainer.constants import LOG_SQRT_2PI, LOG_STD_RANGE
from rlboard.trainer.distributions.base import Distribution


class DiagGaussian(Distribution):
    """The outputs are means. Each dimension has a trained standard deviation, the same in every state."""

    def __init__(self, space: Space[Any], log_std_init: float = 0.0) -> None:
        super().__init__(space)
        self.log_std = nn.Parameter(torch.full((spaces.flatdim(space),), log_std_init))

    def sample(self, outputs: NDArray[np.float32], random: np.random.Generator) -> NDArray[Any]:
        std = np.exp(self.log_std.numpy(force=True))
        return np.asarray(outputs + std * random.standard_normal(outputs.shape, dtype=np.float32))

    def mode(self, outputs: NDArray[np.float32]) -> NDArray[Any]:
        return outputs

    def log_prob_and_entropy(self, outputs: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        z = (actions - outputs) / self.log_std.exp()
        log_prob = (-0.5 * z.square() - self.log_std - LOG_SQRT_2PI).sum(dim=-1)
        entropy = (0.5 + LOG_SQRT_2PI + self.log_std).sum()
        return log_prob, entropy.expand_as(log_prob)

    def kl_divergence(self, target: Tensor, outputs: Tensor) -> Tensor:
        # Both sides have the same standard deviation, but only that of `outputs` gets a gradient.
        log_ratio = self.log_std.detach() - self.log_std
        z = (target.detach() - outputs) / self.log_std.exp()
        return (0.5 * ((2 * log_ratio).exp() + z.square() - 1) - log_ratio).sum(dim=-1)


def log_tanh_slope(x: Tensor) -> Tensor:
    """log(1 - tanh(x)^2), in a form that stays finite where tanh rounds to 1."""
    return 2 * (math.log(2) - x - functional.softplus(-2 * x))


def squashed_gaussian(outputs: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """A reparameterised action in (-1, 1), and its log density (Haarnoja et al. 2018, appendix C).

    `outputs` are the means followed by the log standard deviations, and `noise` is standard normal.
    """
    mean, log_std = outputs.chunk(2, dim=-1)
    log_std = log_std.clamp(*LOG_STD_RANGE)
    unsquashed = mean + log_std.exp() * noise
    log_prob = (-0.5 * noise.square() - log_std - LOG_SQRT_2PI - log_tanh_slope(unsquashed)).sum(dim=-1)
    return unsquashed.tanh(), log_prob
