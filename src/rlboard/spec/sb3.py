"""What the reader of Stable-Baselines3's files and the callback for it both know."""

SB3_SETTINGS = (
    *("learning_rate", "gamma", "batch_size", "n_envs", "n_steps", "n_epochs", "gae_lambda", "ent_coef"),
    *("vf_coef", "max_grad_norm", "buffer_size", "learning_starts", "gradient_steps", "tau", "policy_kwargs"),
    *("target_update_interval", "exploration_fraction", "exploration_final_eps", "use_sde"),
)
"""Attributes of a model, and keys in its saved file, that become a run's parameters."""
