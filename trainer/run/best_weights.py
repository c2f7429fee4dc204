"""Evaluating a run's weights as it trains, and at the end choosing and testing the best of them."""

from contextlib import AbstractContextManager

from rlboard.errors import summarise
from rlboard.rundir.checkpoints import Checkpoint, checkpoint_path
from rlboard.rundir.episodes import episodes_path, write_episodes
from rlboard.rundir.status import StopReason
from rlboard.spec.measures import as_metrics
from rlboard.trainer import liveness
from rlboard.trainer.compile_wait import working_clock
from rlboard.trainer.evaluation import Played
from rlboard.trainer.playing.policy import Policy, load_policy
from rlboard.trainer.run.save_checkpoint import save_weights
from rlboard.trainer.run.state import RunState
from rlboard.trainer.run.stop_rules import is_out_of_time, reason_after_evaluation
from rlboard.trainer.seeding import Stream

Row = dict[str, float | None]

_EARLY_VALIDATION_SECONDS = 10.0
_EPISODE_CUT = (
    "an episode did not end, so the evaluation, validation or test that it was part of has no score; "
    "set env_kwargs.max_episode_steps, or PettingZoo's max_cycles, to give the task a time limit"
)


class _OutOfTime(Exception):
    """The validation of a run that ends early has used up its time."""


