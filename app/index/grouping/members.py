"""From a run's log and description to the run that the API shows, and its places in groups."""

import time
from collections.abc import Mapping
from typing import Any, Literal

import msgspec

from rlboard.app.index.grouping.groups import ExperimentOrigin, GroupMember, configuration, group_id
from rlboard.app.index.ingest.run_metrics import RunMetrics
from rlboard.app.index.runs import BestCheckpoint, Generalisation, Run
from rlboard.app.index.scores import ScoreSummary
from rlboard.app.index.storage.point_store import PointStore
from rlboard.app.readers.description import Description
from rlboard.app.readers.values import clean_text
from rlboard.naming.names import simple
from rlboard.rundir.checkpoints import Checkpoint
from rlboard.spec.metrics import pct_oracle
from rlboard.usercode.record import UNRECORDED

CodeMerges = Mapping[tuple[str, str, str], str]
"""By kind (`env` or `algorithm`), name and version of the code: the version that it counts as."""

_SHOWN = [name for name in Description.__struct_fields__ if name in Run.__dataclass_fields__]


def _merged(merges: CodeMerges, kind: str, name: str | None, version: str | None) -> str | None:
    same_as = merges.get((kind, name or "", version or UNRECORDED), version)
    return None if same_as == UNRECORDED else same_as


def _weights(best: Checkpoint | None) -> BestCheckpoint | None:
    if best is None:
        return None
    return BestCheckpoint(
        best.step, best.eval_return, best.validation_return, best.test_return, best.cut_return
    )


def _generalisation(best: Checkpoint | None) -> Generalisation | None:
    if best is None or best.seen_return is None or best.test_return is None:
        return None
    return Generalisation(best.seen_return, best.test_return, best.seen_return - best.test_return)


def _with_test_of_best(summary: ScoreSummary, about: Description) -> ScoreSummary:
    """A logged test is of the weights that were best then. An extension may have found others since."""
    if not about.can.train or about.best is None or summary.scores["test"] == about.best.test_return:
        return summary
    return msgspec.structs.replace(summary, scores=summary.scores | {"test": about.best.test_return})


def _named(
    about: Description, edits: Mapping[str, Any]
) -> Literal["renamed", "submitted", "configured"] | None:
    if "name" in edits:
        return "renamed"
    if not about.is_named:
        return None
    return "submitted" if about.own_format else "configured"


def _origin(about: Description, log: RunMetrics) -> ExperimentOrigin | None:
    if about.place is None:
        return None
    returns = next((name for name in ("train_return", "eval_return") if name in log.numbers), "")
    # A canonical name, or one that the user has chosen, says nothing of which script wrote it.
    key = simple(log.aliases.get(returns, ""))
    return ExperimentOrigin(about.place, "" if key == simple(log.keys.returns or "") else key)


def members_of(
    run_id: str,
    path: str,
    log: RunMetrics,
    whole: Description,
    points: PointStore,
    edits: Mapping[str, Any],
    merges: CodeMerges,
) -> list[GroupMember]:
    """The whole run, and then its part before each extension. `edits` are the user's name, tags and notes."""
    edits = {**whole.edits, **edits}

    def member(
        about: Description, summary: ScoreSummary, until: int | None, earlier_groups: list[str]
    ) -> GroupMember:
        is_ours = about.can.name_its_code
        env_code = _merged(merges, "env", about.env, about.code.environment) if is_ours else None
        algorithm_code = (
            _merged(merges, "algorithm", about.algorithm, about.code.algorithm) if is_ours else None
        )
        settings = configuration(about, algorithm_code)
        original = group_id(run_id, about, settings, env_code, fresh=False)
        step = until or log.last_step
        other_tasks = [
            left for code, left in about.earlier_code if _merged(merges, "env", about.env, code) != env_code
        ]
        since = max((step if left is None else left for left in other_tasks), default=None)
        if since is not None:
            summary = log.summarise(points, whole.own_format, until, since)
        if None in other_tasks and about.best:
            # Its weights still have the old task's scores, until a worker takes it up.
            about = msgspec.structs.replace(
                about, best=Checkpoint(about.best.step, about.best.size, about.best.sha256)
            )
        summary = _with_test_of_best(summary, about)
        oracle = summary.oracles.get("final")
        fields: dict[str, Any] = {name: getattr(about, name) for name in _SHOWN} | {
            "id": run_id,
            "group": group_id(run_id, about, settings, env_code, fresh=True) if about.confirms else original,
            "earlier_groups": earlier_groups,
            "step": step,
            "metric": summary.metric,
            "scores": summary.scores,
            "oracle_return": oracle,
            "pct_oracle": pct_oracle(summary.scores["final"], oracle),
            "keys": sorted(log.numbers),
            "aliases": log.aliases,
            "step_key": log.step_key,
            "step_unit": log.step_unit,
            "best": _weights(about.best),
            "generalisation": _generalisation(about.best),
            "path": clean_text(path),
        }
        is_complete = about.steps is not None and step >= about.steps
        return GroupMember(
            run=Run(**{**fields, **edits}),
            summary=summary,
            settings=settings,
            env_code=env_code,
            configuration=original,
            until=until,
            since=since,
            named=_named(about, edits),
            is_writing=time.time() < log.writing_until and about.state == "unknown" and not is_complete,
            confirms_sweep=about.confirms_sweep,
            origin=_origin(about, log),
        )

    parts = []
    for part in whole.parts:
        then = msgspec.structs.asdict(part) | {"state": "finished", "error": None, "traceback": None}
        del then["until"]
        until = part.until or log.last_step
        parts.append(
            member(
                msgspec.structs.replace(whole, **then),
                log.summarise(points, whole.own_format, until),
                until,
                [],
            )
        )
    return [member(whole, log.summary, None, [each.run.group for each in parts]), *parts]
