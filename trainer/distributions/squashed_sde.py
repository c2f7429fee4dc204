"""SAC's and TQC's actions with gSDE: the tanh of a clipped mean plus state-dependent noise."""

import math

from torch import Tensor

from rlboard.trainer.distributions.gaussian import log_tanh_slope
from rlboard.trainer.distributions.state_dependent import StateDependentNoise


class SquashedSde(StateDependentNoise):
    """gSDE as Stable-Baselines3's SAC has it. The noise also trains the features that it is made from.

    Means are clipped to `clip_mean` either side of zero, unless that is 0.
    """

    def __init__(
        self, n_features: int, n_actions: int, log_std_init: float, use_expln: bool, clip_mean: float
    ) -> None:
        super().__init__(n_features, n_actions, log_std_init, use_expln=use_expln, learn_features=True)
        self.mean_limit = clip_mean or math.inf

    def sample(self, mean: Tensor, features: Tensor, draws: Tensor) -> tuple[Tensor, Tensor]:
        """A reparameterised action in (-1, 1), and its log density. All rows share one matrix of `draws`."""
        mean = mean.clamp(-self.mean_limit, self.mean_limit)
        unsquashed = mean + self.noise(features, self.matrices(draws))
        log_prob, _ = self.log_prob_and_entropy(mean, features, unsquashed)
        return unsquashed.tanh(), log_prob - log_tanh_slope(unsquashed).sum(dim=-1)
