"""What Stable-Baselines3 2.9 takes, and what it does where an entry says nothing.

A test holds these tables to the signatures of the installed library.
"""

from typing import Any, NamedTuple


class Sb3Algorithm(NamedTuple):
    """The defaults of one of SB3's algorithms, under SB3's names."""

    arguments: dict[str, Any]
    policy_kwargs: dict[str, Any]


_ON_POLICY = {"gamma": 0.99, "ent_coef": 0.0, "vf_coef": 0.5, "max_grad_norm": 0.5}
_ON_POLICY_OPTIONS = {"use_sde": False, "sde_sample_freq": -1}
_ROLLOUT_BUFFER = {"rollout_buffer_class": None, "rollout_buffer_kwargs": None}
_PPO = {
    **_ON_POLICY,
    **_ON_POLICY_OPTIONS,
    "learning_rate": 3e-4,
    "n_steps": 2048,
    "batch_size": 64,
    "n_epochs": 10,
    "gae_lambda": 0.95,
    "clip_range": 0.2,
    "clip_range_vf": None,
    "normalize_advantage": True,
    "target_kl": None,
}
_A2C = {
    **_ON_POLICY,
    **_ON_POLICY_OPTIONS,
    **_ROLLOUT_BUFFER,
    "learning_rate": 7e-4,
    "n_steps": 5,
    "gae_lambda": 1.0,
    "rms_prop_eps": 1e-5,
    "use_rms_prop": True,
    "normalize_advantage": False,
}
_OFF_POLICY = {
    "buffer_size": 1_000_000,
    "learning_starts": 100,
    "batch_size": 256,
    "tau": 0.005,
    "gamma": 0.99,
    "train_freq": 1,
    "gradient_steps": 1,
    "n_steps": 1,
}
_DQN = {
    **_OFF_POLICY,
    "learning_rate": 1e-4,
    "batch_size": 32,
    "tau": 1.0,
    "train_freq": 4,
    "target_update_interval": 10_000,
    "exploration_fraction": 0.1,
    "exploration_initial_eps": 1.0,
    "exploration_final_eps": 0.05,
    "max_grad_norm": 10,
}
_DDPG = {**_OFF_POLICY, "learning_rate": 1e-3, "action_noise": None}
_TD3 = {**_DDPG, "policy_delay": 2, "target_policy_noise": 0.2, "target_noise_clip": 0.5}
_SAC = {
    **_OFF_POLICY,
    "learning_rate": 3e-4,
    "action_noise": None,
    "ent_coef": "auto",
    "target_update_interval": 1,
    "target_entropy": "auto",
    "use_sde": False,
    "sde_sample_freq": -1,
    "use_sde_at_warmup": False,
}

_ACTOR_CRITIC_POLICY = {
    "net_arch": [64, 64],
    "activation_fn": "Tanh",
    "ortho_init": True,
    "log_std_init": 0.0,
    "full_std": True,
    "use_expln": False,
    "squash_output": False,
}
_LSTM_POLICY = {
    **_ACTOR_CRITIC_POLICY,
    "lstm_hidden_size": 256,
    "n_lstm_layers": 1,
    "shared_lstm": False,
    "enable_critic_lstm": True,
    "lstm_kwargs": None,
}
_TD3_POLICY = {"net_arch": [400, 300], "activation_fn": "ReLU", "n_critics": 2}
_SAC_POLICY = {
    **_TD3_POLICY,
    "net_arch": [256, 256],
    "log_std_init": -3,
    "use_expln": False,
    "clip_mean": 2.0,
}

SB3_ALGORITHMS = {
    "ppo": Sb3Algorithm(_PPO | _ROLLOUT_BUFFER, _ACTOR_CRITIC_POLICY),
    "a2c": Sb3Algorithm(_A2C, _ACTOR_CRITIC_POLICY),
    "dqn": Sb3Algorithm(_DQN, {"net_arch": [64, 64], "activation_fn": "ReLU"}),
    "sac": Sb3Algorithm(_SAC, _SAC_POLICY),
    "td3": Sb3Algorithm(_TD3, _TD3_POLICY),
    "ddpg": Sb3Algorithm(_DDPG, _TD3_POLICY | {"n_critics": 1}),
    "tqc": Sb3Algorithm(_SAC | {"top_quantiles_to_drop_per_net": 2}, _SAC_POLICY | {"n_quantiles": 25}),
    "ppo_lstm": Sb3Algorithm(_PPO | {"n_steps": 128, "batch_size": 128}, _LSTM_POLICY),
}
"""By the Zoo's name for each."""
ZOO_ALGORITHMS = (*SB3_ALGORITHMS, "her")
"""The entries of the old `her.yml` name their algorithm in `model_class`."""

NOT_ABOUT_LEARNING = (
    "verbose",
    "tensorboard_log",
    "stats_window_size",
    "monitor_kwargs",
    "optimize_memory_usage",
)
"""Settings that change only what SB3 prints or how it stores things."""
ZOO_KEYS = (
    *("n_timesteps", "n_envs", "policy", "policy_kwargs", "env_kwargs", "env_wrapper", "vec_env_wrapper"),
    *(
        "frame_stack",
        "normalize",
        "normalize_kwargs",
        "noise_type",
        "noise_std",
        "callback",
        "seed",
        "device",
    ),
    *("replay_buffer_class", "replay_buffer_kwargs"),
)
KNOWN_KEYS = frozenset(
    {*ZOO_KEYS, *NOT_ABOUT_LEARNING, *(key for sb3 in SB3_ALGORITHMS.values() for key in sb3.arguments)}
)
