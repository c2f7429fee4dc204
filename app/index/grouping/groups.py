"""Groups of runs: the seeds of one configuration, which differ in nothing else."""

import hashlib
from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeVar

import msgspec

from rlboard.app.index.runs import Run
from rlboard.app.readers.description import Description
from rlboard.app.readers.protocol import Series
from rlboard.credentials import HIDDEN
from rlboard.nested import flatten
from rlboard.projects import NO_PROJECT
from rlboard.scores import ScoreSummary
from rlboard.spec.measures import Criterion
from rlboard.spec.wrappers import describe_wrappers

T = TypeVar("T")

Naming = Literal["renamed", "submitted", "configured"]

_MOST_MEMOS = 24


def digest(value: object) -> str:
    """A short hash of a value that JSON can hold. The order of a dictionary's keys makes no difference."""
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:12]


def _canonical(value: Any) -> Any:
    """Turn whole floats into integers, so that 1 and 1.0 are one configuration."""
    match value:
        case float() if value.is_integer() and abs(value) < 2**53:
            return int(value)
        case dict():
            return {key: _canonical(item) for key, item in value.items()}
        case list():
            return [_canonical(item) for item in value]
    return value


def flat_settings(values: Mapping[str, Any]) -> dict[str, Any]:
    """Flatten settings to names joined by dots, leaving out nulls and credentials."""
    return {key: _canonical(value) for key, value in flatten(values) if value not in (None, HIDDEN)}


def _describe_search(search: Mapping[str, Any]) -> str:
    """A population's method and rule. Groups' ids depend on these words."""
    words = f"{search.get('method')} of {search.get('population')} every {search.get('interval')}"
    if first_selection := search.get("first_selection"):
        words += f" from {first_selection}"
    if search.get("selection") == "clear_lead":
        words += " on a clear lead"
    return words


def configuration(run: Description | Run, algorithm_code: str | None = None) -> dict[str, Any]:
    """The settings that say what a run trained: everything but its seed, names, tags, times and paths."""
    settings = {"algorithm": run.algorithm, "model": run.model, "steps": run.steps}
    settings |= {f"params.{key}" if key in settings else key: value for key, value in run.params.items()}
    for section in ("env_kwargs", "evaluation"):
        settings |= {f"{section}.{key}": value for key, value in getattr(run, section).items()}
    settings |= {f"info.{key}": rule for key, rule in run.info.items() if rule != "last"}
    settings |= {f"stop.{rule}": value for rule, value in (run.stop or {}).items()}
    if run.initial_weights:
        settings["init_from"] = str(run.initial_weights.get("sha256"))[:12]
    if run.wrappers:
        settings["wrappers"] = ", ".join(describe_wrappers(run.wrappers))
        settings["wrapper_code"] = run.code.wrappers
    if run.schedule:
        settings["schedule"] = f"{len(run.schedule)} stages ({digest(run.schedule)[:6]})"
    if run.search:
        # What was trained is the search, of which each member is a part.
        settings |= run.search.get("space", {})
        settings["search"] = _describe_search(run.search)
    if run.changes:
        settings["changes"] = "; ".join(run.changes)
    if algorithm_code:
        settings["algorithm_code"] = algorithm_code
    return flat_settings(settings)


def group_id(
    run_id: str, description: Description, settings: dict[str, Any], env_code: str | None, fresh: bool
) -> str:
    """The id of a run's group. It is stored in runs and in users' links, so it must never change."""
    # Runs that say nothing of themselves are not known to be seeds of one another.
    is_described = (settings or description.env) and not description.alone
    identity: object = [description.env, settings] if is_described else run_id
    if description.family:
        identity = [identity, description.family]
    if env_code:
        identity = [identity, {"code": env_code}]
    if fresh:
        identity = [identity, "fresh seeds"]
    return digest(identity)


class ExperimentOrigin(NamedTuple):
    """What shows that runs with no known environment are of one experiment, and so may be compared."""

    folder: str
    returns: str
    """The key that was guessed to be the run's return, if any."""


