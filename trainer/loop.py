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
from rlboard.trainer.backends import choose_device, find_tuned
from rlboard.trainer.buffers.transitions import Outcome
from rlboard.trainer.envs.coding import SpaceCoder
from rlboard.trainer.envs.parallel import ParallelEnvs
from rlboard.trainer.envs.self_play import SelfPlayEnvs
from rlboard.trainer.evaluation import UNLIMITED_EPISODE_STEPS, Evaluator
from rlboard.trainer.networks.build import build_network
from rlboard.trainer.networks.memory import MemoryNetwork
from rlboard.trainer.networks.mlp import Mlp
from rlboard.trainer.phases import Phases
from rlboard.trainer.policy import Policy, load_policy
from rlboard.trainer.seeding import Stream, seed_globals, stream_seed
from rlboard.trainer.weights import Card, dump_weights

Row = dict[str, float | None]
Report = Callable[[int, Row], None]


class Stopped(Exception):
    """The run was asked to stop before its last step."""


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
        wanted = "cpu" if config.backend == "numba" else config.device
        device = choose_device(wanted, sum(map(torch.numel, outline.parameters())))
        tuned, self._warnings = find_tuned(config, device)
        backend = "numba" if tuned else "torch"
        update_status(folder, device=str(device), backend=backend, warnings=self._warnings)
        seed, rows = stream_seed(config.seed, Stream.LEARNING), len(self._envs.observations)
        task = Task(coder, config.steps, seed, device, rows, config.model)
        algorithm: Any = tuned(params, task) if tuned else build_algorithm(entry, params, task)
        self._algorithm: Algorithm = algorithm
        self._outcome: Outcome | None = algorithm.outcome if tuned else None
        self._card = _describe(config, params, coder, self._algorithm)
        self._evaluator = resources.enter_context(closing(Evaluator(config, self._check_stop)))
        self._metrics = resources.enter_context(closing(MetricsWriter(folder)))
        self._checkpoints = CheckpointStore(folder)
        self._step, self._solved, self._phases = 0, False, Phases()

    def run(self, report: Report) -> None:
        try:
            self._train(report)
        except Stopped:
            self._save()
            raise

    def _advance(self, until: int) -> Row:
        """Trains to that step, or to the one that solves the task. Returns the means of what was learned."""
        envs, episodes, into, should_stop = self._envs, self._envs.episodes, self._outcome, self._should_stop
        act, learn, clock = self._algorithm.act, self._algorithm.learn, time.perf_counter
        learned: defaultdict[str, list[float]] = defaultdict(list)
        acting = stepping = 0.0
        with self._phases.timing("learning"):
            while self._step < until and episodes.solved == self._solved:
                if should_stop():
                    raise Stopped
                started = clock()
                choices = act(envs.observations, self._step)
                acted = clock()
                outcome = envs.step(choices, into)
                acting, stepping = acting + acted - started, stepping + clock() - acted
                self._step += self._n_envs
                if metrics := learn(outcome, self._step):
                    for key, value in metrics.items():
                        learned[key].append(value)
            self._phases.seconds["acting"] += acting
            self._phases.seconds["environment"] += stepping
            return {key: statistics.fmean(each) for key, each in learned.items()}

    def _train(self, report: Report) -> None:
        config, episodes, phases = self._config, self._envs.episodes, self._phases
        save_every = config.evaluation.every or default_interval(config.steps)
        while self._step < config.steps:
            next_row, next_save = ((self._step // each + 1) * each for each in (config.log_every, save_every))
            learned = self._advance(min(next_row, next_save, config.steps))
            with phases.timing("writing"):
                step, row = self._step, {**episodes.metrics(), **learned}
                if episodes.solved and not self._solved:
                    self._solved = True
                    update_status(self._folder, solved_step=step)
                try:
                    with phases.timing("evaluation"):
                        if step >= min(next_save, config.steps):
                            row |= self._evaluate_and_save()
                        if step >= config.steps:
                            row |= self._choose_best()
                finally:
                    row |= phases.metrics(step)
                    self._metrics.write(step, row)
                report(step, row)
        if self._evaluator.cut_short:
            cut = f"evaluation episodes were cut at {UNLIMITED_EPISODE_STEPS:,} steps"
            advice = "set env_kwargs.max_episode_steps, or PettingZoo's max_cycles, to choose the limit"
            self._warnings.append(f"{config.env} has no time limit, so {cut}; {advice}")
            update_status(self._folder, warnings=self._warnings)

    @property
    def _moments(self) -> Any:
        return getattr(self._algorithm, "observation_moments", None)

    def _check_stop(self) -> None:
        if self._should_stop():
            raise Stopped

    def _save(self, eval_return: float | None = None) -> None:
        with self._phases.timing("writing"):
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
