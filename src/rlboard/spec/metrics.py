"""What each metric means, in the order in which a run's page shows them."""

import math
from collections.abc import Iterable

from rlboard.spec.measures import INFO

PLAYER_RETURN = "player_return/"
"""The prefix of a player's return. The player's name follows it."""

GAME_RESULTS = ("won", "drawn", "lost")
"""How a turn-based game can end for a player. Each is a key of `info`, also with `/` and a side after it."""

PHASE_SECONDS = "seconds/"
"""The prefix of a phase's total time since the start of the run. The phase's name follows it."""
PHASES = {
    "environment": "Stepping and resetting the training environments.",
    "acting": "Choosing actions in training.",
    "learning": "Storing experience, and updating the networks.",
    "evaluation": "Playing evaluation, validation and test episodes.",
    "writing": "Saving metrics and weights.",
}

METRICS = {
    "eval_return": "Mean return without exploration, on the evaluation episodes.",
    "train_return": "Mean return of the last 100 training episodes, exploration included.",
    "eval_success_rate": "Share of the evaluation episodes that had is_success in info.",
    "train_success_rate": "Share of the last 100 training episodes that had is_success in info.",
    "test_success_rate": "Share of the test episodes that had is_success in info.",
    "eval_info/": "Mean over the evaluation episodes.",
    "train_info/": "Mean over the last 100 training episodes.",
    "test_info/": "Mean over the test episodes.",
    "test_return": "Mean return of the best weights on test episodes, which nothing was chosen on.",
    "seen_return": (
        "Mean return of the best weights on new episodes of the training environment, "
        "where the test is held out."
    ),
    "generalisation_gap": "seen_return less test_return: what is lost on the held-out environment.",
    "requested_eval_return": "An evaluation that was asked for, in a run that has no regular ones.",
    "cut_eval_return": "Mean return as far as an evaluation was played, where an episode did not end.",
    "pct_oracle": "The evaluation's return as a percentage of the oracle's.",
    "oracle_return": "Return of an agent that knows the answers, on the same trials.",
    "test_pct_oracle": "The test return as a percentage of the oracle's.",
    "test_oracle_return": "The oracle's return on the test episodes.",
    PLAYER_RETURN: "One player's mean return over its last 100 training episodes.",
    "episode_length": "Mean length of the last 100 training episodes.",
    "loss": "What the optimiser minimises, averaged since the previous row.",
    "policy_loss": "The actor's objective, negated.",
    "value_loss": "Mean squared error of the critic.",
    "entropy": "How random the policy is. A sudden fall means that it has stopped exploring.",
    "approx_kl": "How far each round of updates moves the policy.",
    "clip_fraction": "Share of samples whose probability ratio left the clip range.",
    "drac_policy_loss": "KL divergence from the policy on a frame to the policy on its augmentation.",
    "drac_value_loss": "Mean squared difference between the values of a frame and of its augmentation.",
    "mean_q": "Mean value that the network gives to replayed actions.",
    "ent_coef": "Weight of the entropy bonus.",
    "epsilon": "Probability of a random action.",
    "learning_rate": "The optimiser's step size.",
    "episodes": "Training episodes completed.",
    "steps_per_second": "Environment steps for each second of training so far, evaluation aside.",
}

ORACLE_NOTES = {
    "rlboard/PerceptualDecisionMaking-v0": (
        "Some trials carry no signal, so at the defaults no observer can pass about 79% of the oracle."
    ),
}


def is_game_result(info_key: str) -> bool:
    result, _, side = info_key.partition("/")
    return result in GAME_RESULTS or (result == "return" and bool(side))


def is_of_a_game(metrics: Iterable[str]) -> bool:
    """Whether a run's metrics are those of a turn-based game, which tell of each side's wins."""
    return any(f"_{INFO}won/" in metric for metric in metrics)


def family(key: str) -> str:
    """The name in `METRICS` that explains `key`."""
    prefixes = (PLAYER_RETURN, f"eval_{INFO}", f"train_{INFO}", f"test_{INFO}")
    return next((prefix for prefix in prefixes if key.startswith(prefix)), key)


def pct_oracle(agent: float | None, oracle: float | None) -> float | None:
    """A return as a percentage of the oracle's. None unless the oracle's return is positive."""
    if agent is None or oracle is None or not oracle > 0:
        return None
    return share if math.isfinite(share := 100 * agent / oracle) else None
