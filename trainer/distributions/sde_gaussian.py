"""The distribution of `Box` actions in PPO and A2C with `use_sde`."""

from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray
from torch import Tensor

from rlboard.spec.params import OnPolicyParams
from rlboard.trainer.distributions.base import Distribution
from rlboard.trainer.distributions.state_dependent import ExplorationMatrices, StateDependentNoise


class SdeGaussian(Distribution):
    """A Gaussian whose deviations depend on the state. Its outputs are the means, and then the features.

    They come from a network that `with_latent` has made. `sample` draws nothing, and uses the `matrices`.
    """

    def __init__(self, space: Space[Any], n_features: int, rows: int, params: OnPolicyParams) -> None:
        super().__init__(space)
        self._n_actions = spaces.flatdim(space)
        noise = StateDependentNoise(
            n_features,
            self._n_actions,
            params.log_std_init,
            full_std=params.full_std,
            use_expln=params.use_expln,
        )
        # Not a submodule, so that the one tensor is stored as `distribution.log_std`, as it is without gSDE.
        self.log_std = noise.log_std
        self._action_std, self._log_prob_and_entropy = noise.action_std, noise.log_prob_and_entropy
        self.matrices = ExplorationMatrices(noise, rows)

    def sample(self, outputs: NDArray[np.float32], random: np.random.Generator) -> NDArray[Any]:
        mean, features = outputs[:, : self._n_actions], outputs[:, self._n_actions :]
        return mean + self.matrices.noise(features)

    def mode(self, outputs: NDArray[np.float32]) -> NDArray[Any]:
        return outputs[: self._n_actions]

    def log_prob_and_entropy(self, outputs: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        mean, features = outputs.tensor_split([self._n_actions], dim=-1)
        return self._log_prob_and_entropy(mean, features, actions)

    def kl_divergence(self, target: Tensor, outputs: Tensor) -> Tensor:
        target_mean, target_features = target.detach().tensor_split([self._n_actions], dim=-1)
        mean, features = outputs.tensor_split([self._n_actions], dim=-1)
        std = self._action_std(features)
        ratio, z = self._action_std(target_features).detach() / std, (target_mean - mean) / std
        return (0.5 * (ratio.square() + z.square() - 1) - ratio.log()).sum(dim=-1)