class BestWeights:
    """Scores a run's checkpoints in three rounds: evaluation, validation of the finalists, and a test."""

    def __init__(self, run: RunState) -> None:
        self._run, self._settings = run, run.config.evaluation
        self._validations: dict[str, Played] = {}

    def score_if_due(self, while_playing: AbstractContextManager[None]) -> Row:
        """Save and evaluate the weights if that is due, and at the run's end choose and test the best.

        Returns the scores for this step's row. The evaluation's episodes are played inside `while_playing`.
        """
        run = self._run
        row: Row = {}
        is_last = run.progress.step >= run.config.steps
        reason: StopReason | None = "max_seconds" if is_out_of_time(run) else None
        is_due = is_last or bool(reason) or run.progress.step >= run.next_weights_step()
        with run.timings.timing("evaluation"):
            if run.commands.requested_evaluation or (is_due and self._settings.every):
                played, row = self._evaluate(while_playing)
                if is_due:
                    reason = reason_after_evaluation(run, played) or reason
            elif is_due:
                save_weights(run)
            if is_last or reason:
                for damaged in run.store.drop_damaged():
                    run.warn(f"the checkpoint of step {damaged.step:,} was damaged, and has been dropped")
                best = self._validate()
                if best and self._settings.test_episodes and reason != "pruned":
                    row |= self._test(best)
                    run.store.publish(best)
        self._warn_if_cut()
        if is_due:
            run.warn_of_info(has_played=is_last or bool(reason or row))
        # Only now, so that a run which is paused in its test comes back to it.
        if reason and not is_last:
            run.progress.stop_reason = reason
            run.write_status(stop_reason=reason)
            what = "pruned by its sweep" if reason == "pruned" else f"stopped by stop.{reason}"
            run.hooks.log(f"step {run.progress.step:,}: {what}")
        return row

    def validate_early(self) -> None:
        """Validate a cancelled or failed run for a limited time, so that it competes with finished ones."""
        deadline = working_clock() + _EARLY_VALIDATION_SECONDS

        def check_deadline() -> None:
            liveness.beat()
            if working_clock() > deadline:
                raise _OutOfTime

        self._run.evaluator.before_step = check_deadline
        try:
            self._validate()
        except _OutOfTime:
            self._run.hooks.log(f"validation was given up after {_EARLY_VALIDATION_SECONDS:g} s")
        except Exception as error:
            self._run.hooks.log(f"its weights could not be validated: {summarise(error)}")
        else:
            self._warn_if_cut()

    def _quickest(self, policy: Policy, exact: bool = False) -> Policy:
        """The policy on the run's backend. With `exact`, only if it then takes the very same actions."""
        if self._run.agent.backend != "numba":
            return policy
        # Here, since importing numba fails on a host that forbids compiled code.
        from rlboard.trainer.compiled.policy import compiled_policy

        return compiled_policy(policy, exact)

    def _warn_if_cut(self) -> None:
        if self._run.evaluator.cut_short:
            self._run.warn(_EPISODE_CUT)

    def _evaluate(self, while_playing: AbstractContextManager[None]) -> tuple[Played, Row]:
        """Play the present weights, and save them with their score.

        In a run with no regular evaluation the latest stay the best, and the score has a name of its own, or
        the leaderboard would rank the run by that one point.
        """
        run, episodes, is_regular = self._run, self._settings.episodes, self._settings.every
        policy = self._quickest(run.agent.policy())
        with while_playing:
            played = run.evaluator.play(policy, Stream.EVALUATION, episodes)
        if played.is_cut:
            save_weights(run, cut_return=played.so_far if is_regular else None)
            return played, {"cut_eval_return": played.so_far}
        if not is_regular:
            save_weights(run)
            means = as_metrics("requested_eval", played.means)
            return played, {"requested_eval_return": played.score, **means}
        save_weights(run, eval_return=played.score, eval_means=played.means)
        oracle = run.evaluator.against_oracle(played.so_far, Stream.EVALUATION, episodes)
        return played, {"eval_return": played.score, **as_metrics("eval", played.means), **oracle}

    def _validate(self) -> Checkpoint | None:
        """Play the finalists on new episodes, since the highest of many noisy evaluations is partly luck.

        The winner becomes `best`. There is none if evaluation is off, or if no weights have been saved.
        """
        run, settings = self._run, self._settings
        if not settings.every and not settings.test_episodes:
            return None
        best: Checkpoint | None = None
        ranked = []
        for finalist in run.store.finalists():
            # Played once, so that a run which is cancelled during its test keeps the winner that it had.
            if finalist.sha256 not in self._validations:
                policy = self._quickest(load_policy(checkpoint_path(run.folder, finalist.step)))
                self._validations[finalist.sha256] = run.evaluator.validate(policy)
            played = self._validations[finalist.sha256]
            finalist.validation_return, finalist.validation_means = played.score, played.means
            ranked.append((played.rank(settings.criterion), finalist.step, finalist))
            # Published after each one, since a cancelled run may not have the time for all.
            beaten, best = best, max(ranked, key=lambda entry: entry[:2])[2]
            if best is finalist:
                run.hooks.fence()
                write_episodes(run.folder, "validation", best, played.episodes)
            run.store.publish(best)
            if beaten and beaten is not best and not beaten.pinned:
                episodes_path(run.folder, "validation", beaten.step).unlink(missing_ok=True)
        return best

    def _test(self, best: Checkpoint) -> Row:
        """Play the test episodes. A held-out test is also played in the training environment."""
        evaluator, episodes = self._run.evaluator, self._settings.test_episodes
        # A trace plays these episodes again with `load_policy`, where rounding must not lead elsewhere.
        policy = self._quickest(load_policy(checkpoint_path(self._run.folder, best.step)), exact=True)
        row: Row = {}
        if self._settings.test_env_kwargs is not None:
            best.seen_return = evaluator.play(policy, Stream.TEST, episodes).score
        played = evaluator.test(policy)
        self._run.hooks.fence()
        write_episodes(self._run.folder, "test", best, played.episodes)
        best.test_return, best.test_means = played.score, played.means
        if best.seen_return is not None:
            row["seen_return"] = best.seen_return
        if best.test_return is None:
            return row
        row |= {"test_return": best.test_return, **as_metrics("test", best.test_means)}
        if best.seen_return is not None:
            row["generalisation_gap"] = best.seen_return - best.test_return
        oracle = evaluator.against_oracle(best.test_return, Stream.TEST, episodes)
        return row | {f"test_{key}": value for key, value in oracle.items()}
