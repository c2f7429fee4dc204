"""Time-varying EXP3 with multiple plays (Parker-Holder et al. 2021), which picks a category's values."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray


def dependent_round(chances: NDArray[np.float64], random: Generator) -> list[int]:
    """As many different arms as the chances add up to, each with its chance: one random comb over them."""
    order = random.permutation(len(chances))
    teeth = random.random() + np.arange(round(chances.sum()))
    places = np.searchsorted(chances[order].cumsum(), teeth, "right").clip(max=len(chances) - 1)
    return [int(arm) for arm in random.permutation(order[places])]


class Bandit:
    def __init__(self, arms: int, horizon: int) -> None:
        self.weights, self._arms, self._horizon = np.ones(arms), arms, horizon

    def _together(self, plays: int) -> int:
        """With no more arms than plays, different arms would leave no choice, so each is drawn by itself."""
        return plays if plays < self._arms else 1

    def _exploration(self, plays: int) -> float:
        arms = self._arms
        return min(1.0, math.sqrt(arms * math.log(arms / plays) / ((math.e - 1) * plays * self._horizon)))

    def chances(self, plays: int) -> NDArray[np.float64]:
        """That each arm is among `plays` different ones. What one would have above 1 goes to others."""
        share = self._exploration(plays)
        floor, sure = plays * share / self._arms, np.zeros(self._arms, np.bool_)
        while True:
            left = plays - sure.sum() - floor * (~sure).sum()
            chances = np.where(sure, 1, floor + left * self.weights / self.weights[~sure].sum())
            if not (chances > 1).any():
                return chances
            sure |= chances > 1

    def play(self, plays: int, random: Generator) -> list[int]:
        together = self._together(plays)
        return [
            arm for _ in range(plays // together) for arm in dependent_round(self.chances(together), random)
        ]

    def learn(self, gains: Sequence[tuple[int, float]]) -> None:
        """From one round's arms, each with its gain from 0 to 1."""
        together = self._together(len(gains))
        chances, estimate = self.chances(together), np.zeros(self._arms)
        for arm, gain in gains:
            estimate[arm] += gain / chances[arm] * together / len(gains)
        rate = together * self._exploration(together) / self._arms
        grown = self.weights * np.exp(np.where(chances < 1, rate * estimate, 0))
        # Every arm gets a share of the whole, so that one which was bad can come back when it is good.
        grown += math.e / self._horizon / self._arms * self.weights.sum()
        self.weights = grown / grown.sum()
