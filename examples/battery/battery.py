"""A home with a battery, on a tariff whose price changes every hour. An episode is one day."""

import csv
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

SELL, WAIT, BUY = -1, 0, 1
HOURS = 24
FORECAST_HOURS = 12
CAPACITY_KWH = 10.0
KWH_AN_HOUR = 2.5
EFFICIENCY = 0.9

Observation = dict[str, NDArray[np.float32]]


class HomeBattery(gymnasium.Env):
    """Each hour, the battery buys, waits or sells. It starts the day empty.

    `info["cost"]` is the hour's bill in euros, and the reward is what the battery saved on it.
    `wear` is what each stored kWh takes off the battery's value.
    """

    def __init__(self, prices_csv: str, wear: float = 0.02) -> None:
        with open(prices_csv, newline="") as file:
            rows = list(csv.DictReader(file))
        self.prices = np.array([float(row["price"]) for row in rows]).reshape(-1, HOURS)
        self.demands = np.array([float(row["demand"]) for row in rows]).reshape(-1, HOURS)
        self.wear = wear
        self.action_space = spaces.Discrete(3, start=SELL)
        self.observation_space = spaces.Dict(
            hour=spaces.Box(0, HOURS),
            stored=spaces.Box(0, CAPACITY_KWH),
            price=spaces.Box(-1, 2),
            coming=spaces.Box(-2, 2, shape=(FORECAST_HOURS,)),
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self.day = options["day"] if options else self.np_random.integers(len(self.prices))
        self.hour, self.stored = 0, 0.0
        return self.observe(), {}

    def step(self, action: int) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        price = self.prices[self.day, self.hour]
        battery_cost = 0.0
        if action == BUY:
            battery_cost = KWH_AN_HOUR * (price + self.wear)
        elif action == SELL:
            battery_cost = -KWH_AN_HOUR * EFFICIENCY * price
        cost = self.demands[self.day, self.hour] * price + battery_cost
        self.stored += action * KWH_AN_HOUR
        self.hour += 1
        return self.observe(), -battery_cost, self.hour == HOURS, False, {"cost": cost}

    def action_masks(self) -> NDArray[np.bool_]:
        """An empty battery cannot sell, and a full one cannot buy."""
        return np.array([self.stored > 0, True, self.stored < CAPACITY_KWH])

    def observe(self) -> Observation:
        """`coming` is how far the next hours' prices lie above this one. Tariffs publish them a day ahead."""
        hours = np.minimum(self.hour + np.arange(FORECAST_HOURS + 1), HOURS - 1)
        prices = self.prices[self.day, hours].astype(np.float32)
        return {
            "hour": np.array([self.hour], np.float32),
            "stored": np.array([self.stored], np.float32),
            "price": prices[:1],
            "coming": prices[1:] - prices[0],
        }
