"""How a saved policy with gSDE explores, for `Policy.act(deterministic=False)`."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rlboard.trainer.distributions.state_dependent import StateDependentNoise
from rlboard.trainer.networks.mlp import Mlp


class SdeSampler:
    """Keeps a noise matrix for each player, until `reset` or for `sde_sample_freq` of its draws."""

    def __init__(self, params: Mapping[str, Any], head: Mlp, n_actions: int, log_std: Tensor | None) -> None:
        n_features = head.sizes[-2]
        if log_std is None or log_std.shape not in ((n_features, n_actions), (n_features, 1)):
            raise ValueError("gSDE's log_std does not fit the network")
        noise = StateDependentNoise(
            n_features, n_actions, full_std=log_std.shape[1] > 1, use_expln=bool(params.get("use_expln"))
        )
        noise.load_state_dict({"log_std": log_std})
        with torch.no_grad():
            self._std = noise.matrix_std().numpy()
        self._period = int(params.get("sde_sample_freq", -1))
        self._matrices: dict[Hashable, tuple[NDArray[np.float32], int]] = {}
        """Each player's matrix, and how often it has been used."""

    def reset(self) -> None:
        self._matrices.clear()

    def noise(
        self, outputs: NDArray[np.float32], player: Hashable, random: np.random.Generator
    ) -> NDArray[np.float32]:
        """The noise of one action. `outputs` end with the network's last hidden layer."""
        matrix, uses = self._matrices.get(player, (None, 0))
        if matrix is None or uses == self._period:
            matrix, uses = self._std * random.standard_normal(self._std.shape, np.float32), 0
        self._matrices[player] = matrix, uses + 1
        return outputs[-len(matrix) :] @ matrix
