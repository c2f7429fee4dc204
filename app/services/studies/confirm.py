"""Confirming on fresh seeds: a manual study of a board's top rows, whose next look the same request takes.

The winner of many tries looks better than it is, and unused seeds measure it without that bias.

A request that comes while a look is training queues the next look's seeds behind it. If the earlier look
drops a row or ends the study, the runs that are left over are trained but not judged. After a winner or
equivalence nothing is queued, and after the last look with no verdict the request is refused.

Rows that were picked on a named evaluation are judged on their own score, since new runs have no such
evaluation. So they must have trained on one task.
"""

import dataclasses
import time
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from rlboard.app.analytics.filters.selection import default_task, select_tasks
from rlboard.app.analytics.ranking.board import Board
from rlboard.app.analytics.ranking.named_scores import NamedScoring
from rlboard.app.analytics.ranking.rescoring import check_metric
from rlboard.app.analytics.ranking.studies import RankedStudy, same_score
from rlboard.app.analytics.repeatable import template_run, why_not_repeatable
from rlboard.app.db import jobs
from rlboard.app.db.queueing import write_records
from rlboard.app.db.submissions import Submission
from rlboard.app.index.runs import Run
from rlboard.app.index.snapshot import Snapshot
from rlboard.app.services.runs.runs import RunService
from rlboard.app.services.studies.studies import Overtaken, StudyService, until_not_overtaken
from rlboard.app.services.submitting.repeats import repeat_configs
from rlboard.app.services.submitting.submit import check_size
from rlboard.app.services.workspace import Workspace
from rlboard.errors import InvalidInput, NotFound, WrongState
from rlboard.queries import RunQuery, Scoring
from rlboard.spec.run import Confirmation, RunConfig
from rlboard.spec.study import DEFAULT_BATCH, MAX_STUDY_SEEDS, SeedPlan
from rlboard.spec.validation import quote
from rlboard.study.comparability import mismatches, settled_scoring
from rlboard.study.planning import Lineup
from rlboard.study.record import StudyRecord
from rlboard.study.verdicts import verdict_of
from rlboard.wording import count

LOOKS = 6
_SECONDS_FOR_A_DUE_LOOK = 5.0


@dataclass(frozen=True)
class RepeatedRow:
    """A row of the leaderboard that a confirmation trains again."""

    rank: int
    group: str
    label: str


@dataclass(frozen=True)
class SkippedRow(RepeatedRow):
    """A row of the leaderboard that is not trained again, with the reason."""

    cause: str

    def __str__(self) -> str:
        return f"{self.label} (rank {self.rank}) cannot be trained again: {self.cause}."


