"""Keeping each `EvalCallback`'s results apart from another's, and from those of training."""

import inspect
from collections import deque
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback, CallbackList, EvalCallback, EventCallback


def eval_callbacks(callback: BaseCallback | None) -> Iterator[EvalCallback]:
    """Those that evaluate, at any depth, in the order in which `learn()` was given them."""
    if isinstance(callback, EvalCallback) and callback.eval_freq > 0:
        yield callback
    if isinstance(callback, CallbackList):
        for each in callback.callbacks:
            yield from eval_callbacks(each)
    elif isinstance(callback, EventCallback):
        yield from eval_callbacks(callback.callback)


def calling_callbacks() -> list[BaseCallback]:
    """The callbacks on the stack, the innermost first. SB3's logger does not say who dumps it."""
    found, frame = [], inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_code.co_varnames[:1] == ("self",) and isinstance(frame.f_locals.get("self"), BaseCallback):
            found.append(frame.f_locals["self"])
    return found


class TrainingEpisodes:
    """The last episodes that no evaluation had a part in.

    An evaluation on the training `VecEnv` ends when its last episode does, and leaves the other environments
    in the middle of theirs. Training plays those out, and SB3 counts them as its own.
    """

    def __init__(self, n_envs: int, step: int, window: int | None) -> None:
        self._began_at = [step] * n_envs
        self._evaluated_at: deque[int] = deque(maxlen=16)
        self._episodes: deque[dict[str, Any]] = deque(maxlen=window)

    def note_evaluation(self, step: int) -> None:
        if step not in self._evaluated_at:
            self._evaluated_at.append(step)

    def note_step(self, step: int, infos: Sequence[dict[str, Any]]) -> None:
        for env, info in enumerate(infos):
            if "episode" in info:
                # An evaluation at this same step came after the episode's end.
                if not any(self._began_at[env] <= each < step for each in self._evaluated_at):
                    self._episodes.append(info["episode"])
                self._began_at[env] = step

    def correct(self, row: dict[str, Any]) -> None:
        for key, field in (("rollout/ep_rew_mean", "r"), ("rollout/ep_len_mean", "l")):
            if row.pop(key, None) is not None and self._episodes:
                row[key] = fmean(episode[field] for episode in self._episodes)
