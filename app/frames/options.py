"""The keywords of `read_runs` and `read_metrics`."""

from collections.abc import Mapping
from typing import Any

from rlboard.queries import RunQuery, Scoring, parse_keywords
from rlboard.spec.run import KeyChoice


def parse_options(options: Mapping[str, Any]) -> tuple[RunQuery, Scoring, dict[str, str]]:
    """Split keywords into the filters, the scoring, and the choice of keys for other tools' tables."""
    query, scoring, keys = parse_keywords(options, KeyChoice.model_fields)
    return query, scoring, KeyChoice.parse(keys).model_dump(exclude_none=True)
