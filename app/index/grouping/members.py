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


def _with_test_of_best(summary: ScoreSummary, description: Description) -> ScoreSummary:
    """A logged test is of the weights that were best then. An extension may have found others since."""
    if (
        not description.can.train
        or description.best is None
        or summary.scores["test"] == description.best.test_return
    ):
        return summary
    return msgspec.structs.replace(summary, scores=summary.scores | {"test": description.best.test_return})


def _named(
    description: Description, edits: Mapping[str, Any]
) -> Literal["renamed", "submitted", "configured"] | None:
    if "name" in edits:
        return "renamed"
    if not description.is_named:
        return None
    return "submitted" if description.own_format else "configured"


def _origin(description: Description, metrics: RunMetrics) -> ExperimentOrigin | None:
    if description.place is None:
        return None
    returns = next((name for name in ("train_return", "eval_return") if name in metrics.series_ids), "")
    # A canonical name, or one that the user has chosen, says nothing of which script wrote it.
    key = simple(metrics.aliases.get(returns, ""))
    return ExperimentOrigin(description.place, "" if key == simple(metrics.keys.returns or "") else key)


def members_of(
    run_id: str,
    path: str,
    metrics: RunMetrics,
    whole: Description,
    points: PointStore,
    edits: Mapping[str, Any],
    merges: CodeMerges,
) -> list[GroupMember]:
    """The whole run, and then its part before each extension. `edits` are the user's name, tags and notes."""
    edits = {**whole.edits, **edits}

    def member(
        description: Description, summary: ScoreSummary, until: int | None, earlier_groups: list[str]
    ) -> GroupMember:
        is_ours = description.can.name_its_code
        env_code = _merged(merges, "env", description.env, description.code.environment) if is_ours else None
        algorithm_code = (
            _merged(merges, "algorithm", description.algorithm, description.code.algorithm)
            if is_ours
            else None
        )
        settings = configuration(description, algorithm_code)
        original = group_id(run_id, description, settings, env_code, fresh=False)
        step = until or metrics.last_step
        other_tasks = [
            left
            for code, left in description.earlier_code
            if _merged(merges, "env", description.env, code) != env_code
        ]
        since = max((step if left is None else left for left in other_tasks), default=None)
        if since is not None:
            summary = metrics.summarise(points, whole.own_format, until, since)
        if None in other_tasks and description.best:
            # Its weights still have the old task's scores, until a worker takes it up.
            description = msgspec.structs.replace(
                description,
                best=Checkpoint(description.best.step, description.best.size, description.best.sha256),
            )
        summary = _with_test_of_best(summary, description)
        oracle = summary.oracles.get("final")
        fields: dict[str, Any] = {name: getattr(description, name) for name in _SHOWN} | {
            "id": run_id,
            "group": group_id(run_id, description, settings, env_code, fresh=True)
            if description.confirms
            else original,
            "earlier_groups": earlier_groups,
            "step": step,
            "metric": summary.metric,
            "scores": summary.scores,
            "oracle_return": oracle,
            "pct_oracle": pct_oracle(summary.scores["final"], oracle),
            "keys": sorted(metrics.series_ids),
            "aliases": metrics.aliases,
            "step_key": metrics.step_key,
            "step_unit": metrics.step_unit,
            "best": _weights(description.best),
            "generalisation": _generalisation(description.best),
            "path": clean_text(path),
        }
        is_complete = description.steps is not None and step >= description.steps
        return GroupMember(
            run=Run(**{**fields, **edits}),
            summary=summary,
            settings=settings,
            env_code=env_code,
            configuration=original,
            until=until,
            since=since,
            named=_named(description, edits),
            is_writing=time.time() < metrics.writing_until
            and description.state == "unknown"
            and not is_complete,
            confirms_sweep=description.confirms_sweep,
            origin=_origin(description, metrics),
        )

    parts = []
    for part in whole.parts:
        then = msgspec.structs.asdict(part) | {"state": "finished", "error": None, "traceback": None}
        del then["until"]
        until = part.until or metrics.last_step
        parts.append(
            member(
                msgspec.structs.replace(whole, **then),
                metrics.summarise(points, whole.own_format, until),
                until,
                [],
            )
        )
    return [member(whole, metrics.summary, None, [each.run.group for each in parts]), *parts]
