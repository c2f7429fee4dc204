"""Evaluating and saving a run's weights, and choosing the best of them."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from rlboard.rundir.checkpoints import Checkpoint, CheckpointStore, checkpoint_path, rank_key
from rlboard.spec.run import Evaluation
from rlboard.trainer.agent import Agent
from rlboard.trainer.algorithms.optimizers import Diverged
from rlboard.trainer.checkpoints.weights import dump_weights
from rlboard.trainer.evaluation import Evaluator, MeanReturn
from rlboard.trainer.playing.policy import Policy, load_policy
from rlboard.trainer.run.timings import Timings
from rlboard.trainer.seeding import Stream

Row = dict[str, float | None]


class BestWeights:
    def __init__(
        self,
        folder: Path,
        settings: Evaluation,
        evaluator: Evaluator,
        phases: Timings,
        fence: Callable[[], None],
    ) -> None:
        self._folder, self._settings, self._evaluator, self._phases = folder, settings, evaluator, phases
        self.store = CheckpointStore(folder, fence)
        self._validations: dict[str, MeanReturn] = {}

    def save(self, agent: Agent, step: int, evaluation: MeanReturn | None = None) -> None:
        with self._phases.timing("writing"):
            tensors = agent.weights()
            if not all(each.isfinite().all() for each in tensors.values()):
                raise Diverged(
                    "training diverged: the weights or the observations' statistics are no longer finite. "
                    "Check that the environment's observations are finite"
                )
            weights = dump_weights(agent.metadata(step), tensors)
            if evaluation and evaluation.is_cut:
                self.store.save(step, weights, cut_return=evaluation.so_far)
            else:
                self.store.save(step, weights, evaluation.score if evaluation else None)

    def keep(self, agent: Agent, step: int) -> None:
        """Saves them, unless this step has been saved already, perhaps with a score."""
        if not self.store.has(step):
            self.save(agent, step)

    def evaluate(self, agent: Agent, step: int, playing: AbstractContextManager[None]) -> Row:
        """Also saves the weights. The episodes are played inside `playing`.

        In a run with no regular evaluation the latest stay the best, and the score has a name of its own, or
        the leaderboard would rank the run by that one point.
        """
        episodes, policy = self._settings.episodes, agent.policy()
        with playing:
            played = self._evaluator.mean_return(policy, Stream.EVALUATION, episodes)
        self.save(agent, step, played if self._settings.every else None)
        if played.score is None:
            return {"cut_eval_return": played.so_far}
        if not self._settings.every:
            return {"requested_eval_return": played.score}
        oracle = self._evaluator.against_oracle(played.score, Stream.EVALUATION, episodes)
        return {"eval_return": played.score, **oracle}

    def validate(self) -> Checkpoint | None:
        """Plays the finalists on new episodes, since the highest of many noisy evaluations is partly luck.

        The winner becomes `best`. There is none if evaluation is off, or if no weights have been saved.
        """
        settings = self._settings
        if not settings.every and not settings.test_episodes:
            return None
        best, returns = None, []
        for finalist in self.store.finalists():
            played = self._validation_of(finalist)
            finalist.validation_return = played.score
            returns.append((rank_key(played.so_far, played.is_cut), finalist))
            # After each one, since a cancelled run may not have the time for all.
            best = max(returns, key=lambda pair: (pair[0], pair[1].step))[1]
            self.store.publish(best)
        return best

    def choose_best(self) -> Row:
        """Validates the finalists, and tests the winner."""
        best = self.validate()
        if best is None or not self._settings.test_episodes:
            return {}
        row = self._test(best)
        self.store.publish(best)
        return row

    def _validation_of(self, finalist: Checkpoint) -> MeanReturn:
        """Played once, so that a run which is cancelled during its test keeps the winner that it had."""
        if finalist.sha256 not in self._validations:
            self._validations[finalist.sha256] = self._evaluator.mean_return(
                self._policy(finalist), Stream.VALIDATION, self._settings.validation_episodes
            )
        return self._validations[finalist.sha256]

    def _policy(self, checkpoint: Checkpoint) -> Policy:
        return load_policy(checkpoint_path(self._folder, checkpoint.step))

    def _test(self, best: Checkpoint) -> Row:
        policy, evaluator, episodes = self._policy(best), self._evaluator, self._settings.test_episodes
        row: Row = {}
        if self._settings.test_env_kwargs is not None:
            best.seen_return = evaluator.mean_return(policy, Stream.TEST, episodes).score
        best.test_return = evaluator.mean_return(policy, Stream.TEST, episodes, held_out=True).score
        if best.seen_return is not None:
            row["seen_return"] = best.seen_return
        if best.test_return is None:
            return row
        row["test_return"] = best.test_return
        if best.seen_return is not None:
            row["generalisation_gap"] = best.seen_return - best.test_return
        oracle = evaluator.against_oracle(best.test_return, Stream.TEST, episodes)
        return row | {f"test_{key}": value for key, value in oracle.items()}
