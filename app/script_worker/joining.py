"""Deciding which of a script's logs give each of its run's metrics.

A script may log one training in several ways, such as to TensorBoard and to W&B. Each metric is then taken
from one of them, and points of two logs are never pooled. Two logs of one kind that have the same return are
two trainings, of which the run shows the first.
"""

import re
from typing import NamedTuple

from rlboard.app.script_worker.found_logs import FoundLog
from rlboard.naming.names import is_held_out, meaning_of
from rlboard.scores import RETURNS

_MOST_NAMED = 8
_FORMATS = ("jsonl", "monitor", "csv", "events", "wandb")
"""In order of preference, as for the logs of one folder."""
_ADVICE_ON_COLUMNS = re.compile(r"; name one of (.*) with --step-key, or on the Folders page")


class Joined(NamedTuple):
    """A run's metrics, as series of the `LogFollower`."""

    series_ids: dict[str, int]
    warnings: list[str]
    origins: list[str]
    """A sentence for each return, which names the log and the key that it was taken from."""
    logged_as: dict[str, str]
    """The script's own name for each canonical metric, where the two differ."""


def _listed(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")


def _preference(log: FoundLog) -> tuple[object, ...]:
    """A sort key that puts first what `start_run` logged, and then a training's returns against steps."""
    has_return = any(key in log.metrics.series_ids for key in RETURNS)
    counts_steps = log.metrics.step_unit == "steps"
    rank = _FORMATS.index(log.format) if log.format in _FORMATS else len(_FORMATS)
    return not has_return, log.format != "start_run", is_held_out(log.name), not counts_steps, rank


def _is_another_training(log: FoundLog, kept: FoundLog) -> bool:
    def logged_returns(found: FoundLog) -> set[str]:
        return {found.metrics.aliases.get(key, key) for key in RETURNS if key in found.metrics.series_ids}

    # With no known return, a user can still rank by any other metric.
    keys = logged_returns(log) or set(log.metrics.series_ids)
    return log.format == kept.format and not keys.isdisjoint(logged_returns(kept) or kept.metrics.series_ids)


def _stored_name(key: str, series_ids: dict[str, int]) -> str:
    """The name of a metric in `metrics.jsonl`, where it must not be taken for something that it is not."""
    meaning = meaning_of(key)
    # As CleanRL's `eval/episodic_return` is, which the reader has found to be a test.
    is_false_return = meaning and meaning.canonical in RETURNS and meaning.canonical not in series_ids
    return f"logged/{key}" if is_false_return or key.lower() in ("step", "time") else key


def join(logs: list[FoundLog]) -> Joined:
    """Put the logs together as one run."""
    kept: list[FoundLog] = []
    others: dict[str, list[str]] = {}
    series_ids: dict[str, int] = {}
    logged_as: dict[str, str] = {}
    warnings, origins = [], []
    for log in sorted(logs, key=_preference):
        if first := next((earlier for earlier in kept if _is_another_training(log, earlier)), None):
            others.setdefault(first.name, []).append(log.name)
            continue
        kept.append(log)
        returns = [key for key in RETURNS if key in log.metrics.series_ids and key not in series_ids]
        origins += [f"{key} is {log.metrics.aliases.get(key, key)}, from {log.place}" for key in returns]
        if returns and log.metrics.step_unit != "steps":
            warnings.append(f"{log.name} counts {log.metrics.step_unit}, which are shown as its steps")
        logged_as |= {name: key for name, key in log.metrics.aliases.items() if name not in series_ids}
        series_ids = log.metrics.series_ids | series_ids
        warnings += [
            _ADVICE_ON_COLUMNS.sub(r"; it has \1, so add one named step", text) for text in log.problems
        ]
    several = [
        f"its script logged several runs: the curves and scores are those of {used}, and not of "
        f"{_listed(unused)}; have it train one seed of one configuration"
        for used, unused in others.items()
    ]
    named = {_stored_name(key, series_ids): series_id for key, series_id in series_ids.items()}
    logged_as = {name: _stored_name(key, series_ids) for name, key in logged_as.items()}
    return Joined(named, several + warnings, origins, logged_as)


def why_unranked(keys: list[str]) -> str | None:
    """What to tell the user of a script that has finished with these metrics, if none is a return."""
    if not keys:
        return (
            "its script logged no metrics: have it call rlboard.start_run, or write a log such as "
            "TensorBoard events or a CSV file under {run_dir}; "
            'if it logs where it runs, set cwd = "{run_dir}"'
        )
    if set(keys).isdisjoint(RETURNS):
        return f"its script logged only {_listed(sorted(keys))}: name the return train_return or eval_return"
    return None
