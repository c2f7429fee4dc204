"""Each built-in algorithm's default search space, which a `tpe` sweep uses when it is given none.

A space is written as in a sweep's spec. The ranges follow the RL Baselines3 Zoo's, narrowed to the
parameters that matter most, since a few dozen trials cannot search more than about ten.
"""

from typing import Any

from rlboard.spec.models import ModelInputs

SearchSpace = dict[str, Any]

FOR_CONTINUOUS_ACTIONS = ("log_std_init",)
"""Parameters that have no effect unless the action space is a `Box`."""

_BOTH = [False, True]
_GAMMA = [0.9, 0.95, 0.98, 0.99, 0.995, 0.999]
_MEMORY_SIZE = {"hidden_dim": [32, 64, 128]}
_NETWORK_SIZE = {"net_arch": [[64, 64], [128, 128], [256, 256]]}

_ON_POLICY: SearchSpace = {
    "learning_rate": {"log_uniform": [3e-5, 5e-3]},
    "gamma": _GAMMA,
    "gae_lambda": [0.8, 0.9, 0.95, 0.98, 1.0],
    "ent_coef": {"log_uniform": [1e-5, 0.1]},
    "log_std_init": {"uniform": [-2.0, 0.5]},
    "normalize_rewards": _BOTH,
}
_NORMALIZATION = {"normalize_observations": _BOTH}

PPO_SPACE = _ON_POLICY | _NORMALIZATION
PPO_SPACE |= {
    "n_steps": [32, 64, 128, 256, 512, 1024, 2048],
    "batch_size": [64, 128, 256, 512],
    "n_epochs": [3, 5, 10, 20],
}
# With convolutions, the rollout and the batch are left at the preset's, which were chosen to fit in memory.
_PPO_CONVOLUTIONS = _ON_POLICY | {"n_epochs": [2, 3, 4, 8], "clip_range": [0.1, 0.2, 0.3]}
PPO_SPACES: dict[ModelInputs, SearchSpace] = {
    "sequences": _ON_POLICY | _NORMALIZATION | _MEMORY_SIZE | {"n_epochs": [2, 4, 8]},
    "images": _PPO_CONVOLUTIONS | {"learning_rate": {"log_uniform": [3e-5, 2e-3]}},
    "grids": _PPO_CONVOLUTIONS,
}

_A2C = _ON_POLICY | {"learning_rate": {"log_uniform": [1e-4, 1e-2]}, "normalize_advantage": _BOTH}
_A2C_ROLLOUT = {"n_steps": [5, 8, 16, 32, 64]}
A2C_SPACE = _A2C | _NORMALIZATION | _A2C_ROLLOUT
A2C_SPACES: dict[ModelInputs, SearchSpace] = {
    "sequences": _A2C | _NORMALIZATION | _MEMORY_SIZE,
    "images": _A2C | {"learning_rate": {"log_uniform": [5e-5, 3e-3]}, "n_steps": [5, 8, 16]},
    "grids": _A2C | _A2C_ROLLOUT,
}

_DQN: SearchSpace = {
    "learning_rate": {"log_uniform": [5e-5, 5e-3]},
    "gamma": _GAMMA,
    "target_sync_updates": [25, 50, 100, 250, 500, 1000],
    "exploration_fraction": {"uniform": [0.05, 0.5]},
    "exploration_final_eps": {"log_uniform": [0.01, 0.2]},
    "double_q": _BOTH,
}
DQN_SPACE = _DQN | _NETWORK_SIZE | {"batch_size": [32, 64, 128, 256]}
DQN_SPACES: dict[ModelInputs, SearchSpace] = {
    "sequences": _DQN | _MEMORY_SIZE,
    "images": _DQN | {"learning_rate": {"log_uniform": [3e-5, 2e-3]}},
    "grids": _DQN | {"batch_size": [32, 64, 128]},
}

_CONTINUOUS: SearchSpace = {
    "learning_rate": {"log_uniform": [1e-4, 5e-3]},
    "gamma": _GAMMA,
    "tau": {"log_uniform": [0.001, 0.05]},
    "batch_size": [64, 128, 256, 512],
    **_NETWORK_SIZE,
}
DDPG_SPACE = _CONTINUOUS | {
    "noise_type": ["normal", "ornstein-uhlenbeck"],
    "noise_std": {"log_uniform": [0.05, 0.6]},
}
TD3_SPACE = DDPG_SPACE | {"target_policy_noise": [0.1, 0.2, 0.3]}
SAC_SPACE = _CONTINUOUS | {"ent_coef": ["auto", 0.01, 0.05, 0.2]}
TQC_SPACE = SAC_SPACE | {"top_quantiles_to_drop_per_net": [0, 1, 2, 3, 5]}
