"""Other tools' names for the step and for the canonical metrics. Letter case never matters."""

from collections.abc import Iterator, Mapping

STEP_KEYS = (
    "num_env_steps_sampled_lifetime",
    "timesteps_total",
    "env_runners/num_env_steps_sampled_lifetime",
    "time/total_timesteps",
    "global_step",
    "env_steps",
    "frame",
    "step",
    "steps",
    "total_timesteps",
    "misc/total_timesteps",
    "timesteps",
    "timestep",
    "totalenvinteracts",
    "training_iteration",
)
TIME_KEYS = ("time", "timestamp", "wall_time")

# The first that holds a number is taken, and a run's own use of the canonical name comes before all.
ALIASES = {
    "train_return": (
        "env_runners/episode_return_mean",
        "env_runners/episode_reward_mean",
        "episode_reward_mean",
        "rollout/ep_rew_mean",
        "charts/episodic_return",
        "environment/cumulative reward",
        "episode/score",
        "episode_return",
        "mean_reward",
        "reward",
        "sampler_results/episode_reward_mean",
        "eprewmean",
        "averageepret",
        "episode_reward",
        "episodic_return",
        "return",
    ),
    "eval_return": (
        "eval/mean_reward",
        "evaluation/env_runners/episode_return_mean",
        "evaluation/episode_reward_mean",
        "reward",
        "evaluation/env_runners/episode_reward_mean",
        "evaluation/sampler_results/episode_reward_mean",
        "averagetestepret",
        *(
            f"eval/{key}"
            for key in (
                "eval_return",
                "episode_return",
                "episodic_return",
                "episode_reward",
                "reward",
                "return",
            )
        ),
    ),
    "test_return": (),
    "episode_length": (
        "env_runners/episode_len_mean",
        "episode_len_mean",
        "rollout/ep_len_mean",
        "charts/episodic_length",
        "environment/episode length",
        "episode/length",
        "length",
    ),
    "oracle_return": ("oracle_reward",),
    "test_oracle_return": (),
}
ALIASED_KEYS = frozenset(key for canonical, keys in ALIASES.items() for key in (canonical, *keys))
RETURN_KEYS = frozenset(key for name in ("train_return", "eval_return") for key in (name, *ALIASES[name]))
KNOWN_KEYS = RETURN_KEYS | frozenset(STEP_KEYS)


def candidates(canonical: str, by_lower_case: Mapping[str, str], step_key: str | None) -> Iterator[str]:
    """The keys of one file that could stand for `canonical`, best first."""
    # MPN-RL counts in frames, and each of its rows is an evaluation.
    reward_is = "eval_return" if (step_key or "").lower() == "frame" else "train_return"
    for key in (canonical, *ALIASES[canonical]):
        if key in by_lower_case and (key != "reward" or canonical == reward_is):
            yield by_lower_case[key]
