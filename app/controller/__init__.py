"""The controller of experiments: it reads their progress, calls their `advance`, and applies the move.

Every supervisor has one, so `rlboard worker` needs no server. It runs in a thread, where a slow `advance`
holds up no heartbeat. It makes no environment and reads no index: what later runs need was fixed at
submission, in `templates/<id>/`.

A pass comes once a second, and whenever an attempt ends. It calls an open experiment's `advance` only if its
record or one of its jobs has changed, or once a minute. `experiment.py` has one such step.

If the queue or the disk is full, or no known worker could take the runs, the record's `hindrance` says so,
and the move is decided again once that has passed. Any other error pauses the experiment, with the cause in
`hindrance`. If the record itself is damaged, the cause goes to the dashboard and the log.
"""
