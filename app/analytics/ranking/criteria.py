"""What a study's score, and the runs' `evaluation.rank_by`, `goal`, `info` and `stop`, mean for a board."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter

from rlboard.app.index.grouping.groups import Group
from rlboard.app.index.snapshot import Snapshot
from rlboard.queries import RunQuery, Scoring
from rlboard.spec.evaluations import split_metric
from rlboard.spec.measures import BY_RETURN, Criterion, key_of_metric, measure_of_metric
from rlboard.wording import count, some_of


def as_the_study_scored(snapshot: Snapshot, query: RunQuery, scoring: Scoring) -> Scoring:
    """The scoring of the study that a query selects, if the request names none. Otherwise the request's.

    A study that scores its environments differently has one scoring only if the query names one of them.
    """
    if not query.study or scoring.given():
        return scoring
    record = next((place.read() for place in snapshot.studies if place.id == query.study), None)
    contests = record.contests if record else []
    scorings = {contest.scoring for contest in contests if query.env in (None, contest.env)}
    return scorings.pop() if len(scorings) == 1 else scoring


def usual_criterion(groups: Sequence[Group]) -> Criterion:
    """What more than half of the groups chose their best weights on, or else the highest return."""
    votes = Counter(map(attrgetter("criterion"), groups))
    return next((criterion for criterion, uses in votes.items() if 2 * uses > len(groups)), BY_RETURN)


def as_the_runs_chose(scoring: Scoring, groups: Sequence[Group]) -> Scoring:
    """Fill in what a scoring leaves open.

    With no metric, it takes that of the `usual_criterion`. With no goal, it takes the goal of the groups that
    chose their weights on the same measure, so a cost is lowest first in training, tests and evaluations.
    """
    if not scoring.rank_by:
        if (criterion := usual_criterion(groups)) == BY_RETURN:
            return scoring
        return dataclasses.replace(scoring, rank_by=criterion.metric, goal=scoring.goal or criterion.goal)
    if scoring.goal:
        return scoring
    measure = _measure_of(scoring.rank_by)
    on_measure = [group for group in groups if group.criterion.measure == measure]
    return dataclasses.replace(scoring, goal=usual_criterion(on_measure).goal)


def _measure_of(metric: str | None) -> str | None:
    """The measure behind a metric, also behind an evaluation's `NAME/info/KEY`."""
    named = split_metric(metric)
    return measure_of_metric(metric) or (named[1] if named else None)


def _mixed_rules(key: str, groups: Sequence[Group], label: Callable[[Group], str]) -> Iterator[str]:
    by_rule = defaultdict(list)
    for group in groups:
        if (run := group.first.run).can.train:
            by_rule[run.info.get(key, "last")].append(label(group))
    if len(by_rule) > 1:
        rules = "; ".join(f"{rule} for {some_of(labels)}" for rule, labels in sorted(by_rule.items()))
        yield f"The rows cannot be compared, since they add up info's {key} differently: {rules}."


def criteria_warnings(
    groups: Sequence[Group], scoring: Scoring, label: Callable[[Group], str]
) -> Iterator[str]:
    """Warnings of what makes these groups unlike one another, or unlike their board. `scoring` is its own."""
    if key := key_of_metric(scoring.rank_by):
        yield from _mixed_rules(key, groups, label)
    criteria = set(map(attrgetter("criterion"), groups))
    if len(criteria) > 1:
        yield f"The rows chose their best weights on different things: {some_of(list(map(str, criteria)))}."
    for criterion in sorted(criteria - {BY_RETURN}):
        if criterion.measure == _measure_of(scoring.rank_by) and criterion.goal != scoring.direction:
            yield f"Runs here aim at {criterion}, which this order reverses; use goal={criterion.goal}."
    if not scoring.is_test and (stopped := sum(map(attrgetter("stopped_early"), groups))):
        yield (
            f"{count(stopped, 'run')} stopped early, and each counts with its score at that point. "
            "Stopping on a good evaluation flatters that score, and does not flatter the score test."
        )