@dataclass(frozen=True, slots=True)
class GroupMember:
    """A run in its group. An extended run is also a member, up to its earlier end, of the group it was in."""

    run: Run
    summary: ScoreSummary
    settings: dict[str, Any]
    env_code: str | None
    """The version of the environment's code, after any merges."""
    configuration: str
    """The id of its group. For a run on fresh seeds, that of the original group with the same settings."""
    until: int | None = None
    """For the part of a run before an extension, its last step."""
    since: int | None = None
    """For a run that went on with other code for its environment, its last step on the task before."""
    named: Naming | None = None
    """How the run got its name, or None if the name was made up from its folder or its spec."""
    is_writing: bool = False
    """For another tool's run, which has no state: whether its files are still growing."""
    confirms_sweep: str | None = None
    """For a run on fresh seeds: the sweep that it confirms, "" for none, or None if it does not say."""
    origin: ExperimentOrigin | None = None
    """Where it came from, for another tool's run with no known environment."""
    test_code: str | None = None
    """As `env_code`, for a held-out test that reads other data."""

    def code_of_task(self, tested: bool) -> str:
        """The version of the code and data that it trained on, or with `tested`, that it was tested on."""
        return (self.test_code if tested else None) or self.env_code or ""

    def own_points(self, series: Series) -> Series:
        """The part of one of the run's series that counts for this group."""
        if self.since is None and self.until is None:
            return series
        return series.between(None if self.since is None else self.since + 1, self.until)

    @property
    def has_failed(self) -> bool:
        # RLlib logs NaN until the first episode has ended.
        may_yet_score = self.summary.metric is None and (self.run.state == "running" or self.is_writing)
        return self.run.state == "failed" or (self.summary.diverged and not may_yet_score)

    @property
    def is_evaluated(self) -> bool:
        """Whether the run has `eval_return`, or is one of rlboard's that is due to log it."""
        run = self.run
        is_awaited = run.can.train and run.state != "finished" and bool(run.evaluation.get("every"))
        return "eval_return" in self.summary.returns or (is_awaited and "cut_eval_return" not in run.keys)


@dataclass(frozen=True, eq=False)
class Group:
    """The seeds of one configuration.

    A group never changes: a change to a member makes a new one. So whatever is computed from it can be cached
    in its `memo`.
    """

    id: str
    members: dict[str, GroupMember]
    """Its members, by run id."""
    memo: dict[Hashable, Any] = field(default_factory=dict)

    @cached_property
    def first(self) -> GroupMember:
        """One member, for the settings that all share. It is the same in whatever order they were found."""
        return self.members[min(self.members)]

    @cached_property
    def preferred_return(self) -> str | None:
        """`eval_return` if at least half of the runs with a return have it, and otherwise `train_return`."""
        evaluated = [member.is_evaluated for member in self.members.values() if member.summary.returns]
        if not evaluated:
            return None
        return "eval_return" if 2 * sum(evaluated) >= len(evaluated) else "train_return"

    @cached_property
    def criterion(self) -> Criterion:
        return self.first.run.criterion

    @cached_property
    def stopped_early(self) -> int:
        """How many of its runs a rule of `stop` ended."""
        return sum(bool(member.run.stop_reason) for member in self.members.values())

    @cached_property
    def confirms(self) -> set[str]:
        """For runs on fresh seeds, the ids of the groups whose result they confirm."""
        members = [member for member in self.members.values() if member.run.confirms]
        return {group for member in members for group in (member.run.confirms, member.configuration) if group}

    @cached_property
    def projects(self) -> frozenset[str]:
        """The projects of its runs. `NO_PROJECT` stands for those that are in none."""
        return frozenset(member.run.project or NO_PROJECT for member in self.members.values())

    @cached_property
    def mixed_packages(self) -> list[str]:
        """The installed packages of which its runs recorded different versions."""
        recorded = {pair for member in self.members.values() for pair in member.run.versions.items()}
        return sorted(name for name, uses in Counter(name for name, _ in recorded).items() if uses > 1)

    def keep(self, key: Hashable, value: T) -> T:
        """Cache a value that was computed from this group, and return it."""
        if len(self.memo) >= _MOST_MEMOS:
            self.memo.clear()
        self.memo[key] = value
        return value

    def remember(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return a cached value, after computing it if need be."""
        known: T | None = self.memo.get(key)
        return self.keep(key, compute()) if known is None else known
