"""Telling how to settle rows that are too close to call."""

import json
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from rlboard.cli.output import tell


def tell_ties(ties: Iterable[Mapping[str, Any]], data: Path | None, url: str | None = None) -> None:
    """Print each tie's study, or the commands that start one where this command looked."""
    where = shlex.join(["--url", url] if url else ["--data", str(data)] if data else [])
    for tie in ties:
        rows = " against ".join(row["label"] for row in tie["rows"])
        if tie["study"]:
            tell(f"A study has {rows}: rlboard studies {tie['study']} {where}".rstrip())
        elif tie["spec"]:
            tell(" ".join([f"A study would settle {rows}.", *tie["notes"], "Add --dry-run for its cost."]))
            spec = shlex.quote(json.dumps(tie["spec"]))
            tell(f"  printf %s {spec} > settle.json && rlboard submit settle.json {where}".rstrip())
        else:
            tell(" ".join([f"No study can settle {rows}.", *tie["notes"]]))
