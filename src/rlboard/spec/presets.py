"""Tuned settings for each algorithm and environment.

Unless marked as ours, the values are those of the RL Baselines3 Zoo, with its target-network interval
converted from environment steps to gradient updates. Its MuJoCo values serve both `-v4` and `-v5`.
"""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Preset:
    """Tuned settings for one algorithm, model and environment. A spec's own values override them."""

    steps: int
    params: dict[str, Any]
    evaluation: dict[str, Any] = field(default_factory=dict)
    env_kwargs: dict[str, Any] = field(default_factory=dict)


def _mujoco(*names: str) -> list[str]:
    return [f"{name}-v{version}" for name in names for version in (4, 5)]


_NORMALIZED = {"normalize_observations": True, "normalize_rewards": True}

_NO_VELOCITY = "rlboard/CartPoleNoVel-v1"
_WALKERS = _mujoco("HalfCheetah", "Hopper", "Walker2d", "Ant")
_SWIMMERS, _HUMANOIDS = _mujoco("Swimmer"), _mujoco("Humanoid")
# `LunarLander-v3` with `continuous: true` is the other one, so both have the presets for continuous actions.
_LANDERS = ("LunarLander-v3", "LunarLanderContinuous-v3")
# A trial is short, and its return is nearly a coin's toss, so ten of them say little.
_MANY_TRIALS = {"episodes": 100, "validation_episodes": 500, "test_episodes": 1000}
_DM_CONTROL = "dmc/*"
_LONG_EPISODES = {"episodes": 5, "validation_episodes": 10, "test_episodes": 30}

# fmt: off
_SMALL_PENDULUM = {"learning_rate": 2e-3, "gamma": 0.98, "net_arch": [64, 64]}
_BOX2D = {"gamma": 0.98, "buffer_size": 200_000, "learning_starts": 10_000}
_CARTPOLE_NO_VELOCITY = {
    "learning_rate": 2e-3, "learning_rate_schedule": "linear", "gamma": 0.98, "gae_lambda": 0.8,
    "n_envs": 16, "n_steps": 32, "batch_size": 256, "n_epochs": 8, **_NORMALIZED,
}

