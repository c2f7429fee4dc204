"""The places in a twin's handle: one vector of sizes and addresses, through which kernels find everything."""

from rlboard.trainer.kernels.addresses import call_at
from rlboard.trainer.kernels.compiling import Indices, inlined

# The addresses of kernels.
STEP_COPIES, RESET, STEP = range(3)
# Sizes. CHOICES is 0 for a box of actions, and ACTION_SIZE and INPUTS are those of a copy's players together.
COPIES, PLAYERS, INPUTS, ACTION_SIZE, CHOICES, N_SETTINGS, STATE_SIZE, TIME_LIMIT, N_RECORDED = range(3, 12)
IS_RESCALED = 12
# The addresses of the copies' own arrays, which `TwinCopies` describes.
SETTINGS, BOUND, STATES, RANDOM, RANDOM_AT_RESET, LENGTHS, RETURNS, RECORDED, SCRATCH = range(13, 22)
OBSERVATIONS, PROGRESS, LOG, RECENT = range(22, 26)
# The addresses of the caller's arrays.
ACTIONS, REWARDS, NEXT_OBSERVATIONS, TERMINATED, TRUNCATED = range(26, 31)
HANDLE_SIZE = 31

# The places in the array at PROGRESS.
N_LOGGED, N_BELOW_THRESHOLD, N_SCORES, IS_WATCHING, HAD_WRONG_ACTION = range(5)
PROGRESS_SIZE = 5

RANDOM_SIZE = 6
LOG_SIZE = 2048
"""How many episodes may end before Python must collect them."""
N_RECENT = 100


@inlined
def step_envs(handle: Indices) -> int:
    """One step of all copies, as `EnvBatch.step`. If it is not 0, Python must `collect_episodes` now."""
    return call_at(handle[STEP_COPIES], handle)
