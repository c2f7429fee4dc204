"""Which environment is meant (`EnvSpec`), and what is learned by making it (`EnvFacts`)."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

from rlboard.spec.spaces import SpaceDescription
from rlboard.usercode.record import Code


class NamesEnv(Protocol):
    """A run's spec or config, the metadata of a weights file, or a policy."""

    @property
    def env(self) -> str: ...

    @property
    def env_kwargs(self) -> dict[str, Any]: ...


@dataclass(frozen=True)
class EnvSpec:
    """Everything that is needed to make an environment: its registered id and its arguments.

    This is not Gymnasium's class of the same name, which is an entry in its registry.
    """

    id: str
    kwargs: dict[str, Any] = field(default_factory=dict)
    wrappers: list[dict[str, Any]] = field(default_factory=list)
    """Each wrapper's `name` and `kwargs`, from the innermost to the outermost."""

    @classmethod
    def of(cls, record: NamesEnv) -> Self:
        """Read the environment from a record that stores it as `env` and `env_kwargs`."""
        return cls(record.env, record.env_kwargs)

    def with_kwargs(self, changes: Mapping[str, Any] | None) -> Self:
        """The same environment with some arguments added or replaced, as for a held-out test."""
        return replace(self, kwargs={**self.kwargs, **(changes or {})})


@dataclass(frozen=True)
class EnvFacts:
    """What `inspect_env` learns by making an environment once. It is plain data, and crosses processes."""

    observation_space: SpaceDescription
    action_space: SpaceDescription
    max_episode_steps: int | None
    players: int = 1
    observation_normalizer: str | None = None
    """The name of a wrapper that normalises observations by running statistics, if there is one."""
    code: Code = field(default_factory=Code)
    """The user's own modules and data files that the environment depends on."""
    versions: dict[str, str] = field(default_factory=dict)
    """The versions of the installed packages that define the environment."""
    gives_masks: bool = False
    """Whether it gives action masks."""
    mask_problem: str | None = None
    """What is wrong with its masks, if anything is."""
