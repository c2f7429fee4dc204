"""`EnvBatch`, the protocol for stepping copies of an environment, and the table of its implementations."""

import pkgutil
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from rlboard.env_factory.properties import spaces_of
from rlboard.spec.env_spec import EnvSpec
from rlboard.spec.measures import InfoRules
from rlboard.trainer import liveness
from rlboard.trainer.buffers.transitions import Outcome
from rlboard.trainer.envs.episodes import Episode, EpisodeStats, OnStep, Player
from rlboard.trainer.envs.space_encoding import SpaceCoder
from rlboard.trainer.envs.twins.matching import Match, match_twin

ENV_BATCHES = {
    "serial": "rlboard.trainer.envs.serial:SerialEnvs",
    "self_play": "rlboard.trainer.envs.self_play:SelfPlayEnvs",
    "turn_based": "rlboard.trainer.envs.turn_based:TurnBasedEnvs",
    "vector": "rlboard.trainer.envs.vector_envs:VectorEnvs",
    "twin": "rlboard.trainer.envs.twin_envs:TwinEnvs",
    # Last, since the others make a copy here to decide. Each of its processes runs one of them.
    "subprocess": "rlboard.trainer.envs.subprocess_envs:SubprocessEnvs",
}
"""The ways of stepping environments, from the general to the special. The last that `accepts` is used."""

PROCESS_GENERATORS = "process_generators"
"""In a batch's `state`: its processes' global random generators, if an environment has used them."""
VECTOR_STATE = "vector"
"""In a batch's `state`: that of the environment's vector version, if the batch steps one."""


@dataclass
class EnvSetup:
    """What an `EnvBatch` is built from. `frames` and `rescaled` are as in `SpaceCoder`."""

    make_env: Callable[[], Any]
    """Makes one copy. A run's can be pickled, so that another process can call it."""
    n_envs: int = 1
    frames: bool = False
    rescaled: bool = False
    is_slow: bool = False
    """Whether to send a heartbeat for each copy's step, as a step of them all may take too long for one."""
    masked: bool = False
    """Whether to read the environment's action masks, with a `MaskReader` for each copy."""
    resources: ExitStack = field(default_factory=ExitStack)
    """Closes whatever the batch opens, when the run ends."""
    info_rules: InfoRules = field(default_factory=dict)
    """For the batch's `EpisodeStats`, and the `InfoTally` of each row."""
    processes: int = 1
    """The run's `env_processes`. With one, the copies are in this process."""
    seed: int = 0
    """For the global random generators of other processes, while they make their copies."""
    compiled: bool = False
    """Whether a compiled twin may stand in for the environment."""
    made_from: EnvSpec | None = None
    """What `make_env` builds, which shows whether its first copy can speak for the others."""
    vector_env: Any = None
    """The environment's own vector version with `n_envs` copies, if that is to be stepped in their place."""

    def open_env(self) -> Any:
        """Make one copy in this process, to be closed with `resources`."""
        liveness.beat()
        return self.resources.enter_context(closing(self.make_env()))

    @cached_property
    def first_env(self) -> Any:
        """The copy that shows the spaces and the kind of environment. A batch may step it as its first."""
        return self.open_env()

    @cached_property
    def coder(self) -> SpaceCoder:
        return SpaceCoder(*spaces_of(self.first_env), self.frames, self.rescaled)

    @cached_property
    def twin_match(self) -> Match:
        is_possible = self.compiled and self.processes == 1 and not (self.masked or self.frames)
        return match_twin(self.first_env, self.made_from) if is_possible else Match()


class EnvBatch(Protocol):
    """Copies of an environment that are stepped together, like Stable-Baselines3's `VecEnv`.

    An implementation is built as `Batch(setup)`. It has a row for each player of each copy. The caller owns
    the arrays that a step is written into, and on the numba backend they are the same at every step. So a
    compiled environment can bind its kernels to them once, and so can one that shares them with subprocesses.
    """

    observations: NDArray[Any]
    """What each row sees now, encoded by `setup.coder`. Each step overwrites it."""
    episodes: EpisodeStats
    """The batch adds each training episode that ends."""

    @staticmethod
    def accepts(setup: EnvSetup) -> bool:
        """Whether this implementation should step these environments."""

    def reset(self, seed: int) -> None:
        """Begin a new episode in every copy. Copy i gets `seed + i`."""

    def step(self, actions: NDArray[Any], outcome: Outcome) -> None:
        """Take the networks' action for each row, and write what follows into `outcome`.

        The caller has filled in its `observation` and `action`, and `present` starts out true. An episode
        that ends is reset within the step, so every step is a real transition: `outcome` gets the episode's
        true last observation, and `observations` the first of the next episode.
        """

    def infos(self) -> list[Mapping[str, Any]]:
        """The `info` that the last step returned for each row."""

    def action_masks(self) -> NDArray[np.bool_] | None:
        """The actions that each row may take next, of shape (rows, `coder.mask_size`).

        It is None unless `setup.masked`. Every row allows some action, also that of an absent player.
        """

    def next_action_masks(self) -> NDArray[np.bool_] | None:
        """The masks that go with the last step's `outcome.next_observation`, for DQN's target.

        They differ from `action_masks` where an episode has just ended.
        """

    def state(self) -> dict[str, Any]:
        """The episodes under way and `episodes`, as plain data and arrays for a full checkpoint.

        To work in several processes, all but `observations` and `episodes` must be lists by copy.
        """

    def restore(self, state: dict[str, Any], seed: int) -> bool:
        """Go back to a `state`. If its episodes cannot be restored, reset with `seed` and return False."""

    def play_episode(
        self,
        player: Player,
        seed: int,
        limit: int,
        before_step: Callable[[], None],
        options: dict[str, Any] | None = None,
        on_step: OnStep | None = None,
    ) -> Episode:
        """Play one episode of at most `limit` steps in a batch of one copy, for evaluation.

        The player gets the environment's own observations, and gives its own actions. Ask it through
        `choose_action`, with the mask if `setup.masked`. The environment is not reset afterwards, and the
        episode is not added to `episodes`. `options` go to `reset`, and
        `on_step` is called after each step, for each player that acted.
        """


def make_env_batch(setup: EnvSetup) -> EnvBatch:
    """Build the implementation that the table chooses. It has yet to be reset."""
    implementations = map(pkgutil.resolve_name, reversed(ENV_BATCHES.values()))
    batch: EnvBatch = next(kind for kind in implementations if kind.accepts(setup))(setup)
    return batch
