"""The environment variables that a queued script is given."""

import os
from pathlib import Path

from rlboard.credentials import SERVICE_VARIABLES
from rlboard.rundir.script_output import OUTPUT, RUN_VARIABLE
from rlboard.scripts.script import Script
from rlboard.spec.run import RunConfig

_THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "TF_NUM_INTRAOP_THREADS",
)


def script_environment(script: Script, config: RunConfig, folder: Path) -> dict[str, str]:
    """The worker's variables, among them its GPU, without rlboard's credentials and with a slot's threads."""
    variables = {name: value for name, value in os.environ.items() if name not in SERVICE_VARIABLES}
    variables |= dict.fromkeys(_THREAD_LIMITS, str(config.resources.cpus))
    # Python would otherwise hold back what it prints to a file, and the log would not be live.
    variables.setdefault("PYTHONUNBUFFERED", "1")
    if config.device == "cpu":
        variables["CUDA_VISIBLE_DEVICES"] = ""
    if "-m" in script.command and script.working_directory(folder) != script.home:
        # `python -m train` looks in the working directory, which is now another.
        searched = [str(script.home), variables.get("PYTHONPATH")]
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, searched))
    return variables | {RUN_VARIABLE: str(folder), "PWD": str(script.working_directory(folder / OUTPUT))}
