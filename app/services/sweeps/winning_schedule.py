"""The schedule of parameters that trained a population's winner."""

import math
from typing import Any

from rlboard.app.index.runs import Run
from rlboard.rundir.sweeps import SweepRecord
from rlboard.search.history import ancestry


def winning_schedule(record: SweepRecord, run: Run) -> list[dict[str, Any]]:
    """List the parameters that a member's best weights were trained with, from step 0, through its donors."""
    # The weights of an interval's last step, which is rounded up to `n_envs`, are saved before any copy.
    before = run.best.step - run.params["n_envs"] + 1 if run.best else math.inf
    origin, copies = ancestry(run.member or 0, record.lineage, before)
    later = [{"step": copy.step, "member": copy.member, "params": copy.params} for copy in copies]
    return [{"step": 0, "member": origin, "params": record.initial[origin]}, *later]
