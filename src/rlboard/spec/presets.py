"""Tuned settings for each algorithm and environment.

Unless marked, the values are those of the RL Baselines3 Zoo, with its target-network interval
converted from environment steps to gradient updates.
"""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Preset:
    steps: int
    params: dict[str, Any]


_NORMALIZED = {"normalize_observations": True, "normalize_rewards": True}

# fmt: off
DQN_PRESETS = {
    "CartPole-v1": Preset(50_000, {
        "learning_rate": 2.3e-3, "batch_size": 64, "buffer_size": 100_000, "learning_starts": 1000,
        "train_freq": 256, "gradient_steps": 128, "target_sync_updates": 128, "net_arch": [256, 256],
        "exploration_fraction": 0.16, "exploration_final_eps": 0.04,
    }),
    "Acrobot-v1": Preset(100_000, {
        "learning_rate": 6.3e-4, "batch_size": 128, "buffer_size": 50_000, "learning_starts": 0,
        "train_freq": 4, "gradient_steps": 4, "target_sync_updates": 250, "net_arch": [256, 256],
        "exploration_fraction": 0.12, "exploration_final_eps": 0.1,
    }),
    "MountainCar-v0": Preset(120_000, {
        "learning_rate": 4e-3, "gamma": 0.98, "batch_size": 128, "buffer_size": 10_000,
        "learning_starts": 1000, "train_freq": 16, "gradient_steps": 8, "target_sync_updates": 300,
        "net_arch": [256, 256], "exploration_fraction": 0.2, "exploration_final_eps": 0.07,
    }),
}

PPO_PRESETS = {
    "CartPole-v1": Preset(100_000, {
        "learning_rate": 1e-3, "learning_rate_schedule": "linear", "clip_range_schedule": "linear",
        "gamma": 0.98, "gae_lambda": 0.8, "n_envs": 8, "n_steps": 32, "batch_size": 256, "n_epochs": 20,
    }),
    "Acrobot-v1": Preset(1_000_000, {
        "gae_lambda": 0.94, "n_envs": 16, "n_steps": 256, "n_epochs": 4, **_NORMALIZED,
    }),
    "MountainCar-v0": Preset(1_000_000, {
        "gae_lambda": 0.98, "n_envs": 16, "n_steps": 16, "n_epochs": 4, **_NORMALIZED,
    }),
    # The Zoo explores these two with state-dependent noise. These values are for plain Gaussian noise.
    "Pendulum-v1": Preset(200_000, {
        "learning_rate": 1e-3, "gamma": 0.9, "n_envs": 4, "n_steps": 1024, "normalize_rewards": True,
    }),
    "MountainCarContinuous-v0": Preset(200_000, {
        "learning_rate": 1e-3, "gamma": 0.999, "gae_lambda": 0.98, "n_envs": 16, "n_steps": 256,
        "batch_size": 256, "log_std_init": 1.0, **_NORMALIZED,
    }),
}
# fmt: on
