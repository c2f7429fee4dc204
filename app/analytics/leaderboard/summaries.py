"""What each task's board comes to: its headline, best weights, ties and study."""

from dataclasses import dataclass

from rlboard.app.analytics.baselines.verdicts import PairedVerdict
from rlboard.app.analytics.ranking.headline import headline, study_outcome
from rlboard.app.analytics.ranking.studies import same_score
from rlboard.app.analytics.ranking.study_words import ONE_LOOK
from rlboard.app.analytics.ranking.task_result import FreshSeedStatus, TaskResult
from rlboard.app.analytics.ties import Tie, ties_of
from rlboard.app.index.grouping.tasks import EnvTask
from rlboard.queries import Goal
from rlboard.stats.confidence_intervals import missed_failure_rate
from rlboard.study.decision import StudyOutcome


@dataclass(frozen=True)
class BestRun:
    """The run with a task's best weights, and the step at which they were saved."""

    run: str
    group: str
    label: str
    step: int


@dataclass(frozen=True)
class BoardStudy:
    """The study that a board's headline tells of."""

    id: str
    name: str
    outcome: StudyOutcome
    winner: str | None
    """The winner's group."""
    seeds: int
    """Of each variant, at its last look."""
    same_score: bool
    """Whether it is on the board's score. If not, it decides neither verdicts nor weights here."""
    text: str


@dataclass(frozen=True)
class BoardSummary:
    """What one task's board comes to."""

    task: EnvTask
    metric: str
    """The metric that the rows are ranked on."""
    goal: Goal
    headline: str
    """Who leads, how sure that is, and whose weights are best."""
    total: int
    weights: BestRun | None
    """What `/best` gives."""
    fresh_seeds: FreshSeedStatus | None
    """How the leader did on fresh seeds: it is `training`, `held` its lead, came `first` but not clearly,
    trained `alone`, is `level` with others in a study, or `lost`."""
    missed_failure_rate: float | None
    """How often the leader could fail without any of its seeds having done so."""
    shared_metric: str | None
    """A metric to rank by that all rows have, where some lack this board's."""
    baseline_verdict: PairedVerdict | None
    """The leader's verdict against the baseline that did best in the test. It ends the `headline`."""
    baselines: list[PairedVerdict]
    """Its verdict against each baseline."""
    ties: list[Tie]
    """The rows that are too close to call against the leader, with the study that would settle it."""
    study: BoardStudy | None
    """The study that the headline tells of."""
    studies: list[str]
    """The ids of all the studies of these rows, the newest first."""
    note: str | None
    """For a board that compares rows with no study: that it is one look, and how to get more seeds."""


def _board_study(result: TaskResult) -> BoardStudy | None:
    if (study := result.study) is None:
        return None
    verdict, clause = study.verdict, study_outcome(result)
    return BoardStudy(
        id=study.record.id,
        name=study.record.name,
        outcome=verdict.outcome,
        winner=study.groups.get(verdict.winner or ""),
        seeds=study.seeds,
        same_score=same_score(study.contest.scoring, result.board.scoring),
        text=f"{clause[0].upper()}{clause[1:]}." if clause else verdict.text,
    )


def summarise_board(result: TaskResult) -> BoardSummary:
    board, best, leader = result.board, result.best_run, result.board.leader
    weights = None
    if best and (run := best.run).best:
        weights = BestRun(run.id, run.group, board.group_labels[run.group], run.best.step)
    has_not_failed = leader is not None and not leader.failed and not board.by_run
    return BoardSummary(
        task=board.task,
        metric=board.metric,
        goal=board.scoring.direction,
        headline=headline(result),
        total=len(result.listed_rows),
        weights=weights,
        fresh_seeds=result.fresh_check.status if result.fresh_check else None,
        missed_failure_rate=missed_failure_rate(len(leader.scores)) if leader and has_not_failed else None,
        shared_metric=board.shared_metric(),
        baseline_verdict=result.baselines.main_verdict,
        baselines=list(result.baselines.verdicts.values()),
        ties=ties_of(result),
        study=_board_study(result),
        studies=[study.record.id for study in result.studies],
        note=ONE_LOOK if len(board.ranked) > 1 and not (board.by_run or result.studies) else None,
    )
