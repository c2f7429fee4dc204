"""The sentence under a table that says what its score is."""

from rlboard.queries import Scoring
from rlboard.scores import SCORE_MEANINGS


def score_meaning(scoring: Scoring, is_evaluation: bool = False) -> str:
    """Say how a run's curve became one number, with any window and budget."""
    if is_evaluation:
        return "the best weights' mean on that evaluation's episodes"
    meaning = SCORE_MEANINGS[scoring.score_name]
    if scoring.score == "window":
        meaning += f" (a window of {scoring.window:,})"
    if scoring.budget:
        meaning += f", within a budget of {scoring.budget:,} steps"
    return meaning


def direction(goal: str | None) -> str:
    return "lower is better" if goal == "min" else "higher is better"
