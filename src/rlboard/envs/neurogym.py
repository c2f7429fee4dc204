"""NeuroGym's own tasks, as Gymnasium environments with one trial an episode."""

from functools import cache, partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import load_env_creator

unadapted_ids: set[str] = set()
"""What NeuroGym itself registered when it was imported here. A worker that has not done so lacks them."""

# Their ground truth is a place to steer to, or ignores the wager that is paid for.
_TRUTH_IS_NO_ACTION = {"Reaching1D", "Reaching1DWithSelfDistraction", "PostDecisionWager"}


class NeuroGymTrial(gymnasium.Env[Any, Any]):
    """NeuroGym's episodes never end, and it ignores the seed that `reset` is given.

    Its rewards and observations are kept. It shows a moment's observation only after the action for that
    moment, so a trial's first action is chosen on zeros.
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
        """Where several tasks take turns, the one that this trial is from."""
        return self._env.unwrapped

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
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
        """The seed also says which of them goes first."""
        turns = self._env
        for env in turns.envs:
            env.unwrapped.seed(int(self.np_random.integers(2**32)))
            env.unwrapped.t = env.unwrapped.t_ind = 0
        turns.schedule.reset()
        turns.schedule.seed(int(self.np_random.integers(2**32)))
        turns.next_i_env = int(self.np_random.integers(len(turns.envs)))
        turns.set_i(turns.next_i_env)

    def _right_answer(self) -> Any:
        return self._task.gt_now

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, _, _, info = self._env.step(action)
        self._between_trials = bool(info["new_trial"])
        return np.array(observation, np.float32), float(reward), self._between_trials, False, info


@cache
def register_tasks() -> None:
    """Registers each task as `neurogym/<id>`."""
    before = set(gymnasium.registry)
    import neurogym  # noqa: F401

    unadapted_ids.update(gymnasium.registry.keys() - before)
    for spec in list(gymnasium.registry.values()):
        if isinstance(spec.entry_point, str) and spec.entry_point.startswith("neurogym."):
            # Bound by position, so that env_kwargs cannot name other code to load.
            creator: Any = partial(NeuroGymTrial, spec.entry_point)
            gymnasium.register(f"neurogym/{spec.id}", creator, kwargs=spec.kwargs)
