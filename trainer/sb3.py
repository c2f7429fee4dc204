"""A Stable-Baselines3 callback that logs to rlboard."""

import atexit
from collections.abc import Mapping
from numbers import Real
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from rlboard.errors import RlboardError
from rlboard.logger import RunLogger, as_setting, start_run
from rlboard.spec.sb3 import SB3_SETTINGS

try:
    from stable_baselines3.common.callbacks import BaseCallback
    from stable_baselines3.common.logger import KVWriter
except ImportError as error:
    raise RlboardError("Sb3Callback needs Stable-Baselines3: pip install stable-baselines3") from error

_SETTINGS = (*SB3_SETTINGS, "policy_delay")


def _env_kwargs(spec: EnvSpec) -> dict[str, Any]:
    """What `gymnasium.make` was given over the registration, which makes it another task."""
    registered = gymnasium.registry.get(spec.id, spec)
    made, usual = (
        as_setting(each.kwargs | {"max_episode_steps": each.max_episode_steps}) for each in (spec, registered)
    )
    return {name: value for name, value in made.items() if name != "render_mode" and value != usual.get(name)}


class _Writer(KVWriter):
    def __init__(self, callback: "Sb3Callback", run: RunLogger) -> None:
        self._callback, self._run = callback, run

    def write(self, key_values: dict[str, Any], key_excluded: Any, step: int = 0) -> None:
        numbers = {
            key: value for key, value in key_values.items() if isinstance(value, Real) and key != "step"
        }
        step = self._callback.model.num_timesteps
        self._run.log(step, numbers)
        if "eval/mean_reward" in numbers:
            self._callback.save_checkpoint(float(numbers["eval/mean_reward"]))

    def close(self) -> None:
        pass


class Sb3Callback(BaseCallback):
    """Makes each `learn()` a run, with all that the model logs. Takes the arguments of `start_run`.

    The policy is saved at the end, and with its score whenever an `EvalCallback` has evaluated it.
    """

    def __init__(self, params: Mapping[str, Any] | None = None, **about: Any) -> None:
        super().__init__()
        self._params, self._about = dict(params or {}), about
        self._writer: _Writer | None = None
        self._saved_at: int | None = None
        self.run: RunLogger | None = None

    def save_checkpoint(self, score: float | None = None) -> None:
        if self.run and self._saved_at != self.model.num_timesteps:
            self._saved_at = self.model.num_timesteps
            self.run.save_checkpoint(self.model.policy.state_dict(), self._saved_at, score)

    def _settings(self) -> dict[str, Any]:
        settings = {key: getattr(self.model, key) for key in _SETTINGS if hasattr(self.model, key)}
        if frequency := getattr(self.model, "train_freq", None):
            settings["train_freq"] = f"{frequency.frequency} {frequency.unit.value}"
        if clip_range := getattr(self.model, "clip_range", None):
            settings["clip_range"] = clip_range
        # A schedule is known by its values at the start and at the end.
        return {
            key: [float(value(1.0)), float(value(0.0))] if callable(value) else value
            for key, value in settings.items()
        }

    def _on_training_start(self) -> None:
        self._interrupted()
        envs = self.training_env
        spec = envs.get_attr("spec")[0] if envs.has_attr("spec") else None
        found: dict[str, Any] = {
            "env": spec.id if spec else None,
            "env_kwargs": _env_kwargs(spec) if spec else None,
            "algorithm": type(self.model).__name__.lower(),
            "seed": self.model.seed,
            "steps": self.locals.get("total_timesteps"),
        }
        self.run = start_run(params=self._settings() | self._params, **found | self._about)
        self._writer, self._saved_at = _Writer(self, self.run), None
        self.logger.output_formats.append(self._writer)
        atexit.register(self._interrupted)

    def _on_step(self) -> bool:
        return True

    def _on_training_end(self) -> None:
        if self._writer and self.logger.name_to_value:
            self._writer.write(self.logger.name_to_value, None)
        self.save_checkpoint()
        self._end(None)

    def _interrupted(self) -> None:
        """Callbacks are not told when `learn()` raises, so that shows only at the next one, or at exit."""
        if self.run and self._writer:
            self._end(self.run.uncaught_error() or RlboardError("learn() ended before its last step"))

    def _end(self, error: BaseException | None) -> None:
        atexit.unregister(self._interrupted)
        if self._writer in self.logger.output_formats:
            self.logger.output_formats.remove(self._writer)
        self._writer = None
        if self.run:
            self.run.finish(error)
