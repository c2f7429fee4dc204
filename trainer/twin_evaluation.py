"""Handing an evaluation to the environment's compiled twin, where the twin and the player allow that."""

from collections.abc import Callable, Iterator
from typing import Any

from rlboard.env_factory.properties import time_limit
from rlboard.trainer.envs.batch import EnvSetup, make_env_batch
from rlboard.trainer.envs.episodes import Episode, OnStep
from rlboard.trainer.envs.twins.catalogue import Twin
from rlboard.trainer.playing.policy import Policy


class _Recording:
    """A `Player` that takes the actions of one episode again."""

    def __init__(self, twin: Twin, actions: Any) -> None:
        self._is_discrete = bool(twin.choices)
        self._actions = {side: iter(actions[:, row]) for row, side in enumerate(twin.players or [None])}

    def reset(self) -> None:
        pass

    def act(self, observation: Any, player: Any = None) -> Any:
        action = next(self._actions[player])
        return int(action[0]) if self._is_discrete else action.copy()


def play_compiled(
    twin: Twin,
    policy: Policy | None,
    env: Any,
    seeds: range,
    step_limit: int,
    before_step: Callable[[], None],
    on_step: OnStep | None = None,
) -> Iterator[Episode] | None:
    """The episodes that `evaluation.play` would give, or None if the twin of `env` cannot play them.

    Without a `policy`, the oracle plays. With `on_step`, the twin's actions are taken again in `env`, which
    then gives the steps and the returns. So a trace shows the test's own episodes, although kernels round a
    network's outputs otherwise than `Policy.act` does.
    """
    # Here, since importing numba fails on a host that forbids compiled code.
    from rlboard.trainer.compiled.playing import can_play, play_in_twin

    if not (twin.kind.has_oracle if policy is None else can_play(twin, policy)):
        return None
    limit = max(step_limit, time_limit(env) or 0)
    if on_step is None:
        return (episode.result for episode in play_in_twin(twin, policy, seeds, limit, before_step))
    batch = make_env_batch(EnvSetup(lambda: env))
    recorded = play_in_twin(twin, policy, seeds, limit, lambda: None, with_actions=True)
    return (
        batch.play_episode(_Recording(twin, actions), seed, len(actions), before_step, None, on_step)
        for seed, (_, actions) in zip(seeds, recorded, strict=True)
    )
