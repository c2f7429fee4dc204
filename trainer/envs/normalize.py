"""Running normalisation of observations and rewards."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlboard.trainer.constants import NORMALIZE_CLIP, NORMALIZE_EPSILON


class RunningMoments:
    """A running mean and variance, like Stable-Baselines3's `RunningMeanStd` (Chan et al.)."""

    STATE_FIELDS = ("mean", "variance", "count")

    def __init__(self, shape: tuple[int, ...] = ()) -> None:
        self.mean: NDArray[np.float64] = np.zeros(shape)
        self.variance: NDArray[np.float64] = np.ones(shape)
        # A trace of a prior keeps the variance of the first sample above zero.
        self.count = 1e-4

    def update(self, batch: NDArray[Any]) -> None:
        if not len(batch):
            return
        size, total = len(batch), self.count + len(batch)
        shift = batch.mean(axis=0, dtype=np.float64) - self.mean
        squares = self.variance * self.count + batch.var(axis=0, dtype=np.float64) * size
        self.variance = (squares + shift**2 * self.count * size / total) / total
        self.mean = self.mean + shift * size / total
        self.count = total

    def standardise(self, values: NDArray[Any]) -> NDArray[np.float32]:
        """Subtract the mean, divide by the standard deviation, and clip."""
        scaled = (values - self.mean) / np.sqrt(self.variance + NORMALIZE_EPSILON)
        return np.asarray(scaled.clip(-NORMALIZE_CLIP, NORMALIZE_CLIP), np.float32)


class RewardScaler:
    """Divides rewards by the standard deviation of the discounted return. It does not shift them."""

    STATE_FIELDS = ("returns", "moments")

    def __init__(self, n_envs: int, gamma: float) -> None:
        self._gamma = gamma
        self.returns = np.zeros(n_envs)
        self.moments = RunningMoments()

    def scale(
        self, reward: NDArray[np.float32], ended: NDArray[np.bool_], present: NDArray[np.bool_] | None = None
    ) -> NDArray[np.float32]:
        """Scale one step's rewards, after updating the statistics from the rows that are `present`."""
        self.update(reward, ended, present)
        return self.rescale(reward)

    def update(
        self, reward: NDArray[np.float32], ended: NDArray[np.bool_], present: NDArray[np.bool_] | None = None
    ) -> None:
        self.returns = self.returns * self._gamma + reward
        self.moments.update(self.returns if present is None else self.returns[present])
        self.returns[ended] = 0

    def rescale(self, reward: NDArray[np.float32]) -> NDArray[np.float32]:
        """Scale any rewards by the statistics as they are."""
        scaled = reward / np.sqrt(self.moments.variance + NORMALIZE_EPSILON)
        return np.asarray(scaled.clip(-NORMALIZE_CLIP, NORMALIZE_CLIP), np.float32)
