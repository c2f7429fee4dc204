"""The rollout buffer of PPO and A2C, and the advantages that are computed from it."""

from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from rlboard.trainer.buffers.transitions import Outcome, Transitions


class ImageSteps(NamedTuple):
    """A rollout's columns for images. It has the next frame's value in place of that frame."""

    observation: NDArray[np.uint8]
    action: NDArray[Any]
    outputs: NDArray[np.float32]
    """The actor's outputs, from which the action was drawn."""
    value: NDArray[np.float32]
    next_value: NDArray[np.float32]
    reward: NDArray[np.float32]
    terminated: NDArray[np.bool_]
    truncated: NDArray[np.bool_]
    present: NDArray[np.bool_]


Columns = TypeVar("Columns", Outcome, ImageSteps)


class RolloutBuffer(Generic[Columns]):
    """Fills `stored`, whose arrays have the shape (n_steps, rows, ...), one step at a time."""

    STATE_FIELDS: tuple[str, ...] = ("stored", "steps")

    def __init__(self, stored: Columns) -> None:
        self.stored: Columns = stored
        self.n_steps = len(stored.reward)
        self.steps = 0
        self.masks: NDArray[np.bool_] | None = None
        """The mask under which each action was chosen, in a run with action masks."""

    def keep_masks(self, mask_size: int) -> None:
        """Makes room for masks. Only then are they part of a checkpoint."""
        self.masks = np.ones((*self.stored.reward.shape, mask_size), np.bool_)
        self.STATE_FIELDS = (*self.STATE_FIELDS, "masks")

    def add_masks(self, masks: NDArray[np.bool_]) -> None:
        """Stores the masks of the step that is about to be added."""
        assert self.masks is not None
        self.masks[self.steps] = masks

    def rows_in_use(self) -> dict[str, int]:
        return {"stored": self.steps, "masks": self.steps}

    def add(self, step: Columns) -> None:
        columns: tuple[NDArray[Any], ...] = self.stored
        for column, values in zip(columns, step, strict=True):
            column[self.steps] = values
        self.steps += 1

    def close_gaps(self) -> None:
        """Moves each row's waiting steps to its end, so that a player's transitions follow one another.

        The last before them counts as truncated, so that its advantage bootstraps and stops there.
        """
        stored: Columns = type(self.stored)._make(column[: self.steps] for column in self.stored)
        waiting = ~(stored.present | stored.terminated)
        order, rows = np.argsort(waiting, axis=0, kind="stable"), np.arange(waiting.shape[1])
        for column in stored if self.masks is None else (*stored, self.masks[: self.steps]):
            column[:] = column[order, rows]
        stored.truncated[:-1] |= waiting[order, rows][1:]

    def drain(self) -> Columns:
        """Empties the buffer. Returns views of what it held, which are valid until the next `add`."""
        steps, self.steps = self.steps, 0
        return type(self.stored)._make(column[:steps] for column in self.stored)


def generalised_advantages(
    rollout: Transitions | Outcome | ImageSteps,
    value: NDArray[np.float32],
    next_value: NDArray[np.float32],
    gamma: float,
    gae_lambda: float,
) -> NDArray[np.float32]:
    """Generalised advantage estimation (Schulman et al. 2016).

    A time limit is not an ending, so only `terminated` stops the bootstrap. Either flag stops the sum,
    because the next step belongs to another episode.
    """
    advantages = np.asarray(rollout.reward + gamma * ~rollout.terminated * next_value - value, np.float32)
    decay = gamma * gae_lambda * ~(rollout.terminated | rollout.truncated)
    for t in reversed(range(len(advantages) - 1)):
        advantages[t] += decay[t] * advantages[t + 1]
    return advantages