DQN_PRESETS = {
    "CartPole-v1": Preset(50_000, {
        "learning_rate": 2.3e-3, "batch_size": 64, "buffer_size": 100_000, "learning_starts": 1000,
        "train_freq": 256, "gradient_steps": 128, "target_sync_updates": 128, "net_arch": [256, 256],
        "exploration_fraction": 0.16, "exploration_final_eps": 0.04,
    }),
    **dict.fromkeys(("Acrobot-v1", "LunarLander-v3"), Preset(100_000, {
        "learning_rate": 6.3e-4, "batch_size": 128, "buffer_size": 50_000, "learning_starts": 0,
        "train_freq": 4, "gradient_steps": 4, "target_sync_updates": 250, "net_arch": [256, 256],
        "exploration_fraction": 0.12, "exploration_final_eps": 0.1,
    })),
    "MountainCar-v0": Preset(120_000, {
        "learning_rate": 4e-3, "gamma": 0.98, "batch_size": 128, "buffer_size": 10_000,
        "learning_starts": 1000, "train_freq": 16, "gradient_steps": 8, "target_sync_updates": 300,
        "net_arch": [256, 256], "exploration_fraction": 0.2, "exploration_final_eps": 0.07,
    }),
    # Ours, for 15 bits.
    "rlboard/BitFlipping-v0": Preset(20_000, {
        "use_her": True, "learning_rate": 1e-3, "gamma": 0.9, "batch_size": 128, "learning_starts": 1000,
        "target_sync_updates": 100, "net_arch": [256], "exploration_fraction": 0.2,
    }, {"episodes": 50, "validation_episodes": 200, "test_episodes": 500}),
    # Ours. A step of the simulator costs far more than an update, in training and in evaluation.
    "highway-fast-v0": Preset(2500, {
        "learning_rate": 5e-4, "gamma": 0.8, "batch_size": 64, "learning_starts": 200, "train_freq": 1,
        "gradient_steps": 2, "target_sync_updates": 100, "net_arch": [256, 256], "double_q": True,
        "exploration_fraction": 0.3,
    }, {"every": 1250, "episodes": 3, "validation_episodes": 4, "test_episodes": 20}),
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
    **dict.fromkeys(_LANDERS, Preset(1_000_000, {
        "gamma": 0.999, "gae_lambda": 0.98, "ent_coef": 0.01, "n_envs": 16, "n_steps": 1024, "n_epochs": 4,
    })),
    "BipedalWalker-v3": Preset(5_000_000, {"gamma": 0.999, "clip_range": 0.18, "n_envs": 32, **_NORMALIZED}),
    # The Zoo's general values for MuJoCo, and not those that it tuned for single tasks.
    **dict.fromkeys(_WALKERS, Preset(1_000_000, _NORMALIZED)),
    **dict.fromkeys(_SWIMMERS, Preset(1_000_000, {"gamma": 0.9999, **_NORMALIZED})),
    **dict.fromkeys(_HUMANOIDS, Preset(2_000_000, _NORMALIZED)),
    # Ours. The Zoo explores the two continuous classic tasks with state-dependent noise.
    **dict.fromkeys(_mujoco("InvertedPendulum"), Preset(100_000, _NORMALIZED)),
    _DM_CONTROL: Preset(1_000_000, _NORMALIZED, _LONG_EPISODES),
    _NO_VELOCITY: Preset(150_000, _CARTPOLE_NO_VELOCITY),
    "mpe/simple_spread-v4": Preset(100_000, {
        "learning_rate": 2e-3, "learning_rate_schedule": "linear", "gamma": 0.9, "gae_lambda": 0.9,
        "n_envs": 16, "n_steps": 50, "batch_size": 256, "n_epochs": 8, "log_std_init": -0.5, **_NORMALIZED,
    }),
    # A high entropy keeps self-play visiting the positions that a poor opponent leads to.
    "classic/tictactoe-v3": Preset(80_000, {
        "learning_rate": 3e-3, "learning_rate_schedule": "linear", "ent_coef": 0.3, "n_envs": 16,
        "n_steps": 64, "batch_size": 256, "n_epochs": 4, "net_arch": [128, 128], "activation": "relu",
    }, _MANY_TRIALS),
    "Pendulum-v1": Preset(200_000, {
        "learning_rate": 1e-3, "gamma": 0.9, "n_envs": 4, "n_steps": 1024, "normalize_rewards": True,
    }),
    "MountainCarContinuous-v0": Preset(200_000, {
        "learning_rate": 1e-3, "gamma": 0.999, "gae_lambda": 0.98, "n_envs": 16, "n_steps": 256,
        "batch_size": 256, "log_std_init": 1.0, **_NORMALIZED,
    }),
}

A2C_PRESETS = {
    "CartPole-v1": Preset(500_000, {"n_envs": 8}),
    "Acrobot-v1": Preset(500_000, {"n_envs": 16, **_NORMALIZED}),
    "MountainCar-v0": Preset(1_000_000, {"n_envs": 16, **_NORMALIZED}),
    "LunarLander-v3": Preset(200_000, {
        "learning_rate": 8.3e-4, "learning_rate_schedule": "linear", "gamma": 0.995, "ent_coef": 1e-5,
        "n_envs": 8,
    }),
    **dict.fromkeys(_WALKERS, Preset(1_000_000, _NORMALIZED)),
    **dict.fromkeys(_SWIMMERS, Preset(1_000_000, {"gamma": 0.9999, **_NORMALIZED})),
    **dict.fromkeys(_HUMANOIDS, Preset(2_000_000, _NORMALIZED)),
}

TD3_PRESETS = DDPG_PRESETS = {
    "MountainCarContinuous-v0": Preset(300_000, {"noise_type": "ornstein-uhlenbeck", "noise_std": 0.5}),
    # The Zoo's for DDPG, with an update after each step where it makes as many after each episode.
    **dict.fromkeys(_LANDERS, Preset(300_000, _BOX2D)),
    "BipedalWalker-v3": Preset(1_000_000, _BOX2D),
    **dict.fromkeys(_WALKERS, Preset(1_000_000, {"learning_starts": 10_000})),
    _DM_CONTROL: Preset(1_000_000, {"learning_starts": 10_000}, _LONG_EPISODES),
    # Ours.
    "Pendulum-v1": Preset(20_000, {**_SMALL_PENDULUM, "learning_starts": 1000}),
    "rlboard/Tennis-v0": Preset(40_000, {
        "learning_rate": 5e-4, "gamma": 0.97, "tau": 0.01, "net_arch": [128, 128], "batch_size": 128,
        "learning_starts": 5000, "noise_std": 0.2,
    }),
}

