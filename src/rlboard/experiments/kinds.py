"""The kinds of experiment. Each is imported when a supervisor first has one to advance."""

import pkgutil
from typing import Any

from rlboard.experiments.protocol import Kind

KINDS = {
    "sweeps": "rlboard.search.advance:SWEEP",
    "studies": "rlboard.study.advance:STUDY",
}
"""Where each `Kind` is, by the folder that holds its records."""


def kind_in(folder: str) -> Kind[Any]:
    kind: Kind[Any] = pkgutil.resolve_name(KINDS[folder])
    return kind