def seed_plan(seeds: int) -> SeedPlan:
    """A look after every `seeds` seeds. One seed cannot be judged, so single ones add up to a usual batch."""
    batch = seeds if seeds > 1 else DEFAULT_BATCH
    return SeedPlan.parse({"batch": batch, "max": batch * min(LOOKS, MAX_STUDY_SEEDS // batch)})


@dataclass(frozen=True)
class ConfirmationPlan:
    """The best rows that can be trained again, and the rows above or among them that cannot."""

    board: Board
    repeated: list[RepeatedRow]
    skipped: list[SkippedRow]
    templates: list[Run]
    """For each repeated row, the run whose spec is used."""

    def projects_of(self, record: StudyRecord) -> set[str | None]:
        """The projects of a study's runs, or if the board's snapshot has none of those, the study's own."""
        runs = filter(None, map(self.board.snapshot.runs.get, record.runs))
        own = record.project if record.moved_to is None else record.moved_to or None
        return {run.project for run in runs} or {own}

    def is_done_by(self, record: StudyRecord, seeds: int, sweep: str | None) -> bool:
        """Whether this is the study that the request would start: of these rows, seeds, score and project."""
        contest = record.contests[0]
        if record.looks_allowed is None or (record.seeds_at_a_time or record.batch) != seeds:
            return False
        rows = sorted(variant.confirms or "" for variant in contest.variants)
        if rows != sorted(row.group for row in self.repeated) or record.sweep != sweep:
            return False
        is_named = isinstance(self.board.scoring, NamedScoring)
        is_on_score = is_named or same_score(contest.scoring, self.board.scoring)
        is_given_up = record.cancelled and not contest.has_ended
        # One row has no rival, and so no verdict that starting again could get around.
        is_used_up = contest.has_ended and (len(rows) == 1 or not contest.live)
        is_at_home = self.projects_of(record) == {run.project for run in self.templates}
        return is_at_home and is_on_score and not (is_given_up or is_used_up)

    def question(self, seeds: int, sweep: str | None = None) -> str | None:
        """Word the dialog in which a page asks whether to go ahead. None if that would queue nothing."""
        rows, ask = self.repeated, "Train these again"
        if study := self._study(seeds, sweep):
            if study.contest.has_ended or study.is_training:
                return None
            live = {variant.confirms for variant in study.contest.live}
            rows = [row for row in rows if row.group in live]
            ask = "Train these again for their study's next look"
        listed = "".join(f"\n{row.rank}. {row.label}" for row in rows)
        question = f"{ask}, on {seeds} unused seeds each?{listed}"
        return "\n\n".join([question, *map(str, self.skipped)]) if rows else None

    def _study(self, seeds: int, sweep: str | None) -> RankedStudy | None:
        studies = self.board.studies.all
        return next((study for study in studies if self.is_done_by(study.record, seeds, sweep)), None)


@dataclass(frozen=True)
class Confirmed:
    """The runs of a confirmation's look, and the leaderboard's rows that they repeat."""

    runs: list[Run]
    total: int
    repeated: list[RepeatedRow]
    skipped: list[SkippedRow]
    """The rows that were passed over, because they cannot be trained again or their study dropped them."""
    warnings: list[str]
    study: str | None
    """The study's id. None only for a repeated key whose runs are in no study."""


def plan_confirmation(board: Board, top: int) -> ConfirmationPlan:
    """Go down the leaderboard until `top` rows have been found that can be trained again."""
    plan = ConfirmationPlan(board, [], [], [])
    for rank, row in enumerate(board.ranked, 1):
        if len(plan.repeated) == top:
            break
        run = template_run(row)
        if cause := why_not_repeatable(board, run):
            plan.skipped.append(SkippedRow(rank, row.key, board.label(row), cause))
        else:
            plan.repeated.append(RepeatedRow(rank, run.confirms or row.key, board.label(row)))
            plan.templates.append(run)
    return plan


def _ranked_board(snapshot: Snapshot, env: str, query: RunQuery, scoring: Scoring) -> Board:
    """Rank the configurations of the selected task. Refuses if none has a score yet."""
    if query.fresh or query.no_env or query.env not in (None, env):
        field = "fresh" if query.fresh else "env"
        raise InvalidInput(field, f"cannot go with confirming runs of {quote(env)}")
    check_metric(snapshot, scoring)
    selected = select_tasks(snapshot, dataclasses.replace(query, env=env), scoring.played_on)
    if tasks := [task for task in selected if task.groups]:
        chosen = default_task(tasks, is_plain_preferred=not query.sweep)
        if (board := Board(snapshot, chosen.task, chosen.groups, scoring)).ranked:
            return board
    field, what = ("state", "the sweep") if query.sweep else ("env", quote(env))
    raise WrongState(f"{field}: no configuration of {what} has a score yet")


class _Request:
    """One request to confirm. Each attempt raises `Overtaken` if another request came between."""

    def __init__(
        self, workspace: Workspace, wanted: Confirmation, query: RunQuery, scoring: Scoring, key: str | None
    ) -> None:
        self._workspace, self._seeds, self._sweep = workspace, wanted.seeds, query.sweep
        self._studies = StudyService(workspace, RunService(workspace))
        self._submission = Submission(key, [wanted.model_dump(), query.given(), scoring.given()])
        board = _ranked_board(workspace.index.snapshot(query.project), wanted.env, query, scoring)
        self._plan = plan_confirmation(board, wanted.top)
        if not self._plan.repeated:
            raise WrongState(
                "env: rlboard did not train these runs, or they were changed, so it cannot repeat them"
            )

    def attempt(self) -> Confirmed:
        with self._workspace.database.connect() as connection:
            earlier = self._submission.earlier_runs(connection)
        known = self._studies.ids()
        records = sorted(self._studies.experiments.records(), key=lambda one: one.created_at, reverse=True)
        if earlier:
            return self._repeated_answer(earlier, records)
        for record in records:
            if self._plan.is_done_by(record, self._seeds, self._sweep) and self._has_runs(record):
                record = self._judged(record)
                if self._plan.is_done_by(record, self._seeds, self._sweep):
                    return self._go_on(record)
        return self._start(known, records)

    def _has_runs(self, record: StudyRecord) -> bool:
        return any((self._workspace.data.runs / run_id).is_dir() for run_id in record.runs)

    def _repeated_answer(self, earlier: list[str], records: Sequence[StudyRecord]) -> Confirmed:
        """A key has the runs that started a study, or else the study's id and the turn that it asked for."""
        for record in records:
            if earlier[0] == record.id:
                self._studies.experiments.advance(record.id)
                return self._answer(record.id, int(earlier[1]))
            if earlier[0] in record.runs:
                return self._answer(record.id, 1)
        runs, plan = self._studies.experiments.current_runs(earlier), self._plan
        return Confirmed(runs, len(runs), plan.repeated, plan.skipped, list(map(str, plan.skipped)), None)

    def _config(self, row: RepeatedRow, run: Run) -> RunConfig:
        try:
            [config] = repeat_configs(self._workspace, run, row.group, [0], self._sweep)
        except (InvalidInput, NotFound, WrongState) as error:
            raise WrongState(f"{row.label} cannot be repeated here: {error}") from error
        check_size(self._workspace, config)
        return config

    def _lineup(self) -> Lineup:
        """The board has ranked these rows together, so how they differ is told and not refused."""
        plan, scoring, notes = self._plan, self._plan.board.scoring, []
        rows = zip(plan.repeated, plan.templates, strict=True)
        configs = {row.label: self._config(row, run) for row, run in rows}
        if isinstance(scoring, NamedScoring):
            task_of = plan.board.snapshot.envs[plan.board.task.env].task_of
            if len({task_of[run.group].id for run in plan.templates}) > 1:
                raise WrongState(
                    f"rank_by: new runs would have no {scoring.rank_by}, and these rows train on different "
                    "tasks, so nothing could compare them; confirm each by itself, with group and top=1"
                )
            notes.append(
                f"The rows were picked on {scoring.rank_by}, but new runs are judged on their own score."
            )
            scoring = Scoring()
        scoring = settled_scoring(
            dataclasses.replace(scoring, budget=None) if scoring.is_test else scoring, configs
        )
        notes += [
            f"Of {one.variant}, {one.field} {one.cause}." for one in mismatches(configs, scoring) if one.field
        ]
        return Lineup(configs, (), scoring, None, notes)

    def _earlier_tries(self, records: Sequence[StudyRecord]) -> list[str]:
        """A warning if other studies have compared some of these rows."""
        plan = self._plan
        rows, projects = {row.group for row in plan.repeated}, {run.project for run in plan.templates}
        ids = [
            record.id
            for record in records
            if len(rows & {variant.confirms for variant in record.contests[0].variants}) > 1
            if projects & plan.projects_of(record)
        ]
        if not ids:
            return []
        tries = len(ids) + 1
        return [
            f"This is a new study, and not the next look of {', '.join(ids[:3])}, which has some of the same "
            "rows but other seeds, rivals or scoring, or was given up. Each study may name a false winner 5% "
            f"of the time, so one of these {tries:,} may do so up to {min(100, 5 * tries)}% of the time."
        ]

    def _start(self, known: set[str], records: Sequence[StudyRecord]) -> Confirmed:
        lineup, seeds = self._lineup(), seed_plan(self._seeds)
        lineup = dataclasses.replace(lineup, notes=[*lineup.notes, *self._earlier_tries(records)])
        spec = {
            "envs": [lineup.env],
            "variants": [{"group": row.group} for row in self._plan.repeated],
            "seeds": seeds.model_dump(exclude_none=True),
            "manual": True,
            **lineup.scoring.given(),
        }
        name = f"confirming the top {len(lineup.configs)} on {lineup.env}"[:200]
        at_a_time = self._seeds if self._seeds < seeds.batch else None
        study_id = self._studies.start(
            name, [lineup], seeds, spec, self._submission, known, self._sweep, seeds_at_a_time=at_a_time
        )
        return self._answer(study_id, 1, lineup.notes)

    def _judged(self, record: StudyRecord) -> StudyRecord:
        """Take the look that is due, if any. A run has ended a moment before its worker has."""
        experiments, turn = self._studies.experiments, record.looks_allowed
        deadline = time.monotonic() + _SECONDS_FOR_A_DUE_LOOK
        while record.is_open and not record.paused and record.looks_allowed == turn:
            experiments.advance(record.id)
            record = experiments.read(record.id)
            contest = record.contests[0]
            pending = [record.runs[at] for one in contest.variants for at in record.next_batch(contest, one)]
            states = {run.state for run in experiments.current_runs(pending)}
            if not states or states - {"finished", "failed"} or time.monotonic() > deadline:
                break
            time.sleep(0.05)
        return record

    def _go_on(self, record: StudyRecord) -> Confirmed:
        """Queue the seeds of the study's next look, also while earlier ones train, unless it has ended."""
        contest, turn, revised, notes = record.contests[0], record.looks_allowed or 0, record, []
        verdict = verdict_of(record, contest)
        if verdict.outcome == "undecided" and contest.looks_taken == len(record.schedule):
            raise WrongState(
                f"state: the study {record.id} has taken its last look. {verdict.text} More looks would name "
                "false winners more than 5% of the time; to go on, start a study with more seeds or a margin"
            )
        if contest.has_ended:
            turn = 0
            notes = [f"Nothing was queued, since the study {record.id} has ended. {verdict.text}"]
        else:
            turn, revised = turn + 1, self._studies.told_to_go_on(record)
            if record.is_open:
                notes = [
                    f"The study {record.id} is still training earlier seeds. If those settle a row, "
                    "its new runs are trained but not judged."
                ]
        with self._workspace.changing() as change:
            connection = change.connection
            stored = msgspec.json.encode(self._studies.experiments.read(record.id))
            if self._submission.earlier_runs(connection) or stored != msgspec.json.encode(record):
                raise Overtaken
            if revised is not record:
                self._workspace.limits.check_queue(
                    jobs.count_waiting(connection), len(contest.live) * self._seeds
                )
                write_records(self._workspace.data, change, [revised])
            self._submission.remember(connection, [record.id, str(turn)])
        self._studies.experiments.advance(record.id)
        return self._answer(record.id, turn, notes)

    def _answer(self, study_id: str, turn: int, notes: Sequence[str] = ()) -> Confirmed:
        """The runs that the study's nth turn queued, row by row. Turn 0 has none."""
        record, plan = self._studies.experiments.read(study_id), self._plan
        contest, reached = record.contests[0], [0, *record.manual_schedule]
        seeds = slice(reached[turn - 1], reached[turn]) if turn else slice(0)
        rows = {row.group: row for row in plan.repeated}
        run_ids, repeated, dropped = [], [], []
        for place, variant in enumerate(contest.variants, 1):
            group = variant.confirms or ""
            row = rows.get(group, RepeatedRow(place, group, variant.name))
            run_ids += [record.runs[position] for position in variant.positions[seeds]]
            if variant.positions[seeds]:
                repeated.append(row)
            elif variant not in contest.live:
                after = count(len(variant.scores), "seed")
                dropped.append(SkippedRow(**vars(row), cause=f"its study dropped it after {after}"))
        runs = self._studies.experiments.current_runs(run_ids)
        skipped = [*plan.skipped, *dropped]
        warnings = [*map(str, skipped if turn else plan.skipped), *notes]
        if record.hindrance:
            warnings.append(f"The study {study_id} is held up: {record.hindrance}.")
        return Confirmed(runs, len(runs), repeated, skipped, warnings, study_id)


def confirm_top(
    workspace: Workspace,
    wanted: Confirmation,
    query: RunQuery,
    scoring: Scoring,
    idempotency_key: str | None = None,
) -> Confirmed:
    """Start a manual study of the top configurations, or take the next look of the one that there is."""
    return until_not_overtaken(_Request(workspace, wanted, query, scoring, idempotency_key).attempt)
