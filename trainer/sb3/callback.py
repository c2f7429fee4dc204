"""`Sb3Callback`."""

import atexit
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any
from weakref import ReferenceType, WeakKeyDictionary, ref

import stable_baselines3
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback, EvalCallback
from stable_baselines3.common.logger import KVWriter, Logger

from rlboard.errors import RlboardError
from rlboard.logger import RunLogger, own_versions, start_run
from rlboard.rundir.logged_weights import SB3_KEY
from rlboard.spec.settings import as_setting, short_digest
from rlboard.trainer.sb3.evaluations import TrainingEpisodes, calling_callbacks, eval_callbacks
from rlboard.trainer.sb3.settings import algorithm_of, model_settings, task_of
from rlboard.trainer.sb3.weights import weights_metadata

_MEAN_REWARD = "eval/mean_reward"


@dataclass
class _Training:
    """A model's run, which the next `learn(reset_num_timesteps=False)` goes on with."""

    run: RunLogger
    about: dict[str, Any]
    callback: "ReferenceType[Sb3Callback]"
    step: int
    episodes: TrainingEpisodes | None = None


# Not an attribute of the model, since `save` would pickle it. A model may have several callbacks, and a
# new callback may stand in for an earlier one, so those are known by a digest of their arguments.
_trainings: WeakKeyDictionary[BaseAlgorithm, dict[str, _Training]] = WeakKeyDictionary()


class _Writer(KVWriter):
    def __init__(self, callback: "Sb3Callback", logger: Logger) -> None:
        self._callback, self._logger = callback, logger
        logger.output_formats.append(self)

    def write(self, key_values: dict[str, Any], key_excluded: Any, step: int = 0) -> None:
        self._callback.log_row(key_values)

    def detach(self) -> None:
        if self in self._logger.output_formats:
            self._logger.output_formats.remove(self)

    def close(self) -> None:
        """The run ends with `learn()`, and not with SB3's logger."""


