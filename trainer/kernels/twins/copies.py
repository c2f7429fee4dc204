"""The rules of an episode that all twins share: decoding actions, time limits, returns and resets."""

import numpy as np

from rlboard.trainer.kernels.addresses import array_at, call_at
from rlboard.trainer.kernels.compiling import Indices
from rlboard.trainer.kernels.twins import handle as at
from rlboard.trainer.kernels.twins.exact import exact_kernel


@exact_kernel
def reset_copy(handle: Indices, copy: int) -> int:
    """Begin a copy's next episode, and note its generator's state beforehand, for a checkpoint."""
    players, inputs, size = handle[at.PLAYERS], handle[at.INPUTS], handle[at.STATE_SIZE]
    place = 8 * copy * at.RANDOM_SIZE
    random = array_at(handle[at.RANDOM] + place, at.RANDOM_SIZE, np.int64)
    noted = array_at(handle[at.RANDOM_AT_RESET] + place, at.RANDOM_SIZE, np.int64)
    for word in range(at.RANDOM_SIZE):
        noted[word] = random[word]
    array_at(handle[at.LENGTHS], copy + 1, np.int64)[copy] = 0
    returns = array_at(handle[at.RETURNS] + 8 * copy * players, players, np.float64)
    returns[0] = returns[players - 1] = 0
    settings = array_at(handle[at.SETTINGS], handle[at.N_SETTINGS], np.float64)
    state = array_at(handle[at.STATES] + 8 * copy * size, size, np.float64)
    observation = array_at(handle[at.OBSERVATIONS] + 4 * copy * inputs, inputs, np.float32)
    return call_at(handle[at.RESET], settings, state, random, observation)


@exact_kernel
def step_copy(handle: Indices, copy: int) -> int:
    """Step one copy, and write its rewards and flags. Returns 1 if its episode has ended."""
    players, inputs, width = handle[at.PLAYERS], handle[at.INPUTS], handle[at.ACTION_SIZE]
    action = array_at(handle[at.SCRATCH], width, np.float64)
    rewards = array_at(handle[at.SCRATCH] + 8 * width, players, np.float64)
    if handle[at.CHOICES]:
        action[0] = choice = array_at(handle[at.ACTIONS], copy + 1, np.int64)[copy]
        if not 0 <= choice < handle[at.CHOICES]:
            array_at(handle[at.PROGRESS], at.PROGRESS_SIZE, np.int64)[at.HAD_WRONG_ACTION] = 1
    else:
        chosen = array_at(handle[at.ACTIONS] + 4 * copy * width, width, np.float32)
        bound = array_at(handle[at.BOUND], 1, np.float64)[0]
        scale = bound if handle[at.IS_RESCALED] else 1.0
        for part in range(width):
            value = chosen[part] * scale
            action[part] = np.float32(-bound if value < -bound else bound if value > bound else value)

    lengths = array_at(handle[at.LENGTHS], copy + 1, np.int64)
    if lengths[copy] < handle[at.N_RECORDED]:
        place = (lengths[copy] * handle[at.COPIES] + copy) * width
        recorded = array_at(handle[at.RECORDED] + 4 * place, width, np.float32)
        for part in range(width):
            recorded[part] = action[part]
    lengths[copy] += 1

    size = handle[at.STATE_SIZE]
    settings = array_at(handle[at.SETTINGS], handle[at.N_SETTINGS], np.float64)
    state = array_at(handle[at.STATES] + 8 * copy * size, size, np.float64)
    observation = array_at(handle[at.OBSERVATIONS] + 4 * copy * inputs, inputs, np.float32)
    terminated = call_at(handle[at.STEP], settings, state, action, observation, rewards) != 0
    # Gymnasium's `TimeLimit` also truncates an episode that terminates at the limit. Tennis does not.
    truncated = lengths[copy] >= handle[at.TIME_LIMIT] and not (terminated and players > 1)
    for player in range(players):
        row = copy * players + player
        array_at(handle[at.RETURNS], row + 1, np.float64)[row] += rewards[player]
        array_at(handle[at.REWARDS], row + 1, np.float32)[row] = rewards[player]
        array_at(handle[at.TERMINATED], row + 1, np.bool_)[row] = terminated
        array_at(handle[at.TRUNCATED], row + 1, np.bool_)[row] = truncated
    return 1 if terminated or truncated else 0


@exact_kernel
def _log_episode(handle: Indices, copy: int) -> None:
    """Log a copy's length and returns. Count it as below the threshold if it cannot have solved the task."""
    players = handle[at.PLAYERS]
    progress = array_at(handle[at.PROGRESS], at.PROGRESS_SIZE, np.int64)
    returns = array_at(handle[at.RETURNS] + 8 * copy * players, players, np.float64)
    entry = array_at(handle[at.LOG] + 24 * progress[at.N_LOGGED], 3, np.float64)
    entry[0] = array_at(handle[at.LENGTHS], copy + 1, np.int64)[copy]
    entry[1], entry[2] = returns[0], returns[players - 1]
    may_solve = False
    if progress[at.IS_WATCHING]:
        # After the recent scores comes the least total at which Python is to judge them.
        recent = array_at(handle[at.RECENT], at.N_RECENT + 1, np.float64)
        recent[progress[at.N_SCORES] % at.N_RECENT] = entry[1] if entry[1] > entry[2] else entry[2]
        progress[at.N_SCORES] += 1
        total = 0.0
        for place in range(at.N_RECENT):
            total += recent[place]
        may_solve = progress[at.N_SCORES] >= at.N_RECENT and total >= recent[at.N_RECENT]
    if not may_solve and progress[at.N_BELOW_THRESHOLD] == progress[at.N_LOGGED]:
        progress[at.N_BELOW_THRESHOLD] += 1
    progress[at.N_LOGGED] += 1


@exact_kernel
def step_copies(handle: Indices) -> int:
    """One step of all copies, as `EnvBatch.step`. If it is not 0, Python must `collect_episodes` now."""
    copies, inputs = handle[at.COPIES], handle[at.INPUTS]
    observations = array_at(handle[at.OBSERVATIONS], (copies, inputs), np.float32)
    next_observations = array_at(handle[at.NEXT_OBSERVATIONS], (copies, inputs), np.float32)
    progress = array_at(handle[at.PROGRESS], at.PROGRESS_SIZE, np.int64)
    for copy in range(copies):
        has_ended = step_copy(handle, copy)
        for place in range(inputs):
            next_observations[copy, place] = observations[copy, place]
        if has_ended:
            # A caller that has not returned when it was told to must not overrun the log.
            if progress[at.N_LOGGED] < at.LOG_SIZE + copies:
                _log_episode(handle, copy)
            reset_copy(handle, copy)
    logged = progress[at.N_LOGGED]
    return 1 if logged >= at.LOG_SIZE or logged > progress[at.N_BELOW_THRESHOLD] else 0
