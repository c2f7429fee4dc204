"""Copies of an environment that are stepped in several processes, for slow simulators."""

from collections.abc import Mapping
from itertools import chain, pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from rlboard.errors import RlboardError
from rlboard.trainer.buffers.transitions import Outcome
from rlboard.trainer.checkpoints import capture
from rlboard.trainer.envs.batch import PROCESS_GENERATORS, EnvBatch, EnvSetup
from rlboard.trainer.envs.env_processes import EnvProcesses
from rlboard.trainer.envs.episodes import Episode
from rlboard.trainer.envs.process_share import BatchShape, ProcessShare
from rlboard.trainer.envs.shared_rows import ArrayType, SharedRows, new_shared_file

_NOT_BY_COPY = ("observations", "episodes", PROCESS_GENERATORS)
"""Every other entry of a batch's state is a list, with an item for each copy."""


def split_copies(n_envs: int, processes: int) -> list[range]:
    """The copies of each process, as evenly as they divide."""
    return [range(*ends) for ends in pairwise(n_envs * index // processes for index in range(processes + 1))]


def _process_name(copies: range) -> str:
    held = f"copy {copies[0]}" if len(copies) == 1 else f"copies {copies[0]} to {copies[-1]}"
    return f"the environment's process for {held}"


class SubprocessEnvs(EnvBatch):
    """An `EnvBatch` like Stable-Baselines3's `SubprocVecEnv`, but a process may hold several copies.

    Each process steps the batch that would otherwise step them all, so this class knows no rule of an
    episode. It joins their rows, episodes and states in the order of the copies, which gives exactly what one
    process would. So a checkpoint resumes with any number of processes. `kind` is the class of the
    batch in each process.
    """

    @staticmethod
    def accepts(setup: EnvSetup) -> bool:
        return setup.processes > 1

    def __init__(self, setup: EnvSetup) -> None:
        self._shares = split_copies(setup.n_envs, min(setup.processes, setup.n_envs))
        self._masked, self._processes = setup.masked, EnvProcesses()
        shared_file = setup.resources.enter_context(new_shared_file())
        setup.resources.callback(self._processes.close)
        for copies in self._shares:
            self._processes.start(ProcessShare(setup, copies, shared_file), _process_name(copies))
        self.kind, setup.coder, rows_per_env, self.episodes = self._open_copies()
        self._rows = [slice(share.start * rows_per_env, share.stop * rows_per_env) for share in self._shares]
        self._shared = SharedRows.in_file(shared_file, setup.n_envs * rows_per_env, setup.coder)
        self._processes.call_all("attach", rows_per_env)
        self.observations = np.zeros_like(self._shared.observations)
        self._action_types: list[ArrayType] = []

    def _open_copies(self) -> BatchShape:
        shapes: list[BatchShape] = self._processes.call_all("open")
        sizes = {(each.rows_per_env, each.coder.inputs, each.coder.mask_size) for each in shapes}
        if len(sizes) > 1:
            raise RlboardError("the copies of the environment differ in their spaces or their players")
        return shapes[0]

    def reset(self, seed: int) -> None:
        self._processes.call_all("reset", seed)
        self.observations[:] = self._shared.observations

    def step(self, actions: NDArray[Any], outcome: Outcome) -> None:
        shared = self._shared
        action_types = [(array.shape[1:], array.dtype.str) for array in (actions, outcome.action)]
        if action_types != self._action_types:
            self._action_types = action_types
            self._actions, self._recorded_actions = shared.actions(*action_types)
            self._processes.call_all("expect_actions", *action_types)
        self._actions[:], self._recorded_actions[:], shared.present[:] = actions, outcome.action, True
        ended = self._processes.step_all()
        outcome.action[:] = self._recorded_actions
        outcome.next_observation[:], self.observations[:] = shared.next_observation, shared.observations
        outcome.reward[:], outcome.present[:] = shared.reward, shared.present
        outcome.terminated[:], outcome.truncated[:] = shared.terminated, shared.truncated
        for args, kwargs in chain.from_iterable(filter(None, ended)):
            self.episodes.add(*args, **kwargs)

    def infos(self) -> list[Mapping[str, Any]]:
        return list(chain.from_iterable(self._processes.call_all("infos")))

    def action_masks(self) -> NDArray[np.bool_] | None:
        return self._shared.masks if self._masked else None

    def next_action_masks(self) -> NDArray[np.bool_] | None:
        return self._shared.next_masks if self._masked else None

    def state(self) -> dict[str, Any]:
        states, generators = zip(*self._processes.call_all("state"), strict=True)
        joined = states[0] | {"observations": self.observations, "episodes": capture.capture(self.episodes)}
        for name in joined.keys() - _NOT_BY_COPY:
            joined[name] = [item for state in states for item in state[name]]
        if any(generators):
            joined[PROCESS_GENERATORS] = list(generators)
        return dict(joined)

    def restore(self, state: dict[str, Any], seed: int) -> bool:
        capture.restore(self.episodes, state["episodes"], torch.device("cpu"))
        is_restored = self._restore_shares(state, seed)
        if not is_restored:
            # As in one process, all copies begin anew if one must. No replay reaches a length of -1.
            self._restore_shares(state | {"envs": [saved | {"length": -1} for saved in state["envs"]]}, seed)
        self.observations[:] = self._shared.observations
        return is_restored

    def _restore_shares(self, state: dict[str, Any], seed: int) -> bool:
        generators = state.get(PROCESS_GENERATORS, [])
        if len(generators) != len(self._shares):
            generators = [None] * len(self._shares)
        calls = []
        for copies, rows, own_generators in zip(self._shares, self._rows, generators, strict=True):
            share = {name: state[name][copies.start : copies.stop] for name in state.keys() - _NOT_BY_COPY}
            share |= {"observations": state["observations"][rows], "episodes": state["episodes"]}
            calls.append((share, seed, own_generators))
        return all(self._processes.call_each("restore", calls))

    def play_episode(self, *args: Any, **kwargs: Any) -> Episode:
        raise NotImplementedError("evaluation plays a batch of one copy, which is in the worker's process")


def kind_of(envs: EnvBatch) -> type[EnvBatch]:
    """The class that has the rules of a batch's episodes, whichever process it steps them in."""
    return envs.kind if isinstance(envs, SubprocessEnvs) else type(envs)
