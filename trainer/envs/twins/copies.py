"""The arrays that hold some copies of a twin, and the handles through which kernels reach them."""

import pkgutil
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlboard.trainer.buffers.transitions import Outcome, allocate_outcome
from rlboard.trainer.envs.twins.catalogue import Twin
from rlboard.trainer.kernels.addresses import address_of
from rlboard.trainer.kernels.compiling import Indices, bind
from rlboard.trainer.kernels.twins import copies as kernels
from rlboard.trainer.kernels.twins import handle as at

_NO_LIMIT = 2**62


@cache
def _address_of_named(name: str) -> int:
    return address_of(pkgutil.resolve_name(f"rlboard.trainer.kernels.twins.{name}"))


def as_words(state: Mapping[str, Any]) -> Indices:
    """The `state` of NumPy's PCG64, as the kernels keep it."""
    wide = (state["state"]["state"], state["state"]["inc"])
    halves = [half for number in wide for half in (number % 2**64, number >> 64)]
    return np.array([*halves, state["has_uint32"], state["uinteger"]], np.uint64).view(np.int64)


def as_generator_state(words: Indices) -> dict[str, Any]:
    low, high, increment_low, increment_high, has_uint32, uinteger = words.view(np.uint64).tolist()
    state = {"state": high << 64 | low, "inc": increment_high << 64 | increment_low}
    return {"bit_generator": "PCG64", "state": state, "has_uint32": has_uint32, "uinteger": uinteger}


def seeded_words(seed: int) -> Indices:
    """The generator that an environment has at the start of `reset(seed=seed)`."""
    return as_words(np.random.PCG64(seed).state)


class TwinCopies:
    """Copies of a twin. Each keeps the first `n_recorded` actions of its episode.

    `reset_copy(index)` and `step_copy(index)` work on one of them, with the arrays of `outcome`.
    """

    def __init__(self, twin: Twin, count: int, rescaled: bool = False, n_recorded: int = 0) -> None:
        self.twin, players = twin, twin.rows_per_copy
        self.states = np.zeros((count, twin.state_size))
        self.random, self.random_at_reset = np.zeros((2, count, at.RANDOM_SIZE), np.int64)
        self.lengths, self.returns = np.zeros(count, np.int64), np.zeros((count, players))
        # By step first, so that the memory for long episodes is touched only if there are any.
        self.recorded = np.zeros((n_recorded, count, players * twin.action_size), np.float32)
        self.observations = np.zeros((count * players, twin.inputs), np.float32)
        self.progress = np.zeros(at.PROGRESS_SIZE, np.int64)
        self.log = np.zeros((at.LOG_SIZE + count, 3))
        """The length of each episode that has ended, and its first and last player's return."""
        self.recent = np.zeros(at.N_RECENT + 1)
        self.outcome = allocate_outcome(
            (count * players,), twin.inputs, () if twin.choices else (twin.action_size,)
        )
        own_arrays: dict[int, NDArray[Any]] = {
            at.SETTINGS: np.array(twin.settings, np.float64),
            at.BOUND: np.array([twin.bound], np.float64),
            at.SCRATCH: np.zeros(players * (twin.action_size + 1)),
            at.STATES: self.states,
            at.RANDOM: self.random,
            at.RANDOM_AT_RESET: self.random_at_reset,
            at.LENGTHS: self.lengths,
            at.RETURNS: self.returns,
            at.RECORDED: self.recorded,
            at.OBSERVATIONS: self.observations,
            at.PROGRESS: self.progress,
            at.LOG: self.log,
            at.RECENT: self.recent,
        }
        self._kept_alive = list(own_arrays.values())
        self._entries = {place: array.ctypes.data for place, array in own_arrays.items()} | {
            at.RESET: _address_of_named(twin.kind.reset),
            at.STEP: _address_of_named(twin.kind.step),
            at.COPIES: count,
            at.PLAYERS: players,
            at.INPUTS: players * twin.inputs,
            at.ACTION_SIZE: players * twin.action_size,
            at.CHOICES: twin.choices,
            at.N_SETTINGS: len(twin.settings),
            at.STATE_SIZE: twin.state_size,
            at.TIME_LIMIT: min(twin.time_limit or _NO_LIMIT, _NO_LIMIT),
            at.N_RECORDED: n_recorded,
            at.IS_RESCALED: rescaled,
        }
        self.handle = self.bind(self.outcome.action, self.outcome)
        self.reset_copy = partial(kernels.reset_copy, self.handle)
        self.step_copies = partial(kernels.step_copies, self.handle)
        # Its actions are the environment's own, and so are never rescaled.
        unscaled = self.handle.copy()
        unscaled[at.IS_RESCALED] = False
        self.step_copy = partial(kernels.step_copy, unscaled)

    def bound_step(self, actions: NDArray[Any], outcome: Outcome) -> Callable[[], int]:
        return bind(kernels.step_copies, self.bind(actions, outcome))

    def bind(self, actions: NDArray[Any], outcome: Outcome) -> Indices:
        """A handle for steps that read these actions and write into this outcome."""
        own = self.outcome
        pairs = {
            at.ACTIONS: (actions, own.action),
            at.REWARDS: (outcome.reward, own.reward),
            at.NEXT_OBSERVATIONS: (outcome.next_observation, own.next_observation),
            at.TERMINATED: (outcome.terminated, own.terminated),
            at.TRUNCATED: (outcome.truncated, own.truncated),
        }
        entries = dict(self._entries)
        for place, (given, wanted) in pairs.items():
            if (given.dtype, given.size) != (wanted.dtype, wanted.size) or not given.flags.c_contiguous:
                raise TypeError(f"a twin needs a contiguous {wanted.dtype} array of shape {wanted.shape}")
            entries[place] = given.ctypes.data
            self._kept_alive.append(given)
        return np.array([entries[place] for place in range(at.HANDLE_SIZE)], np.int64)
