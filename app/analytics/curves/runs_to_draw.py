"""Which runs or groups a request for curves means."""

import dataclasses
from collections.abc import Sequence

from rlboard.app.analytics.filters.listing import as_these_chose, default_order, find_runs, sort_runs
from rlboard.app.analytics.filters.selection import select_runs, select_tasks
from rlboard.app.analytics.leaderboard import task_results
from rlboard.app.analytics.ranking.rescoring import rescored
from rlboard.app.index.grouping.groups import Group, GroupMember
from rlboard.app.index.snapshot import Snapshot
from rlboard.errors import InvalidInput
from rlboard.queries import PlayedOn, RunQuery, Scoring


def _selected_groups(
    snapshot: Snapshot, query: RunQuery, ids: Sequence[str], tested: PlayedOn
) -> list[Group]:
    """The named groups that have runs which the query selects, each with only those runs."""
    whole = [snapshot.group(group_id, "groups") for group_id in ids]
    if not query.given():
        return whole
    tasks = select_tasks(snapshot, query, tested, with_untrained=True)
    selected = {group.id: group for task in tasks for group in (*task.groups, *task.fresh, *task.baselines)}
    return [selected[group_id] for group_id in ids if group_id in selected]


def runs_to_draw(
    snapshot: Snapshot, query: RunQuery, scoring: Scoring, runs: Sequence[str], groups: Sequence[str]
) -> list[GroupMember]:
    """The runs to draw, in the order in which they are named, or else in that of a list of runs."""
    if runs and groups:
        raise InvalidInput("groups", "cannot go with runs")
    if runs:
        # A run that is asked for by its id is drawn whole, also if it changed its task on the way.
        members = [dataclasses.replace(snapshot.member(snapshot.run(run_id)), since=None) for run_id in runs]
        if query.given():
            selected = {run.id for run in select_runs(snapshot, query, scoring.played_on)}
            members = [member for member in members if member.run.id in selected]
    elif groups:
        members = []
        for group in _selected_groups(snapshot, query, groups, scoring.played_on):
            by_seed = sort_runs((member.run for member in group.members.values()), "seed")
            members += [group.members[run.id] for run in by_seed]
    elif query.given():
        return [snapshot.member(run) for run in find_runs(snapshot, query, scoring)]
    else:
        raise InvalidInput("runs", "give runs, groups or env")
    if scoring.given():
        scoring = as_these_chose(snapshot, (member.run for member in members), scoring)
        scored = rescored(snapshot, [member.run for member in members], scoring)
        best_first = sort_runs(scored, default_order(scoring))
        places = {run.id: place for place, run in enumerate(best_first)}
        members.sort(key=lambda member: places[member.run.id])
    return members


def groups_to_draw(
    snapshot: Snapshot,
    query: RunQuery,
    scoring: Scoring,
    runs: Sequence[str],
    groups: Sequence[str],
    best_first: bool = False,
) -> list[Group]:
    """The groups that are named, or those of the runs. Any scoring implies `best_first`, as on a board."""
    if runs or not groups:
        drawn = [member.run for member in runs_to_draw(snapshot, query, scoring, runs, groups)]
        earlier = [] if runs else [group for run in drawn for group in run.earlier_groups]
        groups = list(dict.fromkeys([*(run.group for run in drawn), *earlier]))
    found = _selected_groups(snapshot, query, groups, scoring.played_on)
    if best_first or scoring.given():
        rows = (row for result in task_results(snapshot, query, scoring) for row in result.board.all_rows)
        places = {row.key: place for place, row in enumerate(rows)}
        found.sort(key=lambda group: places.get(group.id, len(places)))
    return found
