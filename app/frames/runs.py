"""The frame of `read_runs`."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pandas as pd

from rlboard.app.analytics.filters.fields import as_number
from rlboard.app.analytics.filters.selection import select_tasks
from rlboard.app.analytics.ranking.board import Board
from rlboard.app.analytics.ranking.criteria import as_the_study_scored
from rlboard.app.analytics.ranking.task_result import TaskResult
from rlboard.app.index.runs import SQL_TYPES, TIMES, Run
from rlboard.app.index.snapshot import Snapshot
from rlboard.nested import flatten
from rlboard.queries import SCORES, RunQuery, Scoring
from rlboard.spec.unstored import unstored_defaults

_FIRST = ("id", "run_id", "name", "project", "env", "algorithm", "model", "seed", "state", "step", "score")
_SECTIONS = ("params", "env_kwargs", "evaluation", "info", "stop")
"""The settings that get a column for each of their keys."""
_DTYPES = {"VARCHAR": "str", "BIGINT": "Int64", "DOUBLE": "float64", "BOOLEAN": "bool", "VARCHAR[]": "object"}
_FIELDS = {name: _DTYPES[kind] for name, kind in SQL_TYPES.items() if kind in _DTYPES and name != "seed"} | {
    "wrappers": "object",
    "device": "str",
    "backend": "str",
}


class _Standing(NamedTuple):
    """Where a run is on the leaderboard."""

    board: Board
    score: float | None


def _standings(snapshot: Snapshot, query: RunQuery, scoring: Scoring) -> dict[str, _Standing]:
    """The board of each selected run, and the score with which it counts there, by run id."""
    scoring = as_the_study_scored(snapshot, query, scoring)
    found = {}
    for task in select_tasks(snapshot, query, scoring.played_on, with_untrained=True):
        result = TaskResult(snapshot, task, scoring)
        for board in filter(None, (result.board, result.fresh)):
            for row in board.all_rows:
                for member in row.members:
                    if member.until is None:
                        score = row.scores.get(member.run.id) if row.sample else None
                        found[member.run.id] = _Standing(board, score)
        for baseline in result.baselines.rows:
            found |= dict.fromkeys(baseline.group.members, _Standing(result.board, None))
            found[baseline.member.run.id] = _Standing(result.board, baseline.score)
    return found


def _hashable(value: Any) -> Any:
    """Lists as tuples, so that `groupby` takes a column such as the layers' sizes."""
    return tuple(map(_hashable, value)) if isinstance(value, list) else value


def _inferred(values: Sequence[Any]) -> "pd.Series[Any]":
    """A column in the narrowest dtype that holds all of its values exactly, and has room for missing ones."""
    present = [value for value in values if value is not None]
    kinds = set(map(type, present))
    if str in kinds and len(kinds) > 1 and None not in map(as_number, present):
        # YAML reads 1e-3 as text.
        return _inferred(list(map(as_number, values)))
    if kinds == {str}:
        return pd.Series(values, dtype="str")
    if kinds == {bool}:
        return pd.Series(values, dtype="boolean")
    if kinds <= {int} and all(abs(value) < 2**63 for value in present):
        return pd.Series(values, dtype="Int64")
    if kinds <= {int, float} and all(type(value) is float or abs(value) <= 2**53 for value in present):
        return pd.Series(values, dtype="float64")
    return pd.Series(list(map(_hashable, values)), dtype="object")


def _setting_columns(runs: Sequence[Run], section: str) -> Iterator[tuple[str, "pd.Series[Any]"]]:
    settings = [dict(flatten(getattr(run, section) or {})) for run in runs]
    names = {name for of_run in settings for name, value in of_run.items() if value is not None}
    if section == "params":
        for run, of_run in zip(runs, settings, strict=True):
            for name, default in unstored_defaults(run.algorithm, run.model).items() if run.can.train else ():
                of_run.setdefault(name, default)
    for name in sorted(names):
        yield f"{section}.{name}", _inferred([of_run.get(name) for of_run in settings])


def _result_columns(runs: Sequence[Run]) -> Iterator[tuple[str, "pd.Series[Any]"]]:
    """The runs' own scores, their best weights' step and their scores in evaluations, and their code."""
    for score in SCORES:
        yield f"scores.{score}", pd.Series([run.scores[score] for run in runs], dtype="float64")
    yield "best.step", pd.Series([run.best and run.best.step for run in runs], dtype="Int64")
    named = [
        {
            key: value
            for one in run.evaluations
            if one.state == "finished"
            for key, value in one.scores.items()
        }
        for run in runs
    ]
    for key in sorted({key for scores in named for key in scores}):
        yield key, pd.Series([scores.get(key) for scores in named], dtype="float64")
    for name, dtype in {"fingerprint": "str", "commit": "str", "dirty": "boolean"}.items():
        yield f"code.{name}", pd.Series([getattr(run.code, name) for run in runs], dtype=dtype)


def runs_frame(snapshot: Snapshot, runs: Sequence[Run], query: RunQuery, scoring: Scoring) -> pd.DataFrame:
    """A row for each of the runs that `query` selected. Only the settings' columns depend on the runs."""
    standings = list(map(_standings(snapshot, query, scoring).get, (run.id for run in runs)))
    boards = [standing and standing.board for standing in standings]
    columns: dict[str, pd.Series[Any]] = {
        "run_id": pd.Series([run.id for run in runs], dtype="str"),
        "seed": _inferred([run.seed for run in runs]),
        "score": pd.Series([standing and standing.score for standing in standings], dtype="float64"),
        "ranked_by": pd.Series([board and board.metric for board in boards], dtype="str"),
        "goal": pd.Series([board and board.scoring.direction for board in boards], dtype="str"),
        "task": pd.Series([board and board.task.id for board in boards], dtype="str"),
        "task_label": pd.Series([board and board.task.label for board in boards], dtype="str"),
        "label": pd.Series(list(map(snapshot.label, runs)), dtype="str"),
    }
    for name, dtype in _FIELDS.items():
        columns[name] = pd.Series([getattr(run, name) for run in runs], dtype=dtype)
    for name in TIMES:
        texts = pd.Series([getattr(run, name) for run in runs], dtype="str")
        columns[name] = pd.to_datetime(texts, utc=True, format="ISO8601", errors="coerce").dt.as_unit("us")
    columns.update(_result_columns(runs))
    for section in _SECTIONS:
        columns.update(_setting_columns(runs, section))
    return pd.DataFrame({name: columns[name] for name in (*_FIRST, *columns)})
