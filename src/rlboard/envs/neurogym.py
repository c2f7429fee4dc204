"""NeuroGym's own tasks, as Gymnasium environments with one trial an episode.

Importing this module imports NeuroGym, and registers each of its tasks as `neurogym/<id>`.
"""

from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import load_env_creator

from rlboard.envs.families import import_unadapted

# These have no oracle: their ground truth is a place to steer to, or ignores the wager that is paid for.
_TRUTH_IS_NO_ACTION = {"Reaching1D", "Reaching1DWithSelfDistraction", "PostDecisionWager"}


class NeuroGymTrial(gymnasium.Env[Any, Any]):
    """A NeuroGym task that ends the episode after each trial and honours `reset(seed=...)`.

    NeuroGym itself does neither. Its rewards and observations are kept. It shows a time step's observation
    only after the action for that step, so a trial's first action is chosen on zeros.
    """

    def __init__(self, task: str, /, render_mode: None = None, **kwargs: Any) -> None:
        creator: Any = load_env_creator(task)
        self._env = creator(**kwargs)
        self.observation_space, self.action_space = self._env.observation_space, self._env.action_space
        self._between_trials = False
        # Some tasks can be made but not played, which should be known before a run is queued.
        probe = creator(**kwargs)
        probe.unwrapped.reset(options={"no_step": True})
        probe.step(np.zeros(self.action_space.shape or (), self.action_space.dtype)[()])

    @property
    def _task(self) -> Any:
        """The task of the present trial, which changes where several tasks take turns."""
        return self._env.unwrapped

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None and hasattr(self._env, "next_i_env"):
            self._seed_each_task()
        elif seed is not None:
            self._task.seed(seed)
        # After a finished trial the next one is ready, and some tasks carry a rule from one to the next.
        if seed is not None or not self._between_trials:
            self._task.reset(options={"no_step": True})
        self._between_trials = False
        # Some tasks have no right answer, only odds.
        has_answer = hasattr(self._task, "gt") and type(self._task).__name__ not in _TRUTH_IS_NO_ACTION
        self.oracle_action = self._right_answer if has_answer else None
        return np.zeros(self.observation_space.shape or (), np.float32), {}

    def _seed_each_task(self) -> None:
        """Seed the tasks that take turns, and their schedule, and draw the one that goes first."""
        scheduled = self._env
        for env in scheduled.envs:
            env.unwrapped.seed(int(self.np_random.integers(2**32)))
            env.unwrapped.t = env.unwrapped.t_ind = 0
        scheduled.schedule.reset()
        scheduled.schedule.seed(int(self.np_random.integers(2**32)))
        scheduled.next_i_env = int(self.np_random.integers(len(scheduled.envs)))
        scheduled.set_i(scheduled.next_i_env)

    def _right_answer(self) -> Any:
        return self._task.gt_now

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, _, _, info = self._env.step(action)
        self._between_trials = bool(info["new_trial"])
        return np.array(observation, np.float32), float(reward), self._between_trials, False, info


import_unadapted("neurogym")
for _spec in list(gymnasium.registry.values()):
    if isinstance(_spec.entry_point, str) and _spec.entry_point.startswith("neurogym."):
        # Bound by position, so that env_kwargs cannot name other code to load.
        _creator: Any = partial(NeuroGymTrial, _spec.entry_point)
        gymnasium.register(f"neurogym/{_spec.id}", _creator, kwargs=_spec.kwargs)
