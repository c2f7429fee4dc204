"""Generalised state-dependent exploration, gSDE (Raffin et al. 2021).

An action's noise is the actor's last hidden layer times a random matrix. The matrix is kept for some steps,
so the noise is a smooth function of the state.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rlboard.trainer.constants import LOG_SQRT_2PI

SDE_EPSILON = 1e-6
"""Added to an action's variance, which would be zero where all the features are."""


class StateDependentNoise(nn.Module):
    """The trained part of Stable-Baselines3's `StateDependentNoiseDistribution`. It draws nothing itself.

    `log_std` has the shape (features, actions), or (features, 1) without `full_std`. With `learn_features`,
    as in SAC, gradients reach the features through the noise.
    """

    def __init__(
        self,
        n_features: int,
        n_actions: int,
        log_std_init: float = 0.0,
        *,
        full_std: bool = True,
        use_expln: bool = False,
        learn_features: bool = False,
    ) -> None:
        super().__init__()
        self.shape = (n_features, n_actions)
        self.use_expln, self.learn_features = use_expln, learn_features
        self.log_std = nn.Parameter(torch.full((n_features, n_actions if full_std else 1), log_std_init))

    def matrix_std(self) -> Tensor:
        """The standard deviation of each entry of the matrix. `use_expln` makes it grow slowly above 1."""
        log_std = self.log_std
        if not self.use_expln:
            return log_std.exp().expand(self.shape)
        slow_growth = (log_std.clamp(min=0) + SDE_EPSILON).log1p() + 1
        return torch.where(log_std > 0, slow_growth, log_std.clamp(max=0).exp()).expand(self.shape)

    def matrices(self, draws: Tensor) -> Tensor:
        """Noise matrices from standard normal `draws`, whose last two axes are `shape`."""
        return self.matrix_std() * draws

    def noise(self, features: Tensor, matrices: Tensor) -> Tensor:
        """The noise for each row of features, from one matrix for all rows, or from one for each."""
        features = self._features(features)
        return features @ matrices if matrices.ndim == 2 else (features.unsqueeze(1) @ matrices).squeeze(1)

    def action_std(self, features: Tensor) -> Tensor:
        """The standard deviation of each row's noise, over all the matrices that might be drawn."""
        return (self._features(features).square() @ self.matrix_std().square() + SDE_EPSILON).sqrt()

    def log_prob_and_entropy(self, mean: Tensor, features: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """For each row: the log density of its action before any squashing, and the entropy."""
        std = self.action_std(features)
        log_std, z = std.log(), (actions - mean) / std
        log_prob = (-0.5 * z.square() - log_std - LOG_SQRT_2PI).sum(dim=-1)
        return log_prob, (0.5 + LOG_SQRT_2PI + log_std).sum(dim=-1)

    def _features(self, features: Tensor) -> Tensor:
        return features if self.learn_features else features.detach()


class ExplorationMatrices:
    """The noise matrix that each copy of the environment acts with. It is saved in full checkpoints."""

    STATE_FIELDS = ("values",)

    def __init__(self, noise: StateDependentNoise, rows: int) -> None:
        self._noise = noise
        self.values = np.zeros((rows, *noise.shape), np.float32)

    def resample(self, random: np.random.Generator) -> None:
        """Draw new matrices, as Stable-Baselines3's `reset_noise` does."""
        random.standard_normal(dtype=np.float32, out=self.values)
        self.values *= self._noise.matrix_std().numpy(force=True)

    def noise(self, features: NDArray[np.float32]) -> NDArray[np.float32]:
        """The noise of each copy's action."""
        return np.asarray((features[:, np.newaxis] @ self.values)[:, 0])
