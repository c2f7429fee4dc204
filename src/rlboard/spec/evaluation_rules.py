"""Checking that a spec's `evaluation` and `stop` fit together, and writing each of them in one way."""

from typing import Any

from rlboard.errors import InvalidInput
from rlboard.spec.run import Evaluation, RunSpec, Stop

_NEEDS_EVALUATION = "needs evaluations, so evaluation.every cannot be 0"


def settled_evaluation(spec: RunSpec, evaluation: Evaluation) -> Evaluation:
    """Check `rank_by`, `goal` and `test_options`. A default becomes None, so that it splits no group."""
    changes: dict[str, Any] = {}
    for name, default in (("rank_by", "eval_return"), ("goal", "max")):
        if getattr(evaluation, name) in (None, default):
            changes[name] = None
        elif not evaluation.every:
            raise InvalidInput(f"evaluation.{name}", _NEEDS_EVALUATION)
    if options := evaluation.test_options:
        if "test_episodes" in spec.evaluation.model_fields_set and evaluation.test_episodes != len(options):
            cause = f"should be left out, or be {len(options):,}: the test plays each of test_options once"
            raise InvalidInput("evaluation.test_episodes", cause)
        changes["test_episodes"] = len(options)
    return evaluation.model_copy(update=changes)


def settled_stop(stop: Stop | None, evaluation: Evaluation) -> Stop | None:
    """Check that the rules can be met. With no rule, it is None."""
    if stop is None or not stop.model_dump(exclude_none=True):
        return None
    for name in ("at_score", "patience"):
        if getattr(stop, name) is not None and not evaluation.every:
            raise InvalidInput(f"stop.{name}", _NEEDS_EVALUATION)
    if evaluation.rank_by == "eval_success_rate" and not 0 <= (stop.at_score or 0) <= 1:
        raise InvalidInput("stop.at_score", "should be from 0 to 1, since it is a success rate")
    return stop
