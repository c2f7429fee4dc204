"""What each tool calls things. A tool that differs from others only in names needs no more than a row here.

Names are compared as `names.simple` gives them. Where a file has several, the earlier row wins.
"""

from typing import Literal, NamedTuple

Unit = Literal["steps", "frames", "episodes", "iterations"]
"""What a run's steps count."""


class Convention(NamedTuple):
    """The names that one tool uses for its metrics, its files and its settings."""

    tool: str
    steps: tuple[str, ...] = ()
    """Its keys for the number of environment steps so far."""
    train_return: tuple[str, ...] = ()
    eval_return: tuple[str, ...] = ()
    episode_length: tuple[str, ...] = ()
    summary_columns: tuple[str, ...] = ()
    """Columns that, when a table has them all, make the first of them the evaluation return."""
    event_unit: Unit = "steps"
    """What the step counts when it writes these returns to an event file."""
    settings: tuple[str, ...] = ()
    """Its files of settings, relative to the run's folder. The first that exists is read."""
    env_settings: str = ""
    """A second file, with the environment's settings."""
    recognised_by: str = ""
    """A setting that the tool always writes. The fields below apply only to runs that have it."""
    env: tuple[str, ...] = ()
    """Where its settings name the environment, with sections joined by dots."""
    env_kwargs: str = ""
    """The section with the environment's arguments."""
    algorithm: tuple[str, ...] = ()
    bookkeeping: tuple[str, ...] = ()
    """Settings that say where or how a run was logged, and not what was trained."""


