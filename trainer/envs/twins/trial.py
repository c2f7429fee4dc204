"""A short trial of a twin beside its original, since another release of Gymnasium may have other dynamics."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rlboard.trainer.envs.twins.catalogue import Twin
from rlboard.trainer.envs.twins.copies import TwinCopies, seeded_words

_EPISODES, _STEPS, _STEPS_FROM_AN_EDGE = 2, 32, 2


def agrees(twin: Twin, env: Any) -> bool:
    """Whether both give the same bits for the same seeds and actions. It takes a few milliseconds."""
    copies, random = TwinCopies(twin, 1), np.random.default_rng(0)
    starts = [(None, _STEPS)] * _EPISODES + [(edge, _STEPS_FROM_AN_EDGE) for edge in twin.kind.edges]
    shape = (_STEPS, *copies.outcome.action.shape)
    for seed, (state, steps) in enumerate(starts):
        if twin.choices:
            actions = random.integers(twin.choices, size=shape)
            # A trial is played to its end only by holding still.
            actions *= not (twin.kind.has_oracle and seed)
        else:
            actions = random.uniform(-twin.bound, twin.bound, shape).astype(np.float32)
        if not agrees_in_episode(copies, env, seed, actions[:steps], state):
            return False
    return True


def agrees_in_episode(
    copies: TwinCopies, env: Any, seed: int, actions: Any, state: Sequence[float] | None = None
) -> bool:
    """Play the first copy and the original alike, from any given `state`, to the episode's end at most."""
    twin, outcome = copies.twin, copies.outcome

    def by_row(values: Any) -> list[Any]:
        return [values[player] for player in twin.players] if twin.players else [values]

    copies.random[0] = seeded_words(seed)
    copies.reset_copy(0)
    observation, info = env.reset(seed=seed)
    if any(by_row(info)) or not np.array_equal(by_row(observation), copies.observations):
        return False
    if state is not None:
        env.unwrapped.state = np.array(state, np.float64)
        copies.states[0, : len(state)] = state
    returns = np.zeros(twin.rows_per_copy)
    for action in actions:
        if twin.kind.has_oracle and env.unwrapped.oracle_action() != copies.states[0, 0]:
            return False
        outcome.action[:] = action
        has_ended = copies.step_copy(0)
        own_action = dict(zip(twin.players, action, strict=True)) if twin.players else action[0]
        observation, reward, terminated, truncated, info = map(by_row, env.step(own_action))
        returns += reward
        theirs = np.array(observation).tolist(), returns.tolist(), terminated, truncated
        ours = copies.observations, copies.returns[0], outcome.terminated, outcome.truncated
        if any(info) or theirs != tuple(array.tolist() for array in ours):
            return False
        if has_ended:
            break
    return True
