"""Which of Stable-Baselines3's layers each of our layers is. Converting and exporting share this table."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

ON_POLICY = ("ppo", "a2c")
DETERMINISTIC = ("td3", "ddpg")

CLIP_MEAN = 2.0
"""The default of `clip_mean`, on both sides."""


@dataclass(frozen=True)
class Network:
    """One MLP, under its names on both sides."""

    ours: str
    sequential: str
    """SB3's `nn.Sequential`, in which every second module is a dense layer."""
    output: tuple[str, ...] = ()
    """SB3's layers after that, whose rows together are our last layer. Without any, it ends in the output."""

    def their_layers(self, hidden_layers: int) -> list[tuple[str, ...]]:
        """For each of our layers, the names of SB3's."""
        inside = hidden_layers if self.output else hidden_layers + 1
        layers: list[tuple[str, ...]] = [(f"{self.sequential}.{2 * place}",) for place in range(inside)]
        return [*layers, self.output] if self.output else layers

    def our_tensor(self, layer: int, kind: str) -> str:
        return f"{self.ours}.layers.{layer}.{kind}"

    def our_hidden_layers(self, tensors: Mapping[str, Any]) -> int:
        return sum(name.startswith(f"{self.ours}.layers.") for name in tensors) // 2 - 1

    def their_widths(self, tensors: Mapping[str, Any]) -> list[int]:
        """The widths of the hidden layers in one of SB3's `state_dict`s."""
        widths: list[int] = []
        while (name := f"{self.sequential}.{2 * len(widths)}.weight") in tensors:
            widths.append(len(tensors[name]))
        return widths if self.output else widths[:-1]


def networks_of(algorithm: str, n_critics: int, params: Mapping[str, Any]) -> list[Network]:
    """An algorithm's networks. The first one acts, and the last one is a critic or a target."""
    if algorithm in ON_POLICY:
        return [
            Network("actor", "mlp_extractor.policy_net", ("action_net",)),
            Network("critic", "mlp_extractor.value_net", ("value_net",)),
        ]
    if algorithm == "dqn":
        return [Network("q", "q_net.q_net"), Network("q_target", "q_net_target.q_net")]
    critics = [
        Network(f"{name}.q.{number}", f"{name}.qf{number}")
        for name in ("critic", "critic_target")
        for number in range(n_critics)
    ]
    if algorithm in DETERMINISTIC:
        return [Network("actor", "actor.mu"), Network("actor_target", "actor_target.mu"), *critics]
    output: tuple[str, ...] = ("actor.mu", "actor.log_std")
    if params.get("use_sde"):
        # SB3 puts the mean in a Sequential, together with the Hardtanh that clips it.
        output = ("actor.mu.0",) if params.get("clip_mean", CLIP_MEAN) > 0 else ("actor.mu",)
    return [Network("actor", "actor.latent_pi", output), *critics]


def their_log_std(algorithm: str) -> str:
    """SB3's name for our `distribution.log_std`."""
    return "log_std" if algorithm in ON_POLICY else "actor.log_std"
