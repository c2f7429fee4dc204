"""Batches that are more than stored transitions: n-step returns, hindsight goals, and normalised values."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlboard.spec.params import OffPolicyParams
from rlboard.trainer.buffers.hindsight import Hindsight, Numbers
from rlboard.trainer.buffers.replay import ReplayBuffer
from rlboard.trainer.buffers.transitions import Outcome
from rlboard.trainer.envs.normalize import RewardScaler, RunningMoments


class BatchSampler:
    """Draws batches from a buffer of raw one-step transitions.

    With `n_steps` or hindsight, every step must have added all its `rows`, so that an episode goes on
    `rows` transitions later.
    """

    STATE_FIELDS = ("random", "reward_scaler")

    def __init__(
        self,
        params: OffPolicyParams,
        replay: ReplayBuffer,
        rows: int,
        seed: int,
        discount: NDArray[np.float32],
        hindsight: Hindsight | None = None,
    ) -> None:
        self._replay, self.rows, self.hindsight = replay, rows, hindsight
        self._n_steps = params.n_steps
        self.gamma_powers = (params.gamma ** np.arange(params.n_steps + 1)).astype(np.float32)
        self.random = np.random.default_rng(seed)
        self.observation_moments = (
            RunningMoments(replay.observation_shape) if params.normalize_observations else None
        )
        self.reward_scaler = RewardScaler(rows, params.gamma) if params.normalize_rewards else None
        self.discount = discount
        """For each row of the last batch, gamma to the power of the number of rewards in its return."""
        self.last_slots = np.zeros(len(discount), np.int64)
        """For each row of the last batch, the slot that its next observation came from."""

    @property
    def keeps_statistics(self) -> bool:
        """Whether it must `observe` every step."""
        return bool(self.observation_moments or self.reward_scaler)

    @property
    def only_sums_rewards(self) -> bool:
        """Whether n-step returns are all that it adds, which a kernel can work out too."""
        return self._n_steps > 1 and not self.keeps_statistics

    def observe(self, outcome: Outcome) -> None:
        """Adds a step to the running statistics."""
        if self.observation_moments:
            self.observation_moments.update(outcome.observation[outcome.present])
        if self.reward_scaler:
            self.reward_scaler.update(outcome.reward, outcome.ended, outcome.present)

    def cut_episodes(self) -> None:
        """Marks the episodes under way as truncated, for when the environments have begun new ones."""
        replay = self._replay
        if self._n_steps > 1 or self.hindsight:
            newest = np.arange(max(replay.added - self.rows, 0), replay.added)
            replay.stored.truncated[newest % replay.capacity] = True

    def sample(self) -> Any:
        """A uniform batch, with replacement, of the type that the buffer's `gather` returns."""
        added = self._replay.added
        oldest = added - len(self._replay)
        return self.batch_of(self.random.integers(oldest, added, size=len(self.discount)))

    def sample_into(self, arrays: tuple[NDArray[Any], ...]) -> None:
        """`sample`, into the arrays that kernels are bound to. They read the masks from `last_slots`."""
        for array, values in zip(arrays, self.sample(), strict=False):
            array[:] = values

    def batch_of(self, numbers: Numbers) -> Any:
        """The batch that starts at these transitions."""
        if self._n_steps > 1:
            batch = self._n_step_batch(numbers)
        else:
            self.last_slots[:] = numbers % self._replay.capacity
            batch = self._replay.gather(self.last_slots)
            if self.hindsight:
                self.hindsight.relabel(batch, numbers, self.random)
            batch.reward[:] = self._scaled(batch.reward)
        if moments := self.observation_moments:
            batch = batch._replace(
                observation=moments.standardise(batch.observation),
                next_observation=moments.standardise(batch.next_observation),
            )
        return batch

    def _scaled(self, rewards: NDArray[np.float32]) -> NDArray[np.float32]:
        return self.reward_scaler.rescale(rewards) if self.reward_scaler else rewards

    def _n_step_batch(self, numbers: Numbers) -> Any:
        """Each return stops after `n_steps`, at its episode's end, or at the newest step that is stored."""
        replay, stored = self._replay, self._replay.stored
        chains = numbers + self.rows * np.arange(self._n_steps)[:, np.newaxis]
        slots = chains % replay.capacity
        is_counted = chains < replay.added
        is_counted[1:] &= ~(stored.terminated[slots[:-1]] | stored.truncated[slots[:-1]])
        is_counted = np.logical_and.accumulate(is_counted)
        lengths = is_counted.sum(axis=0)
        rewards = np.where(is_counted, self._scaled(stored.reward[slots]), 0)

        self.discount[:] = self.gamma_powers[lengths]
        self.last_slots[:] = (numbers + self.rows * (lengths - 1)) % replay.capacity
        return replay.gather(self.last_slots)._replace(
            observation=stored.observation[slots[0]],
            action=stored.action[slots[0]],
            reward=(self.gamma_powers[:-1, np.newaxis] * rewards).sum(axis=0),
        )
