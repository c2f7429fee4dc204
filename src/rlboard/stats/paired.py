"""The difference of some seeds from a fixed policy on the same episodes, and its interval.

The differences form a table with a row for each seed and a column for each episode. Other seeds would move
its rows, and other episodes its columns, so the variance of its mean has a part for each, as in a two-way
analysis of variance with random effects. Each part is scaled by Student's t with its own degrees of freedom
(Banerjee's interval), which keeps its coverage with two or three seeds.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlboard.stats.confidence_intervals import ALPHA

_ROUNDING = 1e-12


class PairedDifference(NamedTuple):
    """The mean of a table of differences, and the two parts of that mean's variance."""

    mean: float
    seeds: int
    episodes: int
    seed_variance: float
    """The variance of the seeds' own means, over their number. It is 0 for one seed."""
    episode_variance: float
    """What the episodes add to that, because they favour or harm all seeds alike."""

    @classmethod
    def of(cls, differences: NDArray[np.float64]) -> "PairedDifference":
        seeds, episodes = differences.shape
        mean = float(differences.mean())
        by_seed, by_episode = differences.mean(axis=1), differences.mean(axis=0)
        seed_variance = float(by_seed.var(ddof=1)) / seeds if seeds > 1 else 0.0
        episode_variance = float(by_episode.var(ddof=1)) / episodes if episodes > 1 else 0.0
        if seeds > 1 and episodes > 1:
            # Noise in single cells shows in the rows' means and in the columns', and must count only once.
            residuals = differences - by_seed[:, None] - by_episode + mean
            noise = float(np.square(residuals).sum()) / ((seeds - 1) * (episodes - 1))
            episode_variance = max(episode_variance - noise / (seeds * episodes), 0.0)
        if math.sqrt(seed_variance + episode_variance) <= _ROUNDING * abs(mean):
            seed_variance = episode_variance = 0.0
        return cls(mean, seeds, episodes, seed_variance, episode_variance)

    def half_width(self, alpha: float = ALPHA) -> float:
        """Half the width of the interval that misses the true difference at most this often."""
        from scipy.special import stdtrit

        parts = ((self.seed_variance, self.seeds), (self.episode_variance, self.episodes))
        return math.sqrt(
            sum(stdtrit(n - 1, 1 - alpha / 2) ** 2 * variance for variance, n in parts if variance)
        )

    def interval(self, alpha: float = ALPHA) -> tuple[float, float] | None:
        """The interval, 95% by default. There is none if the differences show no variation."""
        half = self.half_width(alpha)
        return (self.mean - half, self.mean + half) if half else None
