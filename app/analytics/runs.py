"""A run as the API shows it, and the groups that runs form."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

import msgspec

from rlboard.app.analytics.scores import Summary
from rlboard.app.readers.protocol import Description
from rlboard.errors import NotFound
from rlboard.rundir.commands import Event
from rlboard.rundir.status import State
from rlboard.spec.resolve import default_interval
from rlboard.spec.validation import quote

T = TypeVar("T")

_MOST_MEMOS = 12


@dataclass(frozen=True, slots=True)
class Weights:
    """A run's best checkpoint."""

    step: int
    eval_return: float | None
    validation_return: float | None
    test_return: float | None


@dataclass(frozen=True, slots=True)
class Generalisation:
    """The best weights' mean return on the training environment and on the held-out one."""

    train: float
    test: float
    gap: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Run:
    id: str
    name: str
    env: str | None
    algorithm: str | None
    model: str | None
    seed: int | str | None
    params: dict[str, Any]
    env_kwargs: dict[str, Any]
    evaluation: dict[str, Any]
    details: dict[str, Any]
    tags: list[str]
    notes: str = ""
    group: str
    confirms: str | None
    sweep: str | None
    member: int | None
    """Its position in the sweep's runs."""
    search: dict[str, Any] | None
    """Only for a member of a population."""
    schedule: list[dict[str, Any]]
    state: State
    step: int
    steps: int | None
    metric: str | None
    scores: dict[str, float | None]
    oracle_return: float | None
    pct_oracle: float | None
    """Both go with the final score."""
    solved_step: int | None
    keys: list[str]
    aliases: dict[str, str]
    step_key: str | None
    best: Weights | None
    generalisation: Generalisation | None
    events: list[Event]
    changes: list[str]
    source: str
    path: str
    created_at: str | None
    started_at: str | None
    finished_at: str | None
    pid: int | None
    device: str | None
    backend: str | None
    node: str | None
    error: str | None
    traceback: str | None
    warnings: list[str]


def merit(run: Run) -> tuple[int, float, str, str]:
    """Validation scores first. A run still in training has only `eval_return`, which luck inflates."""
    scores = (run.best.validation_return, run.best.eval_return, 0.0) if run.best else (None, None, 0.0)
    tier, score = next((tier, score) for tier, score in enumerate(scores) if score is not None)
    return -tier, score, run.created_at or "", run.id


def standing_in_population(run: Run) -> tuple[object, ...]:
    """The highest is its population's winner. With evaluation off, it is found by `train_return`."""
    final = run.scores["final"]
    has_ended_well = run.state != "failed", run.state != "cancelled", final is not None
    return *has_ended_well, merit(run)[:2], final or 0.0, -(run.member or 0)


def _digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:12]


def _canonical(value: Any) -> Any:
    """So that 1 and 1.0 are one configuration."""
    match value:
        case float() if value.is_integer() and abs(value) < 2**53:
            return int(value)
        case dict():
            return {key: _canonical(item) for key, item in value.items()}
        case list():
            return [_canonical(item) for item in value]
    return value


def _flat(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        yield from _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]


def configuration(run: Description | Run) -> dict[str, Any]:
    """What was trained: all but the seed, names, tags, times and paths."""
    settings = {"algorithm": run.algorithm, "model": run.model, "steps": run.steps}
    settings |= {f"params.{key}" if key in settings else key: value for key, value in run.params.items()}
    for section in ("env_kwargs", "evaluation"):
        settings |= {f"{section}.{key}": value for key, value in getattr(run, section).items()}
    if run.schedule:
        settings["schedule"] = f"{len(run.schedule)} stages ({_digest(run.schedule)[:6]})"
    if run.search:
        # What was trained is the search, of which each member is a part.
        settings |= run.search.get("space", {})
        settings["search"] = "{} of {} every {}".format(
            *map(run.search.get, ("method", "population", "interval"))
        )
    if run.changes:
        settings["changes"] = "; ".join(run.changes)
    return {key: _canonical(value) for key, value in _flat(settings) if value is not None}


def group_id(run_id: str, description: Description) -> str:
    settings = configuration(description)
    # Runs that say nothing of themselves are not known to be seeds of one another.
    identity: object = (
        [description.env, settings] if (settings or description.env) and not description.alone else run_id
    )
    if description.family:
        identity = [identity, description.family]
    if description.confirms:
        identity = [identity, "fresh seeds"]
    return _digest(identity)


