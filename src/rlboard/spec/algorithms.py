"""The table of algorithms. It names each implementation, so reading it imports no torch."""

from dataclasses import dataclass

from rlboard.errors import InvalidInput
from rlboard.spec.params import DqnParams, Params, PpoParams
from rlboard.spec.presets import DQN_PRESETS, PPO_PRESETS, Preset
from rlboard.spec.validation import unknown


@dataclass(frozen=True)
class AlgorithmEntry:
    title: str
    implementation: str
    params: type[Params]
    action_spaces: tuple[str, ...]
    presets: dict[str, Preset]
    models: tuple[str, ...] = ("mlp",)


ALGORITHMS = {
    "dqn": AlgorithmEntry(
        "Deep Q-network", "rlboard.trainer.algorithms.dqn:Dqn", DqnParams, ("discrete",), DQN_PRESETS
    ),
    "ppo": AlgorithmEntry(
        "Proximal policy optimisation",
        "rlboard.trainer.algorithms.ppo:Ppo",
        PpoParams,
        ("discrete", "box"),
        PPO_PRESETS,
    ),
}


def find_algorithm(name: str) -> AlgorithmEntry:
    if name not in ALGORITHMS:
        raise InvalidInput("algorithm", unknown("algorithm", name, ALGORITHMS))
    return ALGORITHMS[name]
