"""Ranking on an evaluation's score, such as `winter/return`, which a run's best weights have one of."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from rlboard.app.index.runs import Run
from rlboard.app.index.snapshot import Snapshot
from rlboard.app.readers.description import NamedScore
from rlboard.queries import Scoring
from rlboard.scores import ScoreSummary
from rlboard.spec.evaluations import split_metric
from rlboard.wording import count


@dataclass(frozen=True, kw_only=True)
class NamedScoring(Scoring):
    """A scoring whose `rank_by` is known to be an evaluation's. It ranks as the score `test` does.

    A request cannot tell that by itself, since another tool may have logged a curve with such a name.
    """

    @property
    def is_test(self) -> bool:
        return True

    @property
    def measure(self) -> str:
        return self.test_metric.partition("/")[2]

    @property
    def test_metric(self) -> str:
        return self.rank_by or ""

    @property
    def name(self) -> str:
        return self.test_metric.partition("/")[0]

    def plain(self, rank_by: str) -> Scoring:
        """The same scoring, of a curve."""
        return Scoring(rank_by=rank_by, goal=self.goal, budget=self.budget)


def settled(snapshot: Snapshot, scoring: Scoring, envs: Iterable[str | None]) -> Scoring:
    """The scoring as a `NamedScoring`, if one of these environments has the evaluation that it names."""
    parts = split_metric(scoring.rank_by)
    if parts and any(parts[0] in snapshot.envs[env].yardsticks for env in envs):
        return NamedScoring(**dataclasses.asdict(scoring))
    return scoring


def counted_score(snapshot: Snapshot, run: Run, name: str) -> NamedScore | None:
    """The run's part in an evaluation, unless it played another task under that name, as a copy may have."""
    score, yardstick = run.named_score(name), snapshot.envs[run.env].yardsticks.get(name)
    return score if score and yardstick and score.task.id == yardstick.id else None


def named_summary(snapshot: Snapshot, run: Run, own: ScoreSummary, scoring: NamedScoring) -> ScoreSummary:
    """A run's summary on an evaluation. Its curves were of another task, so they give it nothing."""
    score = counted_score(snapshot, run, scoring.name)
    value = score.scores.get(scoring.test_metric) if score else None
    if value is None or (scoring.budget is not None and run.step > scoring.budget):
        return ScoreSummary(returns=own.returns)
    scores = ScoreSummary().scores | {"final": value, "test": value}
    return ScoreSummary(scoring.test_metric, run.step, scores, worst=value, returns=own.returns)


def has_failed_evaluation(snapshot: Snapshot, run: Run, scoring: NamedScoring) -> bool:
    """Whether the run's weights failed to play the evaluation's episodes."""
    score = counted_score(snapshot, run, scoring.name)
    return score is not None and score.state == "failed"


def may_be_named_metric(snapshot: Snapshot, metric: str) -> bool:
    """Whether an evaluation gives this metric, or may yet."""
    parts = split_metric(metric)
    if parts is None:
        return False
    members = (member for group in snapshot.groups.values() for member in group.members.values())
    scores = filter(None, (member.run.named_score(parts[0]) for member in members))
    return any(parts[1] == "return" or score.is_pending or metric in score.scores for score in scores)


def why_unscored(runs: Iterable[Run], scoring: NamedScoring) -> str:
    """The verdict on a row with no score."""
    scores = list(filter(None, (run.named_score(scoring.name) for run in runs)))
    if any(score.is_pending for score in scores):
        return f"{scoring.name} is pending"
    if any(score.state == "failed" for score in scores):
        return f"{scoring.name} failed"
    return f"no {scoring.test_metric}"


def named_warnings(snapshot: Snapshot, runs: Sequence[Run], scoring: NamedScoring) -> Iterator[str]:
    """Warnings of the runs whose score is yet to come, or does not count."""
    name = scoring.name
    parts = [(run, score) for run in runs if (score := run.named_score(name))]
    if pending := {run.id for run, score in parts if score.is_pending}:
        yield f"{name} is pending for {count(len(pending), 'run')}, so the ranks may change."
    if failed := {run.id: score.error or "" for run, score in parts if score.state == "failed"}:
        first = min(failed)
        yield f"{name} failed for {count(len(failed), 'run')}. For {first}: {failed[first][:200]}"
    if outdated := {run.id for run, score in parts if score.state == "outdated"}:
        yield f"The best weights of {count(len(outdated), 'run')} are newer than {name}; score them again."
    if others := {run.id for run, _ in parts if not counted_score(snapshot, run, name)}:
        yield f"{count(len(others), 'run')} played another task under the name {name}, which does not count."