@dataclass(slots=True)
class Group:
    """The runs that differ only in seed."""

    id: str
    env: str | None
    settings: dict[str, Any]
    fresh: bool
    """Its seeds were drawn to confirm another group's result, and are ranked separately."""
    members: dict[str, tuple[Run, Summary]] = field(default_factory=dict)
    memo: dict[object, Any] = field(default_factory=dict)
    """Whatever has been computed from the members. It is emptied when one of them changes."""

    def remember(self, key: object, value: T) -> T:
        if len(self.memo) >= _MOST_MEMOS:
            del self.memo[next(iter(self.memo))]
        self.memo[key] = value
        return value


def _show(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _follows_from_steps(key: str, settings: dict[str, Any]) -> bool:
    steps = settings.get("steps")
    return key == "evaluation.every" and isinstance(steps, int) and settings[key] == default_interval(steps)


def _differs(key: str, shown: list[dict[str, str]]) -> bool:
    """A search has a space in place of some parameters. That tells it from other searches, and no more."""
    plain = [settings.get(key) for settings in shown if "search" not in settings]
    searches = [settings.get(key) for settings in shown if "search" in settings]
    is_plain = any(value is not None for value in plain)
    values = [*plain, *(value for value in searches if value is not None)] if is_plain else searches
    return key == "search" or len(set(values)) > 1


def _label_alike(groups: list[Group]) -> dict[str, str]:
    shown = [{key: _show(value) for key, value in group.settings.items()} for group in groups]
    keys = dict.fromkeys(key for settings in shown for key in settings)
    differing = [key for key in keys if _differs(key, shown)]
    differing.sort(key=lambda key: key not in ("search", "schedule"))
    labels = {}
    for group, settings in zip(groups, shown, strict=True):
        parts = [settings["algorithm"]] if "algorithm" in settings else []
        telling = [
            key for key in differing if key in settings and not _follows_from_steps(key, group.settings)
        ]
        parts += [f"{key}={settings[key]}" for key in telling]
        labels[group.id] = " ".join(parts) or next(iter(group.members.values()))[0].name
    # Runs of which too little is known stand alone, and only their names tell them apart.
    uses = Counter((group.env, group.fresh, labels[group.id]) for group in groups)
    for group in groups:
        if uses[group.env, group.fresh, labels[group.id]] > 1:
            labels[group.id] = next(iter(group.members.values()))[0].name
    return labels


def label_groups(groups: Iterable[Group]) -> dict[str, str]:
    """Each group's algorithm, and the settings that differ among that algorithm's groups."""
    alike: dict[object, list[Group]] = {}
    for group in groups:
        alike.setdefault(group.settings.get("algorithm"), []).append(group)
    return {id_: label for each in alike.values() for id_, label in _label_alike(each).items()}


class Groups:
    def __init__(self) -> None:
        self.by_id: dict[str, Group] = {}
        self.by_env: dict[str | None, dict[str, Group]] = {}
        self._labels: dict[str | None, dict[str, str]] = {}
        self._followers: dict[str | None, dict[object, tuple[Any, set[str]]]] = {}

    def follow(self, env: str | None, key: object, start: Callable[[], T]) -> tuple[T, set[str]]:
        """What is kept under `key`, and the groups that have changed since the caller emptied this set."""
        followers = self._followers.setdefault(env, {})
        followers[key] = followers.pop(key) if key in followers else (start(), set(self.by_env[env]))
        if len(followers) > _MOST_MEMOS:
            del followers[next(iter(followers))]
        return followers[key]

    def _note_change(self, group: Group) -> None:
        group.memo.clear()
        for _, changed in self._followers.get(group.env, {}).values():
            changed.add(group.id)

    def put(self, run: Run, summary: Summary) -> None:
        group = self.by_id.get(run.group)
        if group is None:
            group = self.by_id[run.group] = Group(run.group, run.env, configuration(run), bool(run.confirms))
            self.by_env.setdefault(run.env, {})[group.id] = group
            self._labels.pop(run.env, None)
        group.members[run.id] = run, summary
        self._note_change(group)

    def remove(self, run: Run) -> None:
        group = self.by_id[run.group]
        del group.members[run.id]
        self._note_change(group)
        if not group.members:
            del self.by_id[group.id], self.by_env[group.env][group.id]
            self._labels.pop(group.env, None)
            if not self.by_env[group.env]:
                del self.by_env[group.env]
                self._followers.pop(group.env, None)

    def label(self, group: Group) -> str:
        if group.env not in self._labels:
            self._labels[group.env] = label_groups(self.by_env[group.env].values())
        return self._labels[group.env][group.id] + (" (fresh seeds)" if group.fresh else "")

    def get(self, group_id: str, field: str) -> Group:
        if group_id not in self.by_id:
            raise NotFound(f"{field}: there is no group {quote(group_id)}")
        return self.by_id[group_id]
