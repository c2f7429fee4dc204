"""What runs inside an environment process: an ordinary `EnvBatch`, with its share of the run's copies."""

from collections.abc import Mapping
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import replace
from typing import IO, Any, NamedTuple

import numpy as np
import torch

from rlboard.trainer import seeding
from rlboard.trainer.buffers.transitions import Outcome
from rlboard.trainer.envs.batch import EnvBatch, EnvSetup, make_env_batch
from rlboard.trainer.envs.episodes import EpisodeStats
from rlboard.trainer.envs.shared_rows import ArrayType, SharedRows
from rlboard.trainer.envs.space_encoding import SpaceCoder

EndedEpisode = tuple[tuple[Any, ...], dict[str, Any]]
"""The arguments of a call of `EpisodeStats.add`."""

_CPU = torch.device("cpu")


class BatchShape(NamedTuple):
    """What the worker needs to know of the environment, of which it makes no copy for training."""

    kind: type[EnvBatch]
    coder: SpaceCoder
    rows_per_env: int
    episodes: EpisodeStats
    """Empty, and of the class that this kind of batch keeps."""


class _EndedEpisodes(EpisodeStats):
    """Collects the episodes that end, for the worker to add in the order of the copies."""

    def __init__(self) -> None:
        super().__init__(None)
        self._ended: list[EndedEpisode] = []

    def add(self, *args: Any, **kwargs: Any) -> None:
        self._ended.append(deepcopy((args, kwargs)))

    def take(self) -> list[EndedEpisode]:
        ended, self._ended = self._ended, []
        return ended


class _GlobalGenerators:
    """This process's `random`, `np.random` and torch generator, and whether the environment uses them."""

    def __init__(self, first_copy: int) -> None:
        self._first_copy = first_copy
        self._untouched: list[Any] | None = None
        self._were_used = False

    @staticmethod
    def _summary() -> list[Any]:
        state = seeding.global_state(_CPU)
        numpy_state = state["numpy"]["state"]
        arrays = state["python"][1], *numpy_state.values(), state["torch"].numpy()
        return [np.asarray(array).tolist() for array in arrays]

    def were_used(self) -> bool:
        if not self._were_used and self._untouched is not None:
            self._were_used = self._summary() != self._untouched
        return self._were_used

    def seed(self, seed: int) -> None:
        """Give them a stream that no other process has."""
        self.were_used()
        seeding.seed_globals(int(np.random.SeedSequence([seed, self._first_copy]).generate_state(1)[0]))
        self._untouched = self._summary()


class ProcessShare:
    """Some consecutive copies of a run's environment. The worker calls its methods through `EnvProcesses`."""

    def __init__(self, setup: EnvSetup, copies: range, shared_file: IO[bytes]) -> None:
        self._setup = replace(setup, n_envs=len(copies), processes=1, compiled=False, resources=ExitStack())
        self._copies, self._all_copies, self._shared_file = copies, setup.n_envs, shared_file
        self._ended, self._globals = _EndedEpisodes(), _GlobalGenerators(copies.start)

    def open(self) -> BatchShape:
        """Make the copies."""
        # The threads of a pool that the worker had started do not exist in a fork, which would wait for them.
        torch.set_num_threads(1)
        self._globals.seed(self._setup.seed)
        self._batch = make_env_batch(self._setup)
        episodes, self._batch.episodes = self._batch.episodes, self._ended
        rows_per_env = len(self._batch.observations) // len(self._copies)
        return BatchShape(type(self._batch), self._setup.coder, rows_per_env, episodes)

    def attach(self, rows_per_env: int) -> None:
        """Find this share's rows in the shared memory, which the worker has now laid out."""
        shared = SharedRows.in_file(self._shared_file, self._all_copies * rows_per_env, self._setup.coder)
        self._rows = shared.part(slice(self._copies.start * rows_per_env, self._copies.stop * rows_per_env))

    def _publish(self) -> None:
        self._rows.observations[:] = self._batch.observations
        if self._setup.masked:
            self._rows.masks[:] = self._batch.action_masks()
            self._rows.next_masks[:] = self._batch.next_action_masks()

    def reset(self, seed: int) -> None:
        self._globals.seed(seed)
        self._batch.reset(seed + self._copies.start)
        self._publish()

    def expect_actions(self, taken: ArrayType, recorded: ArrayType) -> None:
        """Prepare for steps with these types of action. A turn-based game changes the recorded ones."""
        rows = self._rows
        self._actions, recorded_actions = rows.actions(taken, recorded)
        results = rows.reward, rows.next_observation, rows.terminated, rows.truncated, rows.present
        self._outcome = Outcome(rows.observations, recorded_actions, *results)

    def step(self) -> list[EndedEpisode] | None:
        """Step with the actions in the shared memory. Returns the episodes that ended, if any did."""
        self._batch.step(self._actions.copy(), self._outcome)
        self._publish()
        return self._ended.take() or None

    def infos(self) -> list[Mapping[str, Any]]:
        return self._batch.infos()

    def state(self) -> tuple[dict[str, Any], dict[str, Any] | None]:
        """The batch's state, and that of the global generators if the environment has used them."""
        generators = seeding.global_state(_CPU) if self._globals.were_used() else None
        if generators:
            generators["torch"] = generators["torch"].numpy()
        return self._batch.state(), generators

    def restore(self, state: dict[str, Any], seed: int, generators: dict[str, Any] | None) -> bool:
        self._globals.seed(seed)
        is_restored = self._batch.restore(state, seed + self._copies.start)
        if generators:
            torch_state = torch.from_numpy(np.array(generators["torch"]))
            seeding.set_global_state(generators | {"torch": torch_state}, _CPU)
        self._publish()
        return is_restored

    def close(self) -> None:
        self._setup.resources.close()
