"""What is computed from a snapshot of the index: leaderboards, comparisons, aggregates and curves.

Every route, page and command reaches a verdict by the same steps:

1. `filters/selection.py` selects the runs of a `RunQuery`, as groups within tasks.
2. `ranking/criteria.py` fills in the metric and the goal that a request leaves open. So read `board.scoring`,
   and not the request's.
3. `ranking/seeds.py` and `ranking/row_results.py` decide which runs are a group's seeds, and score them.
4. `ranking/board.py` orders a task's rows, and `ranking/verdicts.py` decides whether one is ahead of another.
5. `ranking/best_run.py` chooses the best weights. `ranking/task_result.py` and `ranking/headline.py` say who
   leads, and whether that held on fresh seeds.
6. `baselines/` places the fixed policies among the rows, and judges rows against them. A `Board` never holds
   one.
7. `leaderboard.py`, `compare.py` and `aggregate/aggregate.py` build the records that the API returns.
"""
