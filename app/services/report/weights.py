"""Where a task's best weights are. They are those that `/best` gives, and their checksum is verified."""

import shlex
from pathlib import PurePath

from rlboard.app.analytics.ranking.task_result import TaskResult
from rlboard.app.index.grouping.groups import GroupMember
from rlboard.app.index.index import Index
from rlboard.app.services.report.content import Weights
from rlboard.app.services.weights.downloads import DownloadService, OpenWeights
from rlboard.errors import NotFound, WrongState
from rlboard.rundir.checkpoints import digest_of
from rlboard.tables.cells import score_text

_MOST_TRIED = 5
_ELSEWHERE = (
    "The weights are not in this file. Run the command beside the author's data folder, "
    "or add --url with the address of their server."
)
_OF_ANOTHER_TOOL = (
    "This file is from the folder of the leader's best run. Another tool wrote it, and rlboard has not "
    "played it. In the command, FOLDER is the folder that holds the runs."
)


def _of_other_tools(result: TaskResult) -> list[GroupMember]:
    """The leader's best run, if another tool wrote it. Only its folder can tell whether it has weights."""
    leader, sign = result.board.leader, result.board.scoring.sign
    best = max(leader.counted if leader else (), key=lambda seed: sign * seed.score, default=None)
    return [best.member] if best and not best.member.run.can.list_checkpoints else []


def _describe(result: TaskResult, member: GroupMember, opened: OpenWeights, failures: list[str]) -> Weights:
    run, saved = member.run, opened.checkpoint
    facts = {
        "Configuration": result.board.group_labels.get(run.group),
        "Run": run.id,
        "Seed": None if run.seed is None else str(run.seed),
        "Step": None if saved.step is None else f"{saved.step:,}",
        "File": None if saved.sha256 else saved.name,
        "Return in validation": None
        if saved.validation_return is None
        else score_text(saved.validation_return),
        "Return in the test": None if saved.test_return is None else score_text(saved.test_return),
        "SHA-256": saved.sha256 or digest_of(opened.file),
    }
    target = "best.safetensors" if saved.sha256 else PurePath(saved.name).name
    words = ["rlboard", "download", run.id, "--checkpoint", saved.name, "-o", target]
    notes = [_ELSEWHERE]
    if not run.can.list_checkpoints:
        words, notes = [*words, "--dir", "FOLDER"], [_OF_ANOTHER_TOOL]
    known = [(name, value) for name, value in facts.items() if value is not None]
    return Weights(known, shlex.join(words), [*failures, *notes])


def best_weights(index: Index, result: TaskResult) -> Weights:
    """Find the best weights that can be opened, and name any better ones that cannot."""
    failures = []
    for member in result.runs_by_weights()[:_MOST_TRIED] or _of_other_tools(result):
        run = member.run
        checkpoint = str(run.best.step) if run.best and member.until is not None else "best"
        try:
            opened = DownloadService(index).open_weights(run.id, checkpoint)
        except (NotFound, WrongState) as error:
            if run.best:
                failures.append(f"The weights of {run.id} are passed over: {error}.")
            continue
        with opened.file:
            return _describe(result, member, opened, failures)
    return Weights([], None, failures or ["There are no saved weights to recommend."])
