"""Checks on what a run asks of its replay buffer."""

from collections.abc import Iterable

from rlboard.errors import InvalidInput
from rlboard.spec.algorithms import ALGORITHMS
from rlboard.spec.env_spec import EnvFacts
from rlboard.spec.params import OffPolicyParams, Params

TWO_MEANINGS = ("n_steps", "log_std_init")
"""Parameters that mean one thing in PPO and A2C, and another with a replay buffer. draft.js has them too."""


def mixes_meanings(algorithms: Iterable[object]) -> bool:
    """Whether some of these algorithms have a replay buffer, and some have none."""
    entries = (ALGORITHMS[name] for name in map(str, algorithms) if name in ALGORITHMS)
    return len({issubclass(entry.params, OffPolicyParams) for entry in entries}) == 2


def check_replay(params: Params, env: str, facts: EnvFacts) -> None:
    """Refuse hindsight without goals, and in a game whatever follows one row's episode."""
    if not isinstance(params, OffPolicyParams):
        return
    if params.use_her and facts.why_no_hindsight:
        raise InvalidInput("params.use_her", f"cannot be used with {env}: {facts.why_no_hindsight}")
    if facts.players > 1 or facts.is_turn_based:
        cause = f"is for environments with one player, and {env} has {facts.players}"
        if params.n_steps > 1:
            raise InvalidInput("params.n_steps", f"above 1 {cause}")
        if params.train_freq_unit == "episode":
            raise InvalidInput("params.train_freq_unit", f"'episode' {cause}")
