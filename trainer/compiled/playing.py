"""Whole evaluations in a compiled twin: the episodes are played side by side, as one batch."""

import pkgutil
import time
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import Any, NamedTuple, Protocol, cast

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from torch import nn

from rlboard.trainer.compiled.memory.passes import kernels_can_run
from rlboard.trainer.compiled.networks import zeros
from rlboard.trainer.constants import NORMALIZE_EPSILON
from rlboard.trainer.envs.episodes import Episode
from rlboard.trainer.envs.twins.catalogue import Twin
from rlboard.trainer.envs.twins.copies import TwinCopies, seeded_words
from rlboard.trainer.kernels import mlp_step
from rlboard.trainer.kernels.addresses import address_of
from rlboard.trainer.kernels.compiling import Indices
from rlboard.trainer.kernels.twins import playing as kernels
from rlboard.trainer.networks.mlp import Mlp, NumpyMlp
from rlboard.trainer.playing.policy import Policy

NETWORK_STEPS = {"mlp": "rlboard.trainer.compiled.playing:MlpStep"} | dict.fromkeys(
    ("rnn", "gru", "lstm", "mpn", "mpn-frozen"), "rlboard.trainer.compiled.memory.playing:MemoryStep"
)
"""The `NetworkStep` of each model. A model that has none is evaluated in the Python environment."""

_BATCH_EPISODES = 128
_FIRST_STEPS, _QUICK_CALL_SECONDS = 8, 0.01


class NetworkStep(Protocol):
    """A network as a kernel, `forward(handle, observations, playing, outputs)`, for `rows` episodes at once.

    It is built as `Step(network, rows)`, with empty memories. It may skip the rows that are not `playing`.
    """

    address: int
    handle: Indices


class MlpStep:
    """The `NetworkStep` of an MLP, with a copy of its weights."""

    def __init__(self, network: nn.Module, rows: int) -> None:
        mlp = cast(Mlp, network)
        parts = [
            part.detach().numpy().T.ravel() for layer in mlp.linears for part in (layer.weight, layer.bias)
        ]
        weights = np.concatenate(parts, out=zeros(sum(map(len, parts))))
        hidden = zeros(rows * sum(mlp.sizes[1:-1]))
        self._arrays = weights, hidden, zeros(rows, mlp.sizes[0])
        addresses = [array.ctypes.data for array in self._arrays]
        self.handle = np.array(
            [*addresses, len(weights), len(hidden), mlp.activation == "tanh", *mlp.sizes], np.int64
        )
        self.address = address_of(mlp_step.forward)


class TwinEpisode(NamedTuple):
    """An episode that a twin has played."""

    result: Episode
    actions: NDArray[Any]
    """If they were asked for: the environment's own action at each step, for each player."""


def can_play(twin: Twin, policy: Policy) -> bool:
    """Whether kernels can run this policy in this twin."""
    network, coder = policy.network, policy._coder
    if policy.model not in NETWORK_STEPS or policy.masked or policy.action_space != twin.kind.actions:
        return False
    if not isinstance(policy.observation_space, spaces.Box) or coder.inputs != twin.inputs:
        return False
    if policy.model == "mlp":
        return NumpyMlp.can_replace(network) and cast(Mlp, network).sizes[0] == twin.inputs
    return kernels_can_run(network, twin.inputs)


def play_in_twin(
    twin: Twin,
    policy: Policy | None,
    seeds: range,
    limit: int,
    between_calls: Callable[[], None],
    with_actions: bool = False,
) -> Iterator[TwinEpisode]:
    """Play an episode of at most `limit` steps for each seed. Without a `policy`, the oracle plays."""
    # A trace may want only its first episode, so those with actions are played as they are asked for.
    batch_size = 1 if with_actions else _BATCH_EPISODES
    for start in range(0, len(seeds), batch_size):
        batch = seeds[start : start + batch_size]
        copies = _start_episodes(twin, policy, batch)
        are_cut = _play_batch(copies, policy, limit, between_calls)[:: twin.rows_per_copy].tolist()
        if with_actions:
            # Again, now that its length is known, since there may be no room for `limit` actions.
            copies = _start_episodes(twin, policy, batch, n_recorded=int(copies.lengths.max()))
            _play_batch(copies, policy, limit, between_calls)
        scores, lengths = copies.returns.max(axis=1).tolist(), copies.lengths.tolist()
        for index, episode in enumerate(map(Episode, scores, lengths, are_cut)):
            actions = copies.recorded[: episode.length, index]
            yield TwinEpisode(episode, actions.reshape(-1, twin.rows_per_copy, twin.action_size))


def _start_episodes(twin: Twin, policy: Policy | None, seeds: range, n_recorded: int = 0) -> TwinCopies:
    copies = TwinCopies(twin, len(seeds), policy is not None and policy._coder.rescaled, n_recorded)
    copies.random[:] = _generators(seeds)
    for index in range(len(seeds)):
        copies.reset_copy(index)
    return copies


@lru_cache(maxsize=64)
def _generators(seeds: range) -> NDArray[np.int64]:
    """Kept, since seeding can take longer than an episode does, and every round has the same seeds."""
    return np.array([seeded_words(seed) for seed in seeds])


def _play_batch(
    copies: TwinCopies, policy: Policy | None, limit: int, between_calls: Callable[[], None]
) -> NDArray[np.bool_]:
    """Play every copy's episode. Returns the rows whose episodes had not ended at the limit."""
    rows, twin = len(copies.observations), copies.twin
    playing, statistics = np.ones(rows, np.bool_), np.zeros((2, 0))
    handle, address, width, squashed = np.zeros(0, np.int64), 0, 0, False
    mean_limit = np.inf if policy is None else policy._mean_limit
    if policy is not None:
        step: NetworkStep = pkgutil.resolve_name(NETWORK_STEPS[policy.model])(policy.network, rows)
        handle, address, squashed = step.handle, step.address, policy._squashed
        width = cast(Mlp, policy.network.head).sizes[-1]
        if moments := policy._moments:
            statistics = np.array([moments.mean, np.sqrt(moments.variance + NORMALIZE_EPSILON)], np.float64)
        if width < (twin.choices or twin.action_size) or statistics.shape[1] not in (0, twin.inputs):
            raise ValueError("the network does not fit its spaces")
    arrays = statistics[0], statistics[1], playing, zeros(rows, twin.inputs), zeros(rows, width)
    # Not `bind`, whose checks take longer than a short evaluation does. Each call checks the types.
    play = partial(kernels.play, copies.handle, handle, *arrays, address, squashed, mean_limit)
    steps, steps_left = _FIRST_STEPS, limit
    while steps_left > 0:
        between_calls()
        started = time.perf_counter()
        if not play(min(steps, steps_left)):
            break
        steps_left -= steps
        if time.perf_counter() - started < _QUICK_CALL_SECONDS:
            steps *= 4
    return playing
