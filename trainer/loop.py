"""The one training loop: act, step, learn, and now and then log, evaluate and save."""

import pkgutil
import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

import msgspec
import torch

from rlboard.errors import RlboardError
from rlboard.rundir.checkpoints import CheckpointStore, checkpoint_path
from rlboard.rundir.metrics import MetricsWriter
from rlboard.rundir.status import update_status
from rlboard.spec.algorithms import find_algorithm
from rlboard.spec.environments import make_env
from rlboard.spec.resolve import default_interval
from rlboard.spec.run import RunConfig
from rlboard.trainer.algorithms.protocol import Algorithm, Task
from rlboard.trainer.envs.parallel import ParallelEnvs
from rlboard.trainer.evaluation import UNLIMITED_EPISODE_STEPS, Evaluator
from rlboard.trainer.networks.mlp import Mlp
from rlboard.trainer.policy import Policy, load_policy
from rlboard.trainer.seeding import Stream, seed_globals, stream_seed
from rlboard.trainer.weights import Card, dump_weights

# Below about this size, moving each step's data to a GPU costs more than the GPU saves.
_WEIGHTS_WORTH_A_GPU = 1_000_000

Report = Callable[[int, dict[str, float]], None]


class Stopped(Exception):
    """The run was asked to stop before its last step."""


def choose_device(wanted: str, weights: int) -> torch.device:
    if wanted == "auto":
        return torch.device(
            "cuda" if weights >= _WEIGHTS_WORTH_A_GPU and torch.cuda.is_available() else "cpu"
        )
    device = torch.device(wanted)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        found = torch.cuda.device_count()
        raise RlboardError(f"device: {wanted} was asked for, but torch finds {found} GPUs on this worker")
    return device


class Training:
    def __init__(
        self, folder: Path, config: RunConfig, resources: ExitStack, should_stop: Callable[[], bool]
    ) -> None:
        self._folder, self._config, self._should_stop = folder, config, should_stop
        entry = find_algorithm(config.algorithm)
        params = entry.params.parse(config.params, within="params")

        seed_globals(stream_seed(config.seed, Stream.NETWORKS))
        envs = [
            resources.enter_context(make_env(config.env, config.env_kwargs)) for _ in range(params.n_envs)
        ]
        self._envs = ParallelEnvs(envs, stream_seed(config.seed, Stream.TRAINING))
        coder = self._envs.coder
        device = choose_device(config.device, Mlp.count_weights(coder.inputs, params.net_arch, coder.outputs))
        update_status(folder, device=str(device))
        task = Task(coder, config.steps, stream_seed(config.seed, Stream.LEARNING), device)
        self._algorithm: Algorithm = pkgutil.resolve_name(entry.implementation)(params, task)
        self._card = msgspec.convert(
            config.model_dump()
            | params.model_dump()
            | coder.describe()
            | {"step": 0, "acting_network": self._algorithm.acting_network},
            Card,
        )
        self._evaluator = resources.enter_context(closing(Evaluator(config, self._check_stop)))
        self._metrics = resources.enter_context(closing(MetricsWriter(folder)))
        self._checkpoints = CheckpointStore(folder)
        self._step = 0

    def run(self, report: Report) -> None:
        try:
            self._train(report)
        except Stopped:
            self._save()
            raise

    def _train(self, report: Report) -> None:
        config, algorithm, envs = self._config, self._algorithm, self._envs
        save_every = config.evaluation.every or default_interval(config.steps)
        learned: defaultdict[str, list[float]] = defaultdict(list)
        seconds, resumed_at = 0.0, time.perf_counter()
        while self._step < config.steps:
            self._check_stop()
            before = self._step
            transitions = envs.step(algorithm.act(envs.observations, before))
            self._step = step = before + len(transitions.reward)
            for key, value in algorithm.learn(transitions, step).items():
                learned[key].append(value)

            last = step >= config.steps
            save = last or step // save_every > before // save_every
            if not save and step // config.log_every == before // config.log_every:
                continue
            row = envs.metrics() | {key: statistics.fmean(values) for key, values in learned.items()}
            seconds += time.perf_counter() - resumed_at
            row["steps_per_second"] = round(step / seconds, 1)
            try:
                if save:
                    row |= self._evaluate_and_save()
                if last:
                    row |= self._choose_best()
            finally:
                self._metrics.write(step, row)
            report(step, row)
            learned.clear()
            resumed_at = time.perf_counter()
        if self._evaluator.cut_short:
            cut = f"evaluation episodes were cut at {UNLIMITED_EPISODE_STEPS:,} steps"
            advice = "set env_kwargs.max_episode_steps to choose the limit"
            update_status(self._folder, warnings=[f"{config.env} has no time limit, so {cut}; {advice}"])

    def _check_stop(self) -> None:
        if self._should_stop():
            raise Stopped

    def _save(self, eval_return: float | None = None) -> None:
        card = msgspec.structs.replace(self._card, step=self._step)
        weights = dump_weights(card, self._algorithm.networks, self._algorithm.observation_moments)
        self._checkpoints.save(self._step, weights, eval_return)

    def _evaluate_and_save(self) -> dict[str, float]:
        evaluation, algorithm = self._config.evaluation, self._algorithm
        if not evaluation.every:
            self._save()
            return {}
        policy = Policy(
            self._card, algorithm.networks[algorithm.acting_network], algorithm.observation_moments
        )
        eval_return = self._evaluator.mean_return(policy, Stream.EVALUATION, evaluation.episodes)
        self._save(eval_return)
        return {"eval_return": eval_return}

    def _choose_best(self) -> dict[str, float]:
        """The highest of many noisy scores is partly luck, so the finalists play again, on new episodes."""
        evaluation = self._config.evaluation
        if not evaluation.every and not evaluation.test_episodes:
            return {}
        finalists = self._checkpoints.finalists()
        policies = {each.step: load_policy(checkpoint_path(self._folder, each.step)) for each in finalists}
        for each in finalists:
            each.validation_return = self._evaluator.mean_return(
                policies[each.step], Stream.VALIDATION, evaluation.validation_episodes
            )
        best = max(finalists, key=lambda each: (each.validation_return, each.step))
        if evaluation.test_episodes:
            policy = policies[best.step]
            best.test_return = self._evaluator.mean_return(policy, Stream.TEST, evaluation.test_episodes)
        self._checkpoints.publish(best)
        return {} if best.test_return is None else {"test_return": best.test_return}


def train(
    folder: Path,
    config: RunConfig,
    should_stop: Callable[[], bool] = lambda: False,
    report: Report = lambda step, row: None,
) -> None:
    """Trains one run into its folder. Raises `Stopped`, after saving, once `should_stop()` is true."""
    with ExitStack() as resources:
        Training(folder, config, resources, should_stop).run(report)
