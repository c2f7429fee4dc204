"""The worker of a queued script: it runs the command, and copies what that logs into the run's metrics.

The worker is the only writer of the run's metrics. It follows the script's `{run_dir}` with the index's
readers, and keeps `metrics.jsonl` equal to what they give, so boards and the controller read a script's run
as any other. The command is the child of a keeper (`rlboard.processes.keeper`), which adopts its orphans.
"""