SAC_PRESETS = {
    "MountainCarContinuous-v0": Preset(50_000, {
        "gamma": 0.9999, "tau": 0.01, "ent_coef": 0.1, "batch_size": 512, "buffer_size": 50_000,
        "learning_starts": 0, "train_freq": 32, "gradient_steps": 32, "net_arch": [64, 64],
        "use_sde": True, "log_std_init": -3.67, "use_expln": True,
    }),
    "BipedalWalker-v3": Preset(500_000, {
        "learning_rate": 7.3e-4, "gamma": 0.98, "tau": 0.02, "buffer_size": 300_000,
        "learning_starts": 10_000, "train_freq": 64, "gradient_steps": 64, "net_arch": [400, 300],
        "use_sde": True, "use_expln": True,
    }),
    **dict.fromkeys(_LANDERS, Preset(500_000, {
        "learning_rate": 7.3e-4, "learning_rate_schedule": "linear", "tau": 0.01, "learning_starts": 10_000,
        "net_arch": [400, 300],
    })),
    **dict.fromkeys(_WALKERS, Preset(1_000_000, {"learning_starts": 10_000})),
    **dict.fromkeys(_SWIMMERS, Preset(1_000_000, {"gamma": 0.9999, "learning_starts": 10_000})),
    **dict.fromkeys(_HUMANOIDS, Preset(2_000_000, {"learning_starts": 10_000})),
    _DM_CONTROL: Preset(1_000_000, {"learning_starts": 10_000}, _LONG_EPISODES),
    # Ours.
    "Pendulum-v1": Preset(20_000, _SMALL_PENDULUM),
}

TQC_PRESETS = SAC_PRESETS | {
    **dict.fromkeys(_mujoco("Hopper"), Preset(1_000_000, {
        "learning_starts": 10_000, "top_quantiles_to_drop_per_net": 5,
    })),
    **dict.fromkeys(_SWIMMERS, Preset(1_000_000, {"gamma": 0.999, "learning_starts": 10_000})),
}

# The presets for models with memory are all ours.
_TRIALS = {
    "learning_rate": 3e-3, "use_rms_prop": False, "n_envs": 16, "n_steps": 50, "ent_coef": 0.01,
    "first_action_bias": 3.0,
}
# The answer is due for one step only, so a policy that seldom stops fixating never finds it.
_ONE_ANSWER = {"first_action_bias": 1.0, "ent_coef": 0.02, "n_steps": 44, "learning_rate_schedule": "linear"}
# Matching is an exclusive or. Without a layer after the memory, some seeds settle for three cases of four.
_COMPARISON = {"net_arch": [64], "gae_lambda": 0.8}


def _cognitive(params: dict[str, Any]) -> dict[str, Preset]:
    return {
        "rlboard/GoNogo-v0": Preset(300_000, params, _MANY_TRIALS),
        "neurogym/GoNogo-v0": Preset(200_000, params, _MANY_TRIALS),
        "rlboard/DelayMatchSample-v0": Preset(700_000, params | _COMPARISON, _MANY_TRIALS),
        "rlboard/PerceptualDecisionMaking-v0": Preset(500_000, params | _ONE_ANSWER, _MANY_TRIALS),
    }


_RECURRENT, _PLASTIC = ("rnn", "gru", "lstm"), ("mpn", "mpn-frozen")
_PPO_NO_VELOCITY = Preset(150_000, {**_CARTPOLE_NO_VELOCITY, "net_arch": [64]})
_DQN_GO_NOGO = Preset(10_000, {"learning_rate": 2e-3, "utd": 0.1, "learning_starts": 1000}, _MANY_TRIALS)

_HARVEST = "rlboard/Harvest-v0"
_ALL_LEVELS = {"test_env_kwargs": {"num_levels": 0}}
_ONE_STAGE = {"channels": [8], "net_arch": [64]}
# Cobbe et al. (2020). Their hard mode has four workers, and so four times the environments and the batch.
_PROCGEN = {
    "learning_rate": 5e-4, "gamma": 0.999, "ent_coef": 0.01, "n_envs": 64, "n_steps": 256, "batch_size": 2048,
    "n_epochs": 3, "normalize_rewards": True,
}
_FOUR_WORKERS = _PROCGEN | {"n_envs": 256, "batch_size": 8192}