class Sb3Callback(BaseCallback):
    """Makes a model's training a run, with all that the model logs. Takes the arguments of `start_run`.

    The policy is saved at the end, and with its score whenever the first `EvalCallback` has evaluated it.

    - The environment is recorded by its id, with the arguments and time limit that are not the registered
      ones. Without `gymnasium.make` it is its class, with the attributes named like its constructor's
      arguments. In a `SubprocVecEnv` those cannot be read, so pass `env` and `env_kwargs`.
    - The parameters are the algorithm's, with `policy_kwargs`, the action noise and the buffer's class. A
      `VecNormalize` gives `normalize` and `normalize_kwargs`. Pass anything else in `params`.
    - A linear schedule is `[start, end]`. Any other also has a hash of its values.
    - The first `EvalCallback` gives `eval_return`, and the others log under `eval_2/`, `eval_3/` and so on.
    - `learn(reset_num_timesteps=False)` continues the model's run in this process. After `load`, or a change
      of parameters or environment, it starts a new run with the parameter `start_step`.
    """

    _training: _Training

    def __init__(self, params: Mapping[str, Any] | None = None, **about: Any) -> None:
        super().__init__()
        self._params, self._about = dict(params or {}), about
        self._writer: _Writer | None = None
        self._evaluators: list[BaseCallback] = []
        self._saved_at: int | None = None
        self.run: RunLogger | None = None

    def save_checkpoint(self, score: float | None = None) -> None:
        if self.run and self._saved_at != self.model.num_timesteps:
            self._saved_at = self.model.num_timesteps
            state = self.model.policy.state_dict()
            self.run.save_with_metadata(state, self._saved_at, score, weights_metadata(self.model))

    def log_row(self, key_values: Mapping[str, Any]) -> None:
        run, episodes, row = self._training.run, self._training.episodes, {}
        for key, value in key_values.items():
            if isinstance(value, Real | str) or getattr(value, "shape", None) in ((), (1,)):
                row["logged/step" if key == "step" else key] = value
            elif value is not None:
                run.warn(f"{key} was logged as a {type(value).__name__}, not a number, and is left out")
        if any(key.startswith("eval/") for key in row):
            row = self._under_its_evaluator(row)
        if episodes:
            episodes.correct(row)
        run.log(self.model.num_timesteps, row)
        if _MEAN_REWARD in row:
            self.save_checkpoint(float(row[_MEAN_REWARD]))

    def _shares_environments(self, evaluator: BaseCallback) -> bool:
        envs = self.training_env.unwrapped
        return (
            isinstance(evaluator, EvalCallback) and evaluator.eval_env.unwrapped is envs and envs.num_envs > 1
        )

    def _under_its_evaluator(self, row: dict[str, Any]) -> dict[str, Any]:
        """Every `EvalCallback` logs the same keys. The second one's go under `eval_2/`, and so on."""
        callers = [each for each in calling_callbacks() if each is not self]
        evaluator = next((each for each in callers if each in self._evaluators), None)
        if evaluator is None and callers and _MEAN_REWARD in row:
            evaluator = callers[0]
            self._evaluators.append(evaluator)
        if evaluator is None:
            return row
        if self._training.episodes and self._shares_environments(evaluator):
            self._training.episodes.note_evaluation(self.model.num_timesteps)
        number = self._evaluators.index(evaluator) + 1
        prefix = "eval/" if number == 1 else f"eval_{number}/"
        return {
            prefix + key.removeprefix("eval/") if key.startswith("eval/") else key: value
            for key, value in row.items()
        }

    def _describe(self) -> dict[str, Any]:
        env, env_kwargs = task_of(self.training_env)
        found = {"env": env, "env_kwargs": env_kwargs, "algorithm": algorithm_of(self.model)}
        params = model_settings(self.model) | self._params
        return found | {"seed": self.model.seed, "params": params} | self._about

    def _start(self, about: dict[str, Any]) -> _Training:
        step = self.model.num_timesteps
        # Having been trained before, it is no seed of the runs that begin at step 0.
        params = about["params"] | ({"start_step": step} if step else {})
        defaults: dict[str, Any] = {"steps": self.locals.get("total_timesteps")}
        run = start_run(**defaults | about | {"params": params})
        run.update_config(versions=own_versions() | {SB3_KEY: stable_baselines3.__version__})
        if about["env"] is None:
            run.warn("its environment is not known; give Sb3Callback env, and env_kwargs if it has any")
        return _Training(run, as_setting(about), ref(self), step)

    def _goes_on_with(self, earlier: _Training, about: dict[str, Any]) -> bool:
        step = self.model.num_timesteps
        # Another callback may have interrupted learn() before this one saw its last step.
        is_next = step > 0 and 0 <= step - earlier.step <= self.model.n_envs
        return is_next and as_setting(about) == earlier.about and earlier.run.path.is_dir()

    def _reopen(self, training: _Training) -> None:
        steps, total = training.run.steps, self.locals.get("total_timesteps")
        if "steps" not in self._about and steps is not None and total is not None:
            # The sum of what each learn() was asked for. One may have gone on to the end of a rollout.
            steps = min(steps, self.model.num_timesteps) + total - self.model.num_timesteps
        training.run.reopen(steps)
        training.callback = ref(self)

    def _on_training_start(self) -> None:
        self._interrupted()
        trainings = _trainings.setdefault(self.model, {})
        arguments = short_digest(as_setting([self._params, self._about]))
        earlier, about = trainings.get(arguments), self._describe()
        if earlier and (callback := earlier.callback()):
            callback._interrupted()
        if earlier and self._goes_on_with(earlier, about):
            self._reopen(earlier)
        else:
            trainings[arguments] = self._start(about)
        self._training = training = trainings[arguments]
        self._evaluators = list(eval_callbacks(self.locals.get("callback")))
        if training.episodes is None and any(map(self._shares_environments, self._evaluators)):
            window = getattr(self.model.ep_info_buffer, "maxlen", None)
            training.episodes = TrainingEpisodes(self.model.n_envs, training.step, window)
        self.run, self._saved_at = training.run, None
        self._writer = _Writer(self, self.logger)
        atexit.register(self._interrupted)

    def _on_step(self) -> bool:
        self._training.step = self.model.num_timesteps
        if self._training.episodes:
            self._training.episodes.note_step(self.model.num_timesteps, self.locals.get("infos", ()))
        return True

    def _on_training_end(self) -> None:
        self._training.step = self.model.num_timesteps
        if self.logger.name_to_value:
            self.log_row(self.logger.name_to_value)
        self.save_checkpoint()
        self._end(None)

    def _interrupted(self) -> None:
        """Callbacks are not told when `learn()` raises, so that shows only at the next one, or at exit."""
        if self.run and self._writer:
            error = self.run.uncaught_error()
            is_success = error is None or (isinstance(error, SystemExit) and not error.code)
            self._end(RlboardError("learn() ended before its last step") if is_success else error)

    def _end(self, error: BaseException | None) -> None:
        atexit.unregister(self._interrupted)
        if self._writer:
            self._writer.detach()
        self._writer = None
        self._training.run.finish(error)
