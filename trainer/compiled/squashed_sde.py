"""`SquashedSde.sample` and its gradient, for the compiled SAC and TQC.

The hidden layers are on kernels. What follows them is only as wide as an action, and is done in NumPy.
"""

import math

import numpy as np
from numpy.typing import NDArray

from rlboard.trainer.compiled.networks import FlatWeights, LatentPass, zeros
from rlboard.trainer.constants import LOG_SQRT_2PI
from rlboard.trainer.distributions.squashed_sde import SquashedSde
from rlboard.trainer.distributions.state_dependent import SDE_EPSILON
from rlboard.trainer.kernels.compiling import Matrix

Floats = NDArray[np.float32]


class SdeActions:
    """Samples an action for each row of a pass of the actor, into the last columns of `pairs`.

    `weights` holds both the actor and the distribution, and `draws` the update's standard normal matrix.
    """

    def __init__(
        self,
        distribution: SquashedSde,
        weights: FlatWeights,
        actor: LatentPass,
        draws: Matrix,
        pairs: Matrix,
        log_prob: Matrix,
    ) -> None:
        self._distribution, self._weights, self._actor = distribution, weights, actor
        self._draws, self._log_prob = draws, log_prob
        self._actions = pairs[:, -draws.shape[1] :]
        self._log_std = distribution.log_std.detach().numpy()
        self._squared_features = zeros(*actor.latent.shape)

    def _matrix_std(self) -> tuple[Floats, Floats]:
        """`StateDependentNoise.matrix_std`, and its derivative by `log_std`."""
        log_std = self._log_std
        if not self._distribution.use_expln:
            std = np.exp(log_std)
            return std, std
        below, above = np.exp(np.minimum(log_std, 0)), np.maximum(log_std, 0) + SDE_EPSILON
        is_above = log_std > 0
        return np.where(is_above, np.log1p(above) + 1, below), np.where(is_above, 1 / (1 + above), below)

    def sample(self) -> float:
        """Fills the actions and their log densities, after `forward`. Returns the mean log density."""
        features, limit = self._actor.latent, self._distribution.mean_limit
        self._std, self._std_slope = self._matrix_std()
        np.square(features, out=self._squared_features)
        self._noise = features @ (self._std * self._draws)
        self._variance = self._squared_features @ np.square(self._std) + SDE_EPSILON
        unsquashed = self._actor.outputs.clip(-limit, limit) + self._noise
        self._actions[:] = np.tanh(unsquashed)

        size = np.abs(unsquashed)
        log_slope = 2 * (math.log(2) - size - np.log1p(np.exp(-2 * size)))
        log_normal = -0.5 * (np.square(self._noise) / self._variance + np.log(self._variance)) - LOG_SQRT_2PI
        self._log_prob[:, 0] = (log_normal - log_slope).sum(axis=1)
        return float(self._log_prob.mean())

    def backward(self, d_pairs: Matrix, d_log_prob: float) -> None:
        """Writes the gradient of the actor and of `log_std`, from those of the actions and log densities."""
        actor, actions, features = self._actor, self._actions, self._actor.latent
        std, noise, variance = self._std, self._noise, self._variance
        d_unsquashed = d_pairs[:, -actions.shape[1] :] * (1 - np.square(actions)) + 2 * d_log_prob * actions
        d_mean = d_unsquashed * (np.abs(actor.outputs) <= self._distribution.mean_limit)
        d_noise = d_unsquashed - d_log_prob * noise / variance
        twice_d_variance = d_log_prob * (np.square(noise) / variance - 1) / variance

        d_std = features.T @ d_noise * self._draws + self._squared_features.T @ twice_d_variance * std
        last = actor.output_layer
        self._weights.gradient_of(self._distribution.log_std)[:] = d_std * self._std_slope
        self._weights.gradient_of(last.weight)[:] = d_mean.T @ features
        self._weights.gradient_of(last.bias)[:] = d_mean.sum(axis=0)

        d_features = np.dot(twice_d_variance, np.square(std).T, out=actor.d_latent)
        d_features *= features
        matrices = np.vstack([last.weight.detach().numpy(), (std * self._draws).T])
        d_features += np.hstack([d_mean, d_noise]) @ matrices
        actor.backward_from_latent()
