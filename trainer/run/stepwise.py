"""Training one step at a time: act, step the environments, and learn. It works for every run."""

import time
from collections.abc import Callable

from rlboard.trainer.buffers.transitions import new_outcome
from rlboard.trainer.run.cancel_guard import CancelGuard
from rlboard.trainer.run.masked_steps import MaskedSteps
from rlboard.trainer.run.state import RunState


def step_until(
    guard: CancelGuard, run: RunState, until: int, poll_at: float, should_stop: Callable[[], bool]
) -> bool:
    """Train to that step, to the one that solves the task, or to the time `poll_at`. True if stopped.

    A step may take only 20 microseconds, so what it uses is looked up once, beforehand.
    """
    clock = time.perf_counter
    envs, episodes, progress = run.envs, run.envs.episodes, run.progress
    algorithm = run.agent.algorithm
    steps = MaskedSteps(algorithm, envs) if run.agent.params.action_masks else algorithm
    act, learn, own_outcome = steps.act, steps.learn, run.agent.outcome
    release, acquire = guard.lock.release, guard.lock.acquire
    n_envs, was_solved = run.agent.params.n_envs, episodes.solved
    acting = stepping = started = 0.0
    is_stopped = False
    while progress.step < until and episodes.solved == was_solved and started < poll_at:
        if is_stopped := should_stop():
            break
        started = clock()
        # A compiled algorithm has arrays of its own. Any other gets new ones, which it may keep.
        observations = envs.observations if own_outcome else envs.observations.copy()
        actions = act(observations, progress.step)
        acted = clock()
        outcome = own_outcome or new_outcome(observations, actions)
        # As `CancelGuard.unlocked`, without the cost of a context manager.
        release()
        try:
            envs.step(actions, outcome)
        finally:
            acquire()
        acting += acted - started
        stepping += clock() - acted
        progress.step += n_envs
        if metrics := learn(outcome, progress.step):
            for key, value in metrics.items():
                progress.learned[key].append(value)
    run.timings.seconds["acting"] += acting
    run.timings.seconds["environment"] += stepping
    return is_stopped
