"""Evaluating and saving a run's weights, and choosing the best of them."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

from rlboard.rundir.checkpoints import Checkpoint, CheckpointStore, checkpoint_path
from rlboard.spec.run import Evaluation
from rlboard.trainer.agent import Agent
from rlboard.trainer.algorithms.optimise import Diverged
from rlboard.trainer.evaluation import Evaluator
from rlboard.trainer.phases import Phases
from rlboard.trainer.policy import Policy, load_policy
from rlboard.trainer.seeding import Stream
from rlboard.trainer.weights import dump_weights

Row = dict[str, float | None]


class Judge:
    def __init__(
        self,
        folder: Path,
        settings: Evaluation,
        evaluator: Evaluator,
        phases: Phases,
        fence: Callable[[], None],
    ) -> None:
        self._folder, self._settings, self._evaluator, self._phases = folder, settings, evaluator, phases
        self.store = CheckpointStore(folder, fence)

    def save(self, agent: Agent, step: int, eval_return: float | None = None) -> None:
        with self._phases.timing("writing"):
            tensors = agent.weights()
            if not all(each.isfinite().all() for each in tensors.values()):
                raise Diverged(
                    "training diverged: the weights or the observations' statistics are no longer finite. "
                    "Check that the environment's observations are finite"
                )
            self.store.save(step, dump_weights(agent.card(step), tensors), eval_return)

    def keep(self, agent: Agent, step: int) -> None:
        """Saves them, unless this step has been saved already, perhaps with a score."""
        if not self.store.has(step):
            self.save(agent, step)

    def evaluate(self, agent: Agent, step: int) -> Row:
        """Also saves the weights.

        In a run with no regular evaluation the latest stay the best, and the score has a name of its own, or
        the leaderboard would rank the run by that one point.
        """
        episodes = self._settings.episodes
        eval_return = self._evaluator.mean_return(agent.policy(), Stream.EVALUATION, episodes)
        self.save(agent, step, eval_return if self._settings.every else None)
        if not self._settings.every:
            return {"requested_eval_return": eval_return}
        oracle = self._evaluator.against_oracle(eval_return, Stream.EVALUATION, episodes)
        return {"eval_return": eval_return, **oracle}

    def choose_best(self) -> Row:
        """The highest of many noisy scores is partly luck, so the finalists play again, on new episodes."""
        settings, evaluator = self._settings, self._evaluator
        if not settings.every and not settings.test_episodes:
            return {}
        finalists = self.store.finalists()
        policies = {each.step: load_policy(checkpoint_path(self._folder, each.step)) for each in finalists}
        for each in finalists:
            each.validation_return = evaluator.mean_return(
                policies[each.step], Stream.VALIDATION, settings.validation_episodes
            )
        best = max(finalists, key=lambda each: (each.validation_return, each.step))
        row = self._test(best, policies[best.step]) if settings.test_episodes else {}
        self.store.publish(best)
        return row

    def _test(self, best: Checkpoint, policy: Policy) -> Row:
        episodes, row = self._settings.test_episodes, Row()
        with ExitStack() as stack:
            evaluator = self._evaluator
            if self._settings.test_env_kwargs is not None:
                best.seen_return = row["seen_return"] = evaluator.mean_return(policy, Stream.TEST, episodes)
                evaluator = stack.enter_context(closing(evaluator.held_out()))
            best.test_return = row["test_return"] = evaluator.mean_return(policy, Stream.TEST, episodes)
            oracle = evaluator.against_oracle(best.test_return, Stream.TEST, episodes)
            self._evaluator.cut_short |= evaluator.cut_short
        if best.seen_return is not None:
            row["generalisation_gap"] = best.seen_return - best.test_return
        return row | {f"test_{key}": value for key, value in oracle.items()}
