"""The metrics of a run of Sacred: `metrics.json`, or PyMARL's `info.json`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rlboard.app.readers.formats.keyed_series import KeySteps
from rlboard.app.readers.formats.sacred_json import read_info, read_metrics
from rlboard.app.readers.formats.whole_files import read_whole
from rlboard.app.readers.protocol import Batch, Curves, Reading, Series

INFO = "info.json"


def read_sacred(reading: Reading, cursor: Any) -> Iterator[Batch]:
    [name] = reading.source.files
    problems: list[str] = []

    def parse(path: Path) -> dict[str, Series]:
        curves, steps = Curves(), KeySteps()
        for key, points in (read_info if name.lower() == INFO else read_metrics)(path, problems).items():
            steps.add(key, points, curves, problems)
        return curves.series

    batch = read_whole(reading, parse, "step")
    batch.warnings = [f"{name} {problem}" for problem in problems]
    yield batch
