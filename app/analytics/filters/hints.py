"""Why a query finds nothing, where it names something that no run has."""

from rlboard.app.analytics.projects import unknown_project_hint
from rlboard.app.index.index import Index
from rlboard.queries import RunQuery
from rlboard.spec.validation import unknown


def unknown_filter_hint(index: Index, query: RunQuery) -> tuple[str, str] | None:
    """The field and the cause, if no run has the query's project, environment or tag."""
    runs = index.snapshot(query.project).runs.values()
    if hint := unknown_project_hint(query.project, index.project_names):
        return "project", hint
    if query.env and query.env not in (envs := {run.env for run in runs if run.env}):
        return "env", unknown("environment", query.env, sorted(envs))
    if query.tag and query.tag not in (tags := {tag for run in runs for tag in run.tags}):
        return "tag", unknown("tag", query.tag, sorted(tags))
    return None
