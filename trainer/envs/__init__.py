"""Stepping environments, and converting between their values and the networks' vectors.

Each way of stepping copies is an `EnvBatch`, listed in `batch.py`. `SerialEnvs.step` repeats the plain case
of `_step_env` for speed, so a change to what a step does goes in both.

Action masks travel beside a step, not in its `Outcome`, so runs without them pay nothing and their
checkpoints hold none. A batch reads them with a `MaskReader`, and `run/masked_steps.py` passes them on.

In a turn-based game a row waits for the result of its move. `RolloutBuffer.close_gaps` then lines up each
player's transitions, so advantages, kernels and losses need no case for games. A memory takes back the steps
in which its row waited.

With environment processes, a step's arrays are in shared memory, and a byte on a pipe starts and ends it.
Everything else is pickled, only ever between a worker and its own forks.
"""
