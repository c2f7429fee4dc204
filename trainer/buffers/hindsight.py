"""Hindsight experience replay (Andrychowicz et al. 2017): replaying steps as if toward goals they reached."""

import numpy as np
from numpy.typing import NDArray

from rlboard.env_factory.goals import GoalRules, is_same_reward
from rlboard.spec.params import OffPolicyParams
from rlboard.trainer.buffers.replay import ReplayBuffer
from rlboard.trainer.buffers.transitions import Transitions

Numbers = NDArray[np.int64]
"""Transitions by the order in which they were added. A number's slot is its remainder by the capacity."""

_MOST_CHECKED_AT_ONCE = 10_000
_WRONG_REWARDS_FORGIVEN = 2
"""Goals are stored as float32, which may put one that is just at a threshold on its other side."""


class EpisodeIndex:
    """Where each transition's episode starts and ends, in a buffer to which every step adds `rows`.

    It is worked out from the buffer's own flags as it is needed, so a checkpoint holds nothing of it.
    """

    def __init__(self, replay: ReplayBuffer, rows: int) -> None:
        self._replay, self._rows = replay, rows
        self._first, self._last = np.zeros((2, replay.capacity), np.int64)
        self._under_way = np.arange(rows)
        """For each row, the first transition of the episode that has yet to end."""
        self._indexed = 0

    def bounds(self, numbers: Numbers) -> tuple[Numbers, Numbers]:
        """The first and the last transition that the buffer holds of each one's episode."""
        replay, rows = self._replay, self._rows
        oldest = replay.added - len(replay)
        self._index_new_episodes(oldest)
        slots, under_way = numbers % replay.capacity, self._under_way[numbers % rows]
        has_ended = numbers < under_way
        oldest_of_row = oldest + (numbers - oldest) % rows
        newest_of_row = numbers + (replay.added - 1 - numbers) // rows * rows
        first = np.maximum(np.where(has_ended, self._first[slots], under_way), oldest_of_row)
        return first, np.where(has_ended, self._last[slots], newest_of_row)

    def _index_new_episodes(self, oldest: int) -> None:
        replay, rows = self._replay, self._rows
        if self._indexed == replay.added:
            return
        new = np.arange(max(self._indexed, oldest), replay.added)
        slots = new % replay.capacity
        for last in new[replay.stored.terminated[slots] | replay.stored.truncated[slots]].tolist():
            first = self._under_way[last % rows]
            episode = np.arange(last, max(first, oldest) - 1, -rows) % replay.capacity
            self._first[episode], self._last[episode] = first, last
            self._under_way[last % rows] = last + rows
        self._indexed = replay.added


class Hindsight:
    """Gives `n_sampled_goal` transitions of a batch a new goal, for each one that keeps its own."""

    def __init__(self, params: OffPolicyParams, replay: ReplayBuffer, rows: int, goals: GoalRules) -> None:
        self._replay, self._rows, self._goals = replay, rows, goals
        self._strategy = params.goal_selection_strategy
        self._count = max(1, params.batch_size * params.n_sampled_goal // (params.n_sampled_goal + 1))
        self._episodes = EpisodeIndex(replay, rows)
        self._checked = self._wrong_rewards = 0

    def wrong_reward(self) -> tuple[float, float] | None:
        """Compares the new transitions' rewards with `compute_reward`'s. Returns a pair that differs."""
        replay, goals, stored = self._replay, self._goals, self._replay.stored
        first = max(self._checked, replay.added - min(len(replay), _MOST_CHECKED_AT_ONCE))
        slots, self._checked = np.arange(first, replay.added) % replay.capacity, replay.added
        # A step may set a new goal, before its reward or after it. So either goal may explain the reward.
        for observations in (stored.observation, stored.next_observation):
            if not len(slots):
                return None
            achieved = stored.next_observation[slots, goals.achieved_columns]
            computed = goals.rewards(achieved, observations[slots, goals.desired_columns])
            is_wrong = ~is_same_reward(computed, stored.reward[slots])
            slots, computed = slots[is_wrong], computed[is_wrong]
        self._wrong_rewards += len(slots)
        if not len(slots) or self._wrong_rewards <= _WRONG_REWARDS_FORGIVEN:
            return None
        return float(stored.reward[slots[0]]), float(computed[0])

    def goal_sources(self, numbers: Numbers, random: np.random.Generator) -> Numbers:
        """For each transition, the one of its episode whose outcome becomes its goal. It may be itself."""
        first, last = self._episodes.bounds(numbers)
        if self._strategy == "final":
            return last
        earliest = numbers if self._strategy == "future" else first
        choices = (last - earliest) // self._rows + 1
        sources: Numbers = earliest + self._rows * (random.random(len(numbers)) * choices).astype(np.int64)
        return sources

    def relabel(self, batch: Transitions, numbers: Numbers, random: np.random.Generator) -> None:
        """Changes the goals, rewards and endings of the batch's first rows, in place."""
        goals, count = self._goals, self._count
        sources = self.goal_sources(numbers[:count], random) % self._replay.capacity
        new_goal = self._replay.stored.next_observation[sources, goals.achieved_columns]
        next_observation = batch.next_observation[:count]
        achieved = next_observation[:, goals.achieved_columns]
        own_goal = batch.observation[:count, goals.desired_columns]

        batch.reward[:count] = goals.rewards(achieved, new_goal)
        if goals.decides_endings:
            # An ending that the episode's own goal does not explain, such as a crash, stays one.
            terminated = batch.terminated[:count]
            if len(ended := np.flatnonzero(terminated)):
                terminated[ended] = ~goals.endings(achieved[ended], own_goal[ended])
            terminated |= goals.endings(achieved, new_goal)
        own_goal[:] = next_observation[:, goals.desired_columns] = new_goal
