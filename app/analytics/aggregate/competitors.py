"""What is ranked across environments: algorithms, models or configurations, with their rows on each board."""

from collections.abc import Callable, Collection, Mapping, Sequence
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

UNKNOWN = "unknown"
"""The label of the runs that do not say their algorithm or model."""


@dataclass
class Competitor:
    """An algorithm, a model or a configuration."""

    label: str
    rows: dict[str, RowResult] = field(default_factory=dict)
    """The row that stands for it on each environment's board."""


def has_result(row: RowResult) -> bool:
    """Whether a row counts.

    One whose seeds all failed does, or failing would be a way to skip an environment.

    One that was abandoned does not, since no later result will take the place of its early one.
    """
    is_abandoned = row.provisional and not row.statuses["training"]
    return bool(row.scores) and not is_abandoned


def _doubts(row: RowResult) -> tuple[bool, bool, bool]:
    has_few_seeds = len(row.scores) < _ENOUGH_TO_STAND_FOR_AN_ALGORITHM
    return row.sample is None, row.provisional, has_few_seeds


def _best_of_each(boards: Mapping[str, Board], name_of: Callable[[Group], str]) -> list[Competitor]:
    """A competitor for each name, such as that of an algorithm or a model.

    Its best configuration stands for it, but not one that was lucky on a seed or two.
    """
    competitors: dict[str, Competitor] = {}
    for env, board in boards.items():
        for row in sorted(filter(has_result, board.rows), key=_doubts):
            name = name_of(row.group)
            competitors.setdefault(name, Competitor(name)).rows.setdefault(env, row)
    return list(competitors.values())


def _each_configuration(boards: Mapping[str, Board]) -> list[Competitor]:
    """A competitor for each configuration. It is the same in two environments if all of its settings are."""
    found: dict[str, dict[str, RowResult]] = {}
    for env, board in boards.items():
        for row in sorted(filter(has_result, board.rows), key=lambda row: row.key):
            key = digest(row.group.first.settings)
            # Groups that say too little of themselves to be told apart by their settings stay apart.
            found.setdefault(row.key if env in found.get(key, ()) else key, {})[env] = row
    names, settings, fallbacks = {}, {}, {}
    for key, rows in found.items():
        groups = [row.group for row in rows.values()]
        names[key] = given_name(member for group in groups for member in group.members.values())
        settings[key], fallbacks[key] = groups[0].first.settings, shorten(groups[0].first.run.name, 48)
    labels = label_configurations(names, describe_settings(settings), fallbacks)
    return [Competitor(labels[key], rows) for key, rows in found.items()]


def competitors_of(
    boards: Mapping[str, Board], by: AggregateBy, name_of: Callable[[Group], str] | None = None
) -> list[Competitor]:
    """The competitors by their labels. With `name_of`, groups of one name are one, whatever `by` is."""
    if name_of:
        found = _best_of_each(boards, name_of)
    elif by == "config":
        found = _each_configuration(boards)
    else:
        found = _best_of_each(boards, lambda group: str(group.first.settings.get(by, UNKNOWN)))
    return sorted(found, key=lambda competitor: competitor.label)


def widest_envs(competitors: Sequence[Competitor]) -> list[str]:
    """The set of environments that covers the most runs, counting only competitors that have all of it."""

    def coverage(envs: Collection[str]) -> tuple[int, int, list[str]]:
        complete = [competitor for competitor in competitors if competitor.rows.keys() >= set(envs)]
        runs = sum(len(competitor.rows[env].scores) for competitor in complete for env in envs)
        return runs, len(complete), sorted(envs)

    own = sorted({frozenset(competitor.rows) for competitor in competitors}, key=coverage, reverse=True)
    likely = own[:_MOST_SETS_INTERSECTED]
    shared = {a & b for a, b in combinations(likely, 2)}
    singles = {frozenset([env]) for envs in own for env in envs}
    if likely:
        shared.add(frozenset.intersection(*likely))
    return sorted(max({*likely, *shared, *singles}, key=coverage, default=()))