_PPO_PIXELS = {
    "procgen/*Easy-v0": Preset(25_000_000, _PROCGEN, _ALL_LEVELS),
    "procgen/*Hard-v0": Preset(200_000_000, _FOUR_WORKERS, _ALL_LEVELS, env_kwargs={"num_levels": 500}),
    "procgen/*": Preset(200_000_000, _FOUR_WORKERS, _ALL_LEVELS),
    "ALE/*": Preset(10_000_000, {
        "learning_rate": 2.5e-4, "learning_rate_schedule": "linear", "clip_range": 0.1,
        "clip_range_schedule": "linear", "ent_coef": 0.01, "n_envs": 8, "n_steps": 128, "batch_size": 256,
        "n_epochs": 4,
    }, _LONG_EPISODES),
    # PPO's own for continuous control (Schulman et al. 2017), with DrAC's crop.
    "dmc/*-pixels-v0": Preset(1_000_000, {
        "learning_rate_schedule": "linear", "n_envs": 1, "n_steps": 2048, "batch_size": 64, "n_epochs": 10,
        "normalize_rewards": True, "augmentation": "crop",
    }, _LONG_EPISODES),
    # Ours.
    _HARVEST: Preset(20_000, {
        "learning_rate": 1.5e-3, "learning_rate_schedule": "linear", "gamma": 0.8, "gae_lambda": 0.8,
        "ent_coef": 0.02, "n_envs": 32, "n_steps": 16, "batch_size": 128, "n_epochs": 2,
    }, _ALL_LEVELS),
}
_A2C_PIXELS = {
    "ALE/*": Preset(10_000_000, {"ent_coef": 0.01, "vf_coef": 0.25}, _LONG_EPISODES),
    # Ours.
    _HARVEST: Preset(40_000, {
        **_ONE_STAGE, "learning_rate": 1.5e-3, "use_rms_prop": False, "gamma": 0.8, "ent_coef": 0.02,
        "n_steps": 4,
    }, _ALL_LEVELS),
}
_DQN_PIXELS = {
    "ALE/*": Preset(10_000_000, {
        "buffer_size": 100_000, "learning_starts": 100_000, "target_sync_updates": 250,
        "exploration_final_eps": 0.01,
    }, _LONG_EPISODES),
    # Ours.
    _HARVEST: Preset(10_000, {
        **_ONE_STAGE, "learning_rate": 1e-3, "gamma": 0.8, "n_envs": 8, "train_freq": 1,
        "learning_starts": 500, "target_sync_updates": 50, "exploration_fraction": 0.3,
    }, _ALL_LEVELS),
}

# The presets for grids are all ours.
_MINIGRID = {
    "learning_rate": 1e-3, "learning_rate_schedule": "linear", "gamma": 0.97, "ent_coef": 0.01, "n_envs": 16,
    "n_steps": 64,
}
_MINATAR = {
    "learning_rate": 2e-3, "learning_rate_schedule": "linear", "ent_coef": 0.01, "n_envs": 32, "n_steps": 64,
    "batch_size": 256, "n_epochs": 3, "normalize_rewards": True, "channels": [16],
}
# Until it has learned, a policy that takes its most likely action turns on the spot up to the time limit.
_FEW_EPISODES = {"episodes": 5}
_PPO_GRIDS = {
    "MiniGrid-Empty-8x8-v0": Preset(40_000, _MINIGRID, _FEW_EPISODES),
    "MiniGrid-DoorKey-5x5-v0": Preset(80_000, _MINIGRID, _FEW_EPISODES),
    **dict.fromkeys(("MiniGrid-*", "BabyAI-*"), Preset(1_000_000, _MINIGRID | {"gamma": 0.99})),
    **dict.fromkeys(("MinAtar/Breakout-v0", "MinAtar/Breakout-v1"), Preset(200_000, _MINATAR)),
    "MinAtar/*": Preset(5_000_000, _MINATAR),
}

# The presets of the models other than `mlp`, by model and then by environment.
A2C_MODEL_PRESETS = {
    **dict.fromkeys(_RECURRENT, _cognitive(_TRIALS)),
    **dict.fromkeys(_PLASTIC, _cognitive(_TRIALS | {"eta_init": 0.1})),
    "impala": _A2C_PIXELS,
}
PPO_MODEL_PRESETS = {
    **{model: {_NO_VELOCITY: _PPO_NO_VELOCITY} for model in _RECURRENT + _PLASTIC},
    "impala": _PPO_PIXELS,
    "cnn": _PPO_GRIDS,
}
DQN_MODEL_PRESETS = {
    **{model: {"rlboard/GoNogo-v0": _DQN_GO_NOGO} for model in _RECURRENT},
    "impala": _DQN_PIXELS,
}
# fmt: on
