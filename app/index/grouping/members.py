"""Building the `Run` that the API shows, and its membership of groups, from its metrics and description."""

import dataclasses
import time
from collections.abc import Mapping
from typing import Any

from msgspec.structs import asdict, replace

from rlboard.app.index.grouping.groups import ExperimentOrigin, GroupMember, Naming, configuration, group_id
from rlboard.app.index.ingest.run_metrics import RunMetrics
from rlboard.app.index.runs import BestCheckpoint, Generalisation, Run
from rlboard.app.index.storage.point_store import PointStore
from rlboard.app.readers.description import Description, NamedScore
from rlboard.app.readers.values import clean_text
from rlboard.naming.names import simple
from rlboard.rundir.checkpoints import Checkpoint
from rlboard.scores import ScoreSummary
from rlboard.spec.metrics import pct_oracle
from rlboard.usercode.record import UNRECORDED

CodeMerges = Mapping[tuple[str, str, str], str]
"""For a kind (`env` or `algorithm`), a name and a version of the code: the version that it counts as."""

_SHOWN = [name for name in Description.__struct_fields__ if name in Run.__dataclass_fields__]


def _merged(merges: CodeMerges, kind: str, name: str | None, version: str | None) -> str | None:
    """The version of code that one counts as, after the user's merges."""
    same_as = merges.get((kind, name or "", version or UNRECORDED), version)
    return None if same_as == UNRECORDED else same_as


def _best_checkpoint(best: Checkpoint | None) -> BestCheckpoint | None:
    if best is None:
        return None
    return BestCheckpoint(**{name: getattr(best, name) for name in BestCheckpoint.__dataclass_fields__})


def _generalisation(best: Checkpoint | None) -> Generalisation | None:
    if best is None or best.seen_return is None or best.test_return is None:
        return None
    return Generalisation(best.seen_return, best.test_return, best.seen_return - best.test_return)


def _with_test_of_best(summary: ScoreSummary, description: Description) -> ScoreSummary:
    """Use the test of the present best weights. After an extension, the logged one may be of others."""
    best = description.best
    if not description.can.train or best is None or summary.scores["test"] == best.test_return:
        return summary
    return replace(summary, scores=summary.scores | {"test": best.test_return})


def _evaluations(description: Description) -> list[NamedScore]:
    """One score for each name: that of the best weights, or else an `outdated` one with no values."""
    best = description.best.sha256 if description.best else ""
    found = {}
    for score in sorted(description.evaluations, key=lambda score: score.sha256 == best):
        is_current = score.sha256 == best
        found[score.name] = score if is_current else dataclasses.replace(score, state="outdated", scores={})
    return [found[name] for name in sorted(found)]


def _named(description: Description, edits: Mapping[str, Any]) -> Naming | None:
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
    """A run's group members: the whole run, and then its part before each extension.

    `edits` are the user's name, tags and notes.
    """
    edits = {**whole.edits, **edits}
    parts: list[GroupMember] = []

    def member(description: Description, summary: ScoreSummary, until: int | None) -> GroupMember:
        env, env_code, algorithm_code = description.env, None, None
        if description.can.name_its_code:
            env_code = _merged(merges, "env", env, description.code.environment)
            algorithm_code = _merged(merges, "algorithm", description.algorithm, description.code.algorithm)
        settings = configuration(description, algorithm_code)
        if test_code := description.code.test_environment:
            test_code = settings["test_code"] = _merged(merges, "env", env, test_code)
        group = original = group_id(run_id, description, settings, env_code, fresh=False)
        # The study that ends a sweep is planned where groups are not known, and names only the sweep.
        confirms = description.confirms or (original if description.confirms_sweep else None)
        if confirms:
            group = group_id(run_id, description, settings, env_code, fresh=True)
        step = until or metrics.last_step
        earlier_code = description.earlier_code
        other_tasks = [left for code, left in earlier_code if _merged(merges, "env", env, code) != env_code]
        since = max((step if left is None else left for left in other_tasks), default=None)
        if since is not None:
            summary = metrics.summarise(points, whole.own_format, until, since)
        if None in other_tasks and (best := description.best):
            # Its weights still have the old task's scores, until a worker takes it up.
            description = replace(description, best=Checkpoint(best.step, best.size, best.sha256))
        summary = _with_test_of_best(summary, description)
        oracle = summary.oracles.get("final")
        fields: dict[str, Any] = {name: getattr(description, name) for name in _SHOWN} | {
            "id": run_id,
            "group": group,
            "confirms": confirms,
            "earlier_groups": [part.run.group for part in parts] if until is None else [],
            "step": step,
            "metric": summary.metric,
            "scores": summary.scores,
            "oracle_return": oracle,
            "pct_oracle": pct_oracle(summary.scores["final"], oracle),
            "keys": sorted(metrics.series_ids),
            "aliases": description.logged_as | metrics.aliases,
            "step_key": metrics.step_key,
            "step_unit": metrics.step_unit,
            "best": _best_checkpoint(description.best),
            "generalisation": _generalisation(description.best),
            "evaluations": _evaluations(description),
            "path": clean_text(path),
        }
        may_train = description.state == "unknown" and (description.steps is None or step < description.steps)
        return GroupMember(
            run=Run(**{**fields, **edits}),
            summary=summary,
            settings=settings,
            env_code=env_code,
            configuration=original,
            until=until,
            since=since,
            named=_named(description, edits),
            is_writing=may_train and time.time() < metrics.writing_until,
            confirms_sweep=description.confirms_sweep,
            test_code=test_code,
            origin=_origin(description, metrics),
        )

    for part in whole.parts:
        then = asdict(part) | {"state": "finished", "error": None, "traceback": None}
        del then["until"]
        until = part.until or metrics.last_step
        if until < (part.steps or 0):
            then["stop_reason"] = whole.first_stop_reason
        summary = metrics.summarise(points, whole.own_format, until)
        parts.append(member(replace(whole, **then), summary, until))
    return [member(whole, metrics.summary, None), *parts]
