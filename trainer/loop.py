"""The one training loop: act, step, learn, and now and then log, evaluate and save."""

import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import msgspec
import torch

from rlboard.errors import RlboardError
from rlboard.rundir.checkpoints import CheckpointStore, checkpoint_path
from rlboard.rundir.metrics import MetricsWriter
from rlboard.rundir.status import update_status
from rlboard.spec.algorithms import find_algorithm
from rlboard.spec.environments import make_env, players_of
from rlboard.spec.params import Params
from rlboard.spec.resolve import default_interval
from rlboard.spec.run import RunConfig
from rlboard.trainer.algorithms.protocol import Algorithm, Task, build_algorithm
from rlboard.trainer.envs.coding import SpaceCoder
from rlboard.trainer.envs.parallel import ParallelEnvs
from rlboard.trainer.envs.self_play import SelfPlayEnvs
from rlboard.trainer.evaluation import UNLIMITED_EPISODE_STEPS, Evaluator
from rlboard.trainer.networks.build import build_network
from rlboard.trainer.networks.memory import MemoryNetwork
from rlboard.trainer.networks.mlp import Mlp
from rlboard.trainer.policy import Policy, load_policy
from rlboard.trainer.seeding import Stream, seed_globals, stream_seed
from rlboard.trainer.weights import Card, dump_weights

# Below about this size, moving each step's data to a GPU costs more than the GPU saves.
_WEIGHTS_WORTH_A_GPU = 1_000_000

Row = dict[str, float | None]
Report = Callable[[int, Row], None]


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


def _describe(config: RunConfig, params: Params, coder: SpaceCoder, algorithm: Algorithm) -> Card:
    network = algorithm.networks[algorithm.acting_network]
    head = network.head if isinstance(network, MemoryNetwork) else network
    if not isinstance(head, Mlp):
        raise RlboardError(f"{config.algorithm}'s acting network should be made by task.network(params)")
    settings = params.model_dump(mode="json")
    return Card(
        **config.model_dump(include={"env", "env_kwargs", "algorithm", "model", "seed"}),
        **coder.describe(),
        step=0,
        net_arch=params.net_arch,
        activation=params.activation,
        params=settings,
        acting_network=algorithm.acting_network,
        outputs=head.linears[-1].out_features,
        squashed=getattr(algorithm, "squashed", False),
    )


class Training:
    def __init__(
        self, folder: Path, config: RunConfig, resources: ExitStack, should_stop: Callable[[], bool]
    ) -> None:
        self._folder, self._config, self._should_stop = folder, config, should_stop
        entry = find_algorithm(config.algorithm)
        params = entry.params_for(config.model).parse(config.params, within="params")

        seed_globals(stream_seed(config.seed, Stream.NETWORKS))
        envs = [
            resources.enter_context(closing(make_env(config.env, config.env_kwargs)))
            for _ in range(params.n_envs)
        ]
        together = SelfPlayEnvs if players_of(envs[0]) else ParallelEnvs
        self._envs: ParallelEnvs | SelfPlayEnvs = together(envs, stream_seed(config.seed, Stream.TRAINING))
        self._n_envs, coder = params.n_envs, self._envs.coder
        with torch.device("meta"):
            outline = build_network(config.model, params.model_dump(), coder.inputs, coder.outputs)
        device = choose_device(config.device, sum(map(torch.numel, outline.parameters())))
        update_status(folder, device=str(device))
        seed, rows = stream_seed(config.seed, Stream.LEARNING), len(self._envs.observations)
        self._algorithm = build_algorithm(
            entry, params, Task(coder, config.steps, seed, device, rows, config.model)
        )
        self._card = _describe(config, params, coder, self._algorithm)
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
        seconds, resumed_at, solved = 0.0, time.perf_counter(), False
        while self._step < config.steps:
            self._check_stop()
            before = self._step
            outcome = envs.step(algorithm.act(envs.observations, before))
            self._step = step = before + self._n_envs
            for key, value in algorithm.learn(outcome, step).items():
                learned[key].append(value)
            newly_solved = envs.episodes.solved and not solved
            if newly_solved:
                solved = True
                update_status(self._folder, solved_step=step)

            last = step >= config.steps
            save = last or step // save_every > before // save_every
            if not (save or newly_solved) and step // config.log_every == before // config.log_every:
                continue
            row: Row = {
                **envs.episodes.metrics(),
                **{key: statistics.fmean(each) for key, each in learned.items()},
            }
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
            advice = "set env_kwargs.max_episode_steps, or PettingZoo's max_cycles, to choose the limit"
            update_status(self._folder, warnings=[f"{config.env} has no time limit, so {cut}; {advice}"])

    @property
    def _moments(self) -> Any:
        return getattr(self._algorithm, "observation_moments", None)

    def _check_stop(self) -> None:
        if self._should_stop():
            raise Stopped

    def _save(self, eval_return: float | None = None) -> None:
        card = msgspec.structs.replace(self._card, step=self._step)
        weights = dump_weights(card, self._algorithm.networks, self._moments)
        self._checkpoints.save(self._step, weights, eval_return)

    def _evaluate_and_save(self) -> Row:
        evaluation, algorithm = self._config.evaluation, self._algorithm
        if not evaluation.every:
            self._save()
            return {}
        policy = Policy(self._card, algorithm.networks[algorithm.acting_network], self._moments)
        eval_return = self._evaluator.mean_return(policy, Stream.EVALUATION, evaluation.episodes)
        self._save(eval_return)
        oracle = self._evaluator.against_oracle(eval_return, Stream.EVALUATION, evaluation.episodes)
        return {"eval_return": eval_return, **oracle}

    def _choose_best(self) -> Row:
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
        if best.test_return is None:
            return {}
        oracle = self._evaluator.against_oracle(best.test_return, Stream.TEST, evaluation.test_episodes)
        return {"test_return": best.test_return, **{f"test_{key}": value for key, value in oracle.items()}}


def train(
    folder: Path,
    config: RunConfig,
    should_stop: Callable[[], bool] = lambda: False,
    report: Report = lambda step, row: None,
) -> None:
    """Trains one run into its folder. Raises `Stopped`, after saving, once `should_stop()` is true."""
    with ExitStack() as resources:
        Training(folder, config, resources, should_stop).run(report)
