"""The places in a twin's handle: one vector of sizes and addresses, through which kernels find everything."""

# The addresses of kernels.
RESET, STEP = range(2)
# Sizes. CHOICES is 0 for a box of actions, and ACTION_SIZE and INPUTS are those of a copy's players together.
COPIES, PLAYERS, INPUTS, ACTION_SIZE, CHOICES, N_SETTINGS, STATE_SIZE, TIME_LIMIT, N_RECORDED = range(2, 11)
IS_RESCALED = 11
# The addresses of the copies' own arrays, which `TwinCopies` describes.
SETTINGS, BOUND, STATES, RANDOM, RANDOM_AT_RESET, LENGTHS, RETURNS, RECORDED, SCRATCH = range(12, 21)
OBSERVATIONS, PROGRESS, LOG, RECENT = range(21, 25)
# The addresses of the caller's arrays.
ACTIONS, REWARDS, NEXT_OBSERVATIONS, TERMINATED, TRUNCATED = range(25, 30)
HANDLE_SIZE = 30

# The places in the array at PROGRESS.
N_LOGGED, N_BELOW_THRESHOLD, N_SCORES, IS_WATCHING, HAD_WRONG_ACTION = range(5)
PROGRESS_SIZE = 5

RANDOM_SIZE = 6
LOG_SIZE = 2048
"""How many episodes may end before Python must collect them."""
N_RECENT = 100
