"""Time-varying EXP3 with multiple plays (Parker-Holder et al. 2021), which picks a category's values."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray


def dependent_round(probabilities: NDArray[np.float64], random: Generator) -> list[int]:
    """Draw distinct arms by systematic sampling, each with its probability. Their sum is how many."""
    order = random.permutation(len(probabilities))
    points = random.random() + np.arange(round(probabilities.sum()))
    indices = np.searchsorted(probabilities[order].cumsum(), points, "right").clip(max=len(probabilities) - 1)
    return [int(arm) for arm in random.permutation(order[indices])]


class Bandit:
    """A bandit whose arms are one parameter's choices. `horizon` is the number of rounds in all."""

    def __init__(self, arms: int, horizon: int) -> None:
        self.weights, self._arms, self._horizon = np.ones(arms), arms, horizon

    def _joint_plays(self, plays: int) -> int:
        """How many distinct arms are drawn at once.

        With no more arms than plays, distinct arms would leave no choice, so each is drawn by itself.
        """
        return plays if plays < self._arms else 1

    def _exploration(self, plays: int) -> float:
        arms = self._arms
        return min(1.0, math.sqrt(arms * math.log(arms / plays) / ((math.e - 1) * plays * self._horizon)))

    def probabilities(self, plays: int) -> NDArray[np.float64]:
        """The probability that each arm is among `plays` distinct ones. Any excess over 1 goes to others."""
        floor = plays * self._exploration(plays) / self._arms
        certain = np.zeros(self._arms, np.bool_)
        while True:
            left = plays - certain.sum() - floor * (~certain).sum()
            probabilities = np.where(certain, 1, floor + left * self.weights / self.weights[~certain].sum())
            if not (probabilities > 1).any():
                return probabilities
            certain |= probabilities > 1

    def play(self, plays: int, random: Generator) -> list[int]:
        """Choose an arm for each of `plays` members."""
        joint = self._joint_plays(plays)
        draws = (dependent_round(self.probabilities(joint), random) for _ in range(plays // joint))
        return [arm for arms in draws for arm in arms]

    def learn(self, gains: Sequence[tuple[int, float]]) -> None:
        """Update the weights from one round's arms, each with its gain from 0 to 1."""
        joint = self._joint_plays(len(gains))
        probabilities, estimate = self.probabilities(joint), np.zeros(self._arms)
        for arm, gain in gains:
            estimate[arm] += gain / probabilities[arm] * joint / len(gains)
        rate = joint * self._exploration(joint) / self._arms
        grown = self.weights * np.exp(np.where(probabilities < 1, rate * estimate, 0))
        # Every arm gets a share of the whole, so that one which was bad can come back when it is good.
        grown += math.e / self._horizon / self._arms * self.weights.sum()
        self.weights = grown / grown.sum()
