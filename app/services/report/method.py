"""A task's method, in words for a reader who has never seen rlboard."""

from rlboard.app.analytics.leaderboard import BoardSummary
from rlboard.app.analytics.ranking.task_result import TaskResult
from rlboard.tables.method import direction, score_meaning
from rlboard.tables.table import notes_of

_METRICS = {
    "eval_return": "the reward summed over an episode, in evaluations that interrupt the training",
    "train_return": "the reward summed over an episode while training, with any exploration",
    "test_return": "the reward summed over an episode, in a test after the training that chooses nothing",
}
_INTERVALS = (
    "A configuration's score is the mean over its seeds. Its 95% interval, by Student's t, is for that mean, "
    "and single runs vary more. With few or skewed seeds it misses more often than one time in twenty."
)
_TESTS = (
    "A lead is clear only if Welch's test finds it at 5%, after a correction for the number of pairs. "
    "“Too close to call” means that these seeds cannot tell, and not that the two are equal."
)
_STUDY = (
    "A study trains its variants on batches of seeds, and judges them after each batch, which is a look. "
    "It drops those that are clearly behind, and stops when one is left, when the rest are equivalent, or "
    "when the seeds run out. Its intervals and tests allow for every look and every rival."
)
_FAILURES = "A seed that failed counts with the worst score seen, so that failing cannot raise a mean."
_BASELINES = (
    "A baseline is a fixed policy, such as a rule or random play. The verdict against it comes from test "
    "episodes that both play, so it may differ from the order of scores during training."
)
_WEIGHTS = "The best weights are one run's, so they need not be of the configuration with the best mean."


def _score(result: TaskResult) -> str:
    board = result.board
    meaning = score_meaning(board.scoring, bool(board.task.evaluation))
    sentence = f"Each run is scored on {board.metric}, by {meaning}; {direction(board.scoring.goal)}."
    return f"{sentence} {board.metric} is {_METRICS[board.metric]}." if board.metric in _METRICS else sentence


def method_of(result: TaskResult, summary: BoardSummary, is_study: bool) -> list[str]:
    """Say how the numbers and the verdict came about, and what they could have missed."""
    board, missed = result.board, None
    if summary.missed_failure_rate and len(board.ranked) > 1 and not summary.study:
        missed = (
            "The verdict rests on these seeds alone, which could have missed a failure that occurs in up to "
            f"{summary.missed_failure_rate:.0%} of the leader's runs."
        )
    return notes_of(
        _score(result) if board.groups else None,
        _INTERVALS if board.groups and not is_study else None,
        _TESTS if len(board.ranked) > 1 and not is_study else None,
        _STUDY if result.studies else None,
        _FAILURES if board.failing else None,
        _BASELINES if result.baselines.rows else None,
        _WEIGHTS if summary.weights and len(board.ranked) > 1 and not is_study else None,
        summary.note,
        missed,
    )
