"""`read_runs` and `read_metrics`: run folders as pandas frames, with no server.

They read with the server's own index and rank with its own boards, so ids, groups and scores are the same.
"""

import os
from collections.abc import Iterable
from typing import Any

import pandas as pd

from rlboard.app.analytics.filters.listing import find_runs
from rlboard.app.frames.metrics import metrics_frame, wanted_keys
from rlboard.app.frames.options import parse_options
from rlboard.app.frames.problems import warn_of_problems
from rlboard.app.frames.runs import runs_frame
from rlboard.app.frames.scanning import scanned_index

__all__ = ["read_metrics", "read_runs"]


def read_runs(*folders: str | os.PathLike[str], **options: Any) -> pd.DataFrame:
    """Read a frame with a row for each run: the newest first, or with any scoring the best first.

    A folder is a data folder, its `runs`, one run's folder, or any other tool's logs. The default is
    `RLBOARD_DATA`, or `rlboard-data`. Nothing is written to them. Names, tags and projects that were edited
    in a server are in its data folder, so give that too when reading a folder that it watches.

    The options are the filters of `Client.runs`, such as `project`, `env`, `tag`, `study` and `where`; the
    scoring `score`, `rank_by`, `goal`, `budget` and `window`; and for other tools' tables, `step_key`,
    `return_key`, `seed_key`, `config_key`, `env_key` and `env_name`.

    Columns are named as in the API, and nested ones are flat: `params.gamma`, `scores.test`. `run_id` repeats
    `id`, for merging with `read_metrics`. `score` is what the run adds to its `group`'s mean on the
    leaderboard of its `task`, by the metric `ranked_by`. So a failed seed has the board's worst value, and a
    run that is not counted, such as a repeated seed, has NaN. An extended run is in its present group only.

    Raises `NotFound` for a missing folder, and `InvalidInput` for a bad option. Warns of what was skipped.
    """
    query, scoring, keys = parse_options(options)
    with scanned_index(folders, keys) as (index, problems):
        snapshot = index.snapshot(query.project)
        runs = find_runs(snapshot, query, scoring)
        warn_of_problems(index, query, runs, problems)
        return runs_frame(snapshot, runs, query, scoring)


def read_metrics(
    *folders: str | os.PathLike[str], keys: str | Iterable[str] | None = None, **options: Any
) -> pd.DataFrame:
    """Read every logged point, as a frame of `run_id`, `step`, `key` and `value`.

    `keys` is one metric's name or several, and by default all. The folders and options are those of
    `read_runs`, and the runs come in its order. `run_id` and `key` are categorical, to save memory.
    """
    query, scoring, column_keys = parse_options(options)
    with scanned_index(folders, column_keys) as (index, problems):
        runs = find_runs(index.snapshot(query.project), query, scoring)
        warn_of_problems(index, query, runs, problems)
        return metrics_frame(index, runs, wanted_keys(keys, runs))
