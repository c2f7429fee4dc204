"""Who is ranked across environments: each algorithm's, model's or configuration's row on each one's board."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Literal

from rlboard.app.analytics.ranking.board import Board
from rlboard.app.analytics.ranking.row_results import RowResult
from rlboard.app.index.grouping.groups import Group, digest
from rlboard.app.index.grouping.labels import describe_settings, given_name, label_configurations, shorten

AggregateBy = Literal["algorithm", "model", "config"]

_ENOUGH_TO_STAND_FOR_AN_ALGORITHM = 3
_MOST_SETS_INTERSECTED = 100


@dataclass
class Competitor:
    label: str
    standings: dict[str, RowResult] = field(default_factory=dict)
    """By environment."""


def has_result(standing: RowResult) -> bool:
    """A row whose seeds all failed has one, or failing would be a way to skip an environment.

    One that was abandoned has none, since no later result will take the place of its early one.
    """
    is_abandoned = standing.provisional and not standing.endings["training"]
    return bool(standing.scores) and not is_abandoned


def _doubts(standing: RowResult) -> tuple[bool, bool, bool]:
    return (
        standing.sample is None,
        standing.provisional,
        len(standing.scores) < _ENOUGH_TO_STAND_FOR_AN_ALGORITHM,
    )


def _best_of_each(boards: Mapping[str, Board], setting: str) -> list[Competitor]:
    """An algorithm stands for its best configuration, and not for one that was lucky on a seed or two."""
    entrants: dict[str, Competitor] = {}
    for env, board in boards.items():
        for standing in sorted(filter(has_result, board.rows), key=_doubts):
            name = str(standing.group.first.settings.get(setting, "unknown"))
            entrants.setdefault(name, Competitor(name)).standings.setdefault(env, standing)
    return list(entrants.values())


def _each_configuration(boards: Mapping[str, Board]) -> list[Competitor]:
    """A configuration is the same in two environments if all of its settings are."""
    found: dict[str, dict[str, RowResult]] = {}
    for env, board in boards.items():
        for standing in sorted(filter(has_result, board.rows), key=lambda each: each.key):
            key = digest(standing.group.first.settings)
            # Groups that say too little of themselves to be told apart by their settings stay apart.
            found.setdefault(standing.key if env in found.get(key, ()) else key, {})[env] = standing
    groups: dict[str, list[Group]] = {
        key: [row.group for row in rows.values()] for key, rows in found.items()
    }
    labels = label_configurations(
        {
            key: given_name(each for group in own for each in group.members.values())
            for key, own in groups.items()
        },
        describe_settings({key: own[0].first.settings for key, own in groups.items()}),
        {key: shorten(own[0].first.run.name, 48) for key, own in groups.items()},
    )
    return [Competitor(labels[key], rows) for key, rows in found.items()]


def competitors_of(boards: Mapping[str, Board], by: AggregateBy) -> list[Competitor]:
    found = _each_configuration(boards) if by == "config" else _best_of_each(boards, by)
    return sorted(found, key=lambda each: each.label)


def widest_envs(entrants: Sequence[Competitor]) -> list[str]:
    """The set of environments that covers the most runs, counting only the entrants that have all of it."""

    def coverage(envs: Collection[str]) -> tuple[int, int, list[str]]:
        complete = [each for each in entrants if each.standings.keys() >= set(envs)]
        runs = sum(len(each.standings[env].scores) for each in complete for env in envs)
        return runs, len(complete), sorted(envs)

    own = sorted({frozenset(each.standings) for each in entrants}, key=coverage, reverse=True)
    likely = own[:_MOST_SETS_INTERSECTED]
    shared = {a & b for a, b in combinations(likely, 2)}
    singles = {frozenset([env]) for envs in own for env in envs}
    if likely:
        shared.add(frozenset.intersection(*likely))
    return sorted(max({*likely, *shared, *singles}, key=coverage, default=()))
