"""Checking that a run's algorithm can train a turn-based game."""

from rlboard.errors import InvalidInput
from rlboard.spec.algorithms import all_algorithms, find_algorithm
from rlboard.spec.env_spec import EnvFacts
from rlboard.spec.run import RunSpec


def check_turns(spec: RunSpec, facts: EnvFacts) -> None:
    if not facts.is_turn_based or find_algorithm(spec.algorithm).takes_turns:
        return
    kind, entries = facts.action_space["type"], all_algorithms().items()
    fitting = [repr(name) for name, entry in entries if entry.takes_turns and kind in entry.action_spaces]
    cause = f"{spec.algorithm} cannot learn from a move whose result comes after other players' turns"
    raise InvalidInput("algorithm", f"{cause}, as in {spec.env}; use {' or '.join(fitting)}")
