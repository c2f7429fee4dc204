"""The actor and critic of PPO and A2C, for a network with memory. Both train the one memory."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rlboard.spec.model_params import OnPolicyMemory
from rlboard.trainer.algorithms.actor_critic.feedforward import ActorCritic, Indices
from rlboard.trainer.buffers.sequences import RolloutCutter, Sequences
from rlboard.trainer.buffers.transitions import Outcome
from rlboard.trainer.networks.base import MemoryNetwork
from rlboard.trainer.networks.memory import StepwiseRunner


def split_sequences(sequences: Indices, steps: int, batch_size: int) -> list[Indices]:
    """Divides sequences, which have `steps` steps in all, into batches of about `batch_size` steps."""
    return np.array_split(sequences, min(len(sequences), max(1, round(steps / batch_size))))


class RecurrentActorCritic(ActorCritic):
    """Cuts the rollout into sequences, so a batch lists whole sequences and not single steps."""

    STATE_FIELDS = (*ActorCritic.STATE_FIELDS, "stepper", "cutter")
    actor: MemoryNetwork
    sequences: Sequences

    def setup(self) -> None:
        assert isinstance(self.params, OnPolicyMemory)
        if self.task.coder.discrete:
            self.actor.head.linears[-1].bias.data[0] += self.params.first_action_bias
        self.stepper = StepwiseRunner(self.actor, self.task.rows)
        self.cutter = RolloutCutter(self.task.rows, self.params.sequence_length)

    def actor_outputs(self, observations: NDArray[np.float32]) -> NDArray[np.float32]:
        self._state_before_step = self.stepper.state
        return self.stepper(self.task.tensor(observations)).numpy(force=True)

    def store(self, outcome: Outcome, ends_rollout: bool) -> None:
        super().store(outcome, ends_rollout)
        assert self._state_before_step is not None
        self.cutter.add(self._state_before_step, outcome)
        if self.task.turn_based:
            self.stepper.take_back(outcome.waiting)
        self.stepper.reset(outcome.ended)

    def drop_rollout(self) -> None:
        super().drop_rollout()
        self.cutter.clear()

    def compute_advantages(self) -> None:
        self.sequences = self.cutter.drain()
        super().compute_advantages()
        self.whole_rollout = np.arange(len(self.sequences.lengths))

    def rollout_features(self, rollout: Outcome) -> tuple[Tensor, Tensor]:
        """Runs each sequence one step past its end, for the features of its last next observation."""
        indices, lengths, state = self.sequences
        observation = self.flatten(rollout.observation)
        inputs = observation[torch.cat([indices, indices[-1:]])]
        inputs[lengths, torch.arange(len(lengths))] = self.flatten(rollout.next_observation)[indices[-1]]
        unrolled, _ = self.actor.memory(inputs, state)

        mask = self.sequences.mask
        features, next_features = unrolled.new_zeros(2, len(observation), unrolled.shape[-1])
        features[indices[mask]] = unrolled[:-1][mask]
        next_features[indices[mask]] = unrolled[1:][mask]
        return features, next_features

    def minibatches(self, batch_size: int) -> list[Indices]:
        """One epoch: every sequence once, in minibatches of about `batch_size` steps."""
        shuffled = self.random.permutation(self.whole_rollout)
        return split_sequences(shuffled, int(self.sequences.lengths.sum()), batch_size)

    def batch_features(self, batch: Indices) -> tuple[Tensor, Tensor]:
        sequences = self.sequences.select(self.task.tensor(batch))
        unrolled, _ = self.actor.memory(self.samples.observation[sequences.indices], sequences.state)
        mask = sequences.mask
        return sequences.indices[mask], unrolled[mask]
