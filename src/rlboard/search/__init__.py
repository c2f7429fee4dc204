"""Hyperparameter search: planning a sweep's runs, and PBT's and PB2's selection between intervals.

A `tpe` sweep keeps nothing in Optuna. Each trial is chosen by a study in memory, which is rebuilt from the
sweep's file and seeded by the trial's number. Its bars for pruning are set at the same time and go into its
`config.json`, so the worker stops itself at a step that no timing affects. Its status is then `finished` with
the `stop_reason` `pruned`, which the reader shows as the state `pruned`.

A population trains in segments. At the end of each interval a member saves and exits, and its job is `held`
until all are. No process waits for another, so nothing deadlocks, and the number of slots does not change the
result.
"""
