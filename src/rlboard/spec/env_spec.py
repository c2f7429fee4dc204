"""Which environment is meant (`EnvSpec`), and what is learned by making it (`EnvFacts`)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

from rlboard.spec.spaces import SpaceDescription
from rlboard.spec.wrappers import Wrapper, as_plain
from rlboard.usercode.record import Code

OPPONENT_FIELD = "evaluation.opponent"


class NamesEnv(Protocol):
    """A run's spec or config, the metadata of a weights file, or a policy."""

    @property
    def env(self) -> str: ...

    @property
    def env_kwargs(self) -> dict[str, Any]: ...

    @property
    def wrappers(self) -> Sequence[Wrapper | Mapping[str, Any]]: ...


class StoredRun(NamesEnv, Protocol):
    """A run's config."""

    @property
    def code(self) -> Code: ...


@dataclass(frozen=True)
class EnvSpec:
    """Everything that is needed to make an environment: its id or `module:Class`, arguments and wrappers.

    This is not Gymnasium's class of the same name, which is an entry in its registry.
    """

    id: str
    kwargs: dict[str, Any] = field(default_factory=dict)
    wrappers: list[dict[str, Any]] = field(default_factory=list)
    """Each wrapper's `name` and `kwargs`, from the innermost to the outermost."""
    directory: str | None = None
    """For a stored run that names a module or a path: the working folder at its submission."""
    import_roots: list[str] = field(default_factory=list)
    """For such a run, the folders from which its modules were imported."""
    opponent: str | None = None
    """For a turn-based game, the `module:function` against which it is scored, in place of random play."""

    @classmethod
    def of(cls, record: NamesEnv) -> Self:
        """Read the environment from a record that stores it as `env`, `env_kwargs` and `wrappers`."""
        opponent = getattr(record, "opponent", None)
        return cls(record.env, record.env_kwargs, as_plain(record.wrappers), opponent=opponent)

    @classmethod
    def of_run(cls, config: StoredRun) -> Self:
        """A stored run's environment, with the place where it was submitted."""
        return cls.of(config).placed_as(config.code)

    def placed_as(self, code: Code) -> Self:
        """The same environment, with its modules and relative paths where they were for `code`."""
        roots = [*code.import_roots, code.directory] if code.directory else []
        return replace(self, directory=code.directory, import_roots=roots)

    @property
    def named_modules(self) -> dict[str, str]:
        """The names that are written as `module:Class`, by the field that holds each."""
        names = {f"wrappers.{place}.name": wrapper["name"] for place, wrapper in enumerate(self.wrappers)}
        names = {"env": self.id, **names, OPPONENT_FIELD: self.opponent or ""}
        return {field: name for field, name in names.items() if ":" in name}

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
    is_turn_based: bool = False
    """Whether it is one of PettingZoo's AEC games, whose players move one at a time."""
    why_no_hindsight: str | None = None
    """Why `use_her` could not give its steps other goals, if it could not."""
