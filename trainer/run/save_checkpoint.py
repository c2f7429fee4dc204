"""Saving a run's checkpoints. There are two kinds, and training saves both only through this module.

A weights file is what users download and play. A full checkpoint also holds all that resuming needs.
`trainer/checkpoints` defines the two formats, and `rundir/checkpoints.py` decides which weights are kept.
"""

import time
from typing import Any

from rlboard.rundir.checkpoints import drop_states
from rlboard.rundir.disk import NO_ROOM, is_out_of_space
from rlboard.trainer import liveness
from rlboard.trainer.algorithms.optimizers import Diverged
from rlboard.trainer.checkpoints.capture import capture
from rlboard.trainer.checkpoints.full import write_full_checkpoint
from rlboard.trainer.checkpoints.weights import dump_weights
from rlboard.trainer.envs.batch import PROCESS_GENERATORS
from rlboard.trainer.run.state import RunState
from rlboard.trainer.seeding import global_state

_NOT_SAVED = f"{NO_ROOM}, so a full checkpoint could not be saved; an interruption would cost more"
_GLOBAL_DRAWS = (
    "env_processes: the environment uses the global generator of random, np.random or torch, so this seed "
    "gives other weights with another number of processes; draw from self.np_random instead"
)


def save_weights(
    run: RunState,
    eval_return: float | None = None,
    cut_return: float | None = None,
    eval_means: dict[str, float] | None = None,
) -> None:
    """Write the present weights to `checkpoints/step-N.safetensors`, with their score if they have one."""
    step = run.progress.step
    with run.timings.timing("writing"):
        tensors = run.agent.weights()
        if not all(tensor.isfinite().all() for tensor in tensors.values()):
            raise Diverged(
                "training diverged: the weights or the observations' statistics are no longer finite. "
                "Check that the environment's observations are finite"
            )
        run.store.save(
            step, dump_weights(run.agent.metadata(step), tensors), eval_return, cut_return, eval_means
        )


def save_weights_if_new(run: RunState) -> None:
    """Save the weights, unless this step's have been saved already, perhaps with a score."""
    if not run.store.has(run.progress.step):
        save_weights(run)


def save_full_checkpoint(run: RunState, is_last: bool = False, is_required: bool = False) -> None:
    """Write a resumable checkpoint. The previous one is kept as a fallback, unless `is_last`.

    A full disk only gives the run a warning, unless `is_required`.
    """
    started = time.monotonic()
    with run.timings.timing("writing"), liveness.long_transfer():
        state: dict[str, Any] = {
            "agent": run.agent.state(),
            "envs": run.envs.state(),
            "parts": capture(run.saved_parts()),
            "globals": global_state(run.agent.device),
            "commands_done": run.commands.done,
            "stage": run.schedule.done,
        }
        if PROCESS_GENERATORS in state["envs"]:
            run.warn(_GLOBAL_DRAWS)
        run.metrics.sync()
        run.hooks.fence()
        metadata = run.agent.metadata(run.progress.step)
        try:
            write_full_checkpoint(run.folder, metadata, run.agent.weights(), state, keep=1 if is_last else 2)
        except OSError as error:
            if is_required or not is_out_of_space(error):
                raise
            # What is small may still fit. An older state would take the run back if it were extended.
            if is_last:
                drop_states(run.folder)
            run.warn(_NOT_SAVED)
        else:
            if _NOT_SAVED in run.warnings:
                run.warnings.remove(_NOT_SAVED)
                run.write_status()
    run.save_timer.restart(time.monotonic() - started)
