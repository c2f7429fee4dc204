"""Stepping an `EnvBatch` by hand, as the training loop does."""

from rlboard.trainer.buffers.transitions import new_outcome
from rlboard.trainer.envs.batch import EnvSetup, make_env_batch


def new_batch(make_env, n_envs=1, seed=0, **options):
    envs = make_env_batch(EnvSetup(make_env, n_envs, **options))
    envs.reset(seed)
    return envs


def step_envs(envs, actions):
    outcome = new_outcome(envs.observations.copy(), actions)
    envs.step(actions, outcome)
    return outcome
