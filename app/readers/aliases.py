"""Other tools' names for the canonical metrics."""

from collections.abc import Collection

# The first that holds a number is taken, and a run's own use of the canonical name comes before all.
_ALIASES = {
    "train_return": (
        "env_runners/episode_return_mean",
        "env_runners/episode_reward_mean",
        "episode_reward_mean",
        "rollout/ep_rew_mean",
        "charts/episodic_return",
        "Environment/Cumulative Reward",
        "episode/score",
        "episode_return",
        "mean_reward",
        "reward",
    ),
    "eval_return": (
        "eval/mean_reward",
        "evaluation/env_runners/episode_return_mean",
        "evaluation/episode_reward_mean",
        "reward",
    ),
    "episode_length": ("length",),
    "oracle_return": ("oracle_reward",),
}
ALIASED_KEYS = frozenset(key for canonical, keys in _ALIASES.items() for key in (canonical, *keys))


def choose_aliases(
    keys: Collection[str], with_numbers: Collection[str], step_key: str | None
) -> dict[str, str]:
    """For each canonical metric that the run logs under another name, that name."""
    # MPN-RL counts in frames, and each of its rows is an evaluation.
    reward_is = "eval_return" if step_key == "frame" else "train_return"
    chosen = {}
    for canonical, aliases in _ALIASES.items():
        present = [
            key
            for key in (canonical, *aliases)
            if key in keys and (key != "reward" or canonical == reward_is)
        ]
        best = next((key for key in present if key in with_numbers), present[0] if present else canonical)
        if best != canonical:
            chosen[canonical] = best
    return chosen
