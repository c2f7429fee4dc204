"""Truncated quantile critics (Kuznetsov et al. 2020): SAC whose critics predict quantiles of the return.

The targets leave out the highest quantiles, which controls overestimation more finely than a minimum does.
"""

import torch
from torch import Tensor
from torch.nn import functional

from rlboard.spec.params import TqcParams
from rlboard.trainer.algorithms.sac import Sac


def truncated_quantiles(quantiles: Tensor, kept: int) -> Tensor:
    """The lowest of all critics' quantiles: from (critics, batch, quantiles) to (kept, batch)."""
    pooled = quantiles.transpose(0, 1).flatten(1)
    return pooled.sort(dim=1).values[:, :kept].T


def quantile_huber_loss(quantiles: Tensor, targets: Tensor) -> Tensor:
    """The mean over all pairs of one of the `quantiles` and one of the same transition's `targets`.

    Their shapes are (critics, batch, quantiles) and (targets, batch). Quantile i of n is at the level
    (i + 0.5) / n, which is the weight of a target above it. One below it has 1 less that weight.
    """
    count = quantiles.shape[-1]
    levels = (torch.arange(count, device=quantiles.device)[:, None] + 0.5) / count
    predicted = quantiles[..., None].expand(-1, -1, -1, len(targets))
    wanted = targets.T[:, None].expand_as(predicted)
    weights = torch.where(wanted < predicted, 1 - levels, levels)
    return (weights * functional.huber_loss(predicted, wanted, reduction="none")).mean()


class Tqc(Sac[TqcParams]):
    """SAC's actor and temperature, with critics that are trained by quantile regression."""

    @property
    def n_quantiles(self) -> int:
        return self.params.n_quantiles

    @property
    def n_target_quantiles(self) -> int:
        """How many of the pooled quantiles remain as targets."""
        params = self.params
        return params.n_critics * (params.n_quantiles - params.top_quantiles_to_drop_per_net)

    def value_for_targets(self, q_values: Tensor) -> Tensor:
        return truncated_quantiles(q_values, self.n_target_quantiles)

    def value_for_actor(self, q_values: Tensor) -> Tensor:
        """The mean of every critic's quantiles. None is dropped here."""
        return q_values.mean(dim=(0, 2))

    def critic_loss(self, q_values: Tensor, target: Tensor) -> Tensor:
        return quantile_huber_loss(q_values, target)