RLLIB_STEPS = (
    "num_env_steps_sampled_lifetime",
    "timesteps_total",
    "env_runners/num_env_steps_sampled_lifetime",
)
CONVENTIONS = (
    Convention(
        "RLlib",
        steps=RLLIB_STEPS,
        train_return=(
            "env_runners/episode_return_mean",
            "env_runners/episode_reward_mean",
            "episode_reward_mean",
            "sampler_results/episode_reward_mean",
        ),
        eval_return=(
            "evaluation/env_runners/episode_return_mean",
            "evaluation/episode_reward_mean",
            "evaluation/env_runners/episode_reward_mean",
            "evaluation/sampler_results/episode_reward_mean",
        ),
        episode_length=("env_runners/episode_len_mean", "episode_len_mean"),
        settings=("params.json",),
        bookkeeping=("local_dir", "storage_path", "upload_dir"),
    ),
    Convention(
        "Stable-Baselines3 and OpenAI Baselines",
        steps=("time/total_timesteps", "misc/total_timesteps", "TimestepsSoFar", "total/steps"),
        train_return=("rollout/ep_rew_mean", "eprewmean", "mean 100 episode reward"),
        eval_return=("eval/mean_reward", "eval_eprewmean"),
        episode_length=("rollout/ep_len_mean", "eplenmean"),
        bookkeeping=("tensorboard_log", "verbose", "progress_bar"),
    ),
    Convention(
        "CleanRL",
        steps=("global_step",),
        train_return=("charts/episodic_return",),
        episode_length=("charts/episodic_length",),
        bookkeeping=("cuda", "capture_video", "save_model", "upload_model", "hf_entity"),
    ),
    Convention(
        "Unity ML-Agents",
        train_return=("Environment/Cumulative Reward",),
        episode_length=("Environment/Episode Length",),
    ),
    Convention(
        "DreamerV3",
        train_return=("episode/score",),
        eval_return=("eval_episode/score",),
        episode_length=("episode/length",),
    ),
    Convention(
        "rsl_rl and Isaac Lab",
        train_return=("Train/mean_reward",),
        episode_length=("Train/mean_episode_length",),
        event_unit="iterations",
        settings=("params/agent.yaml",),
        env_settings="params/env.yaml",
        recognised_by="num_steps_per_env",
        env=("experiment_name",),
        algorithm=("algorithm.class_name", "runner.algorithm_class_name"),
        bookkeeping=("logger", "neptune_project", "save_interval"),
    ),
    Convention(
        "rl_games",
        train_return=("rewards/step", "rewards0/step", "rewards/frame", "rewards0/frame"),
        episode_length=("episode_lengths/step", "episode_lengths/frame"),
        env=("task.name", "params.config.env_config.env_name", "params.config.name"),
        algorithm=("params.algo.name", "train.params.algo.name"),
        bookkeeping=("full_experiment_name", "train_dir", "sim_device", "rl_device", "graphics_device_id"),
    ),
    Convention(
        "Sample Factory",
        train_return=("reward/reward", "0_aux/avg_reward"),
        episode_length=("len/len",),
        settings=("cfg.json",),
        recognised_by="command_line",
        bookkeeping=("experiment", "command_line", "cli_args", "git_hash", "git_repo_name"),
    ),
    Convention(
        "skrl",
        train_return=("Reward / Total reward (mean)",),
        episode_length=("Episode / Total timesteps (mean)",),
        algorithm=("agent.class",),
    ),
    Convention(
        "Tianshou",
        steps=("train/env_step", "test/env_step"),
        train_return=("train/returns_stat/mean", "training/returns_stat/mean"),
        eval_return=("test/returns_stat/mean", "test/rew"),
        episode_length=("train/length", "train/lens_stat/mean"),
    ),
    Convention(
        "rlkit and garage",
        steps=("exploration/num steps total", "expl/num steps total", "Number of env steps total"),
        train_return=("exploration/Returns Mean", "expl/Returns Mean", "Exploration Returns Mean"),
        eval_return=(
            "evaluation/Returns Mean",
            "eval/Returns Mean",
            "Test Returns Mean",
            "Evaluation/AverageReturn",
        ),
        episode_length=("exploration/path length Mean", "expl/path length Mean"),
        settings=("variant.json",),
        env=("expl_environment_kwargs.env_name", "eval_environment_kwargs.env_name"),
        env_kwargs="expl_environment_kwargs",
        bookkeeping=("unique_id", "exp_id"),
    ),
    Convention(
        "Spinning Up",
        steps=("TotalEnvInteracts",),
        train_return=("AverageEpRet",),
        eval_return=("AverageTestEpRet",),
        episode_length=("EpLen",),
        bookkeeping=("logger", "logger_kwargs"),
    ),
    Convention(
        "OmniSafe",
        steps=("TotalEnvSteps",),
        train_return=("Metrics/EpRet",),
        eval_return=("Metrics/TestEpRet",),
        episode_length=("Metrics/EpLen",),
        event_unit="iterations",
        bookkeeping=("logger_cfgs", "exp_increment_cfgs"),
    ),
    Convention(
        "PyMARL",
        steps=("t_env",),
        train_return=("return_mean",),
        eval_return=("test_return_mean",),
        episode_length=("ep_length_mean",),
        recognised_by="env_args",
        env=("env_args.map_name", "env_args.key"),
        algorithm=("name",),
        bookkeeping=("unique_token", "local_results_path", "use_tensorboard", "use_cuda"),
    ),
    Convention(
        "Hydra",
        settings=(".hydra/config.yaml",),
        env=("task_name",),
        algorithm=("agent.name", "agent._target_"),
        bookkeeping=("hydra", "work_dir", "use_tb", "save_video"),
    ),
    Convention("TorchRL", eval_return=("total_r_evaluation",)),
    Convention("PFRL", summary_columns=("mean", "median", "stdev")),
    Convention("Acme", steps=("actor_steps",)),
    Convention(
        "Dopamine",
        train_return=("Train/AverageReturns",),
        eval_return=("Eval/AverageReturns",),
        event_unit="iterations",
    ),
    Convention(
        "Berkeley's CS285",
        steps=("Train_EnvstepsSoFar",),
        train_return=("Train_AverageReturn",),
        eval_return=("Eval_AverageReturn",),
        event_unit="iterations",
    ),
    Convention(
        "BenchMARL",
        train_return=("collection/reward/episode_reward_mean",),
        eval_return=("eval/reward/episode_reward_mean",),
    ),
    Convention(
        "TF-Agents",
        train_return=("Metrics/AverageReturn",),
        episode_length=("Metrics/AverageEpisodeLength",),
    ),
    Convention("TRL", train_return=("objective/rlhf_reward", "env/reward_mean")),
)
