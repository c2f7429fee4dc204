"""What the templates need to show a page's filters and scoring, and to pass them on in links."""

import dataclasses
from collections.abc import Collection
from typing import Any

from rlboard.app.index.runs import Run
from rlboard.app.web.pages.drawing import metric_choices
from rlboard.queries import RunQuery, Scoring

_MOST_TAGS = 200


def filter_values(runs: Collection[Run], query: RunQuery, scoring: Scoring) -> dict[str, Any]:
    """`runs` are those whose tags and metrics can be chosen."""
    tags = sorted({tag for run in runs for tag in run.tags})[:_MOST_TAGS]
    return {
        "filters": query.given(),
        # A chart names its groups, so it needs only the filters that choose among a group's runs.
        "curve_filters": dataclasses.replace(query, env=None, no_env=False, task=None).given(),
        "scoring": scoring,
        "selection": query.given() | scoring.given(),
        "tags": {"": "any"} | {tag: tag for tag in (*tags, query.tag) if tag},
        "rankings": metric_choices(runs, scoring.rank_by) | {"": "the return"},
    }
