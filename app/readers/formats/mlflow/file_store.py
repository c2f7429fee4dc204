"""A run in MLflow's file store, `mlruns/EXPERIMENT/RUN`."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlboard.app.readers.files import read_text
from rlboard.app.readers.formats.limits import first_few, is_valid_step
from rlboard.app.readers.formats.mlflow.run_record import MlflowRun, make_run, to_series
from rlboard.app.readers.formats.tail import TOO_LONG, Block, Position, new_lines
from rlboard.app.readers.protocol import Series
from rlboard.app.readers.settings.config_files import read_mapping
from rlboard.app.readers.values import clean_text
from rlboard.spec.validation import quote

MAX_ENTRIES = 20_000
"""The limit on files and folders in each of `metrics`, `params` and `tags`."""
MAX_VALUE_BYTES = 64 << 10


class MetricBlock(NamedTuple):
    """A block of lines from one metric's file."""

    series: Series
    """The points in the file's order, so steps may repeat or fall. A point logged with no step has step 0."""
    end: Position
    restart: bool
    problems: list[str]
    """Phrases to follow the file's name."""


def _parse_plain_lines(lines: list[bytes]) -> NDArray[np.float64] | None:
    """Parse all lines at once, which is several times faster.

    Returns None unless each is three valid numbers.
    """
    if not lines or not lines[0].strip():
        return None
    try:
        points = np.loadtxt(lines, delimiter=" ", comments=None, ndmin=2, encoding="ascii")
    except ValueError:
        return None
    return points if points.shape[1] == 3 and is_valid_step(points[:, 2]).all() else None


def _parse_line(line: bytes) -> tuple[float, float, float]:
    """Parse a line into milliseconds, value and step.

    Before MLflow 1.0 a line had no step. From 3.0 the name and digest of a dataset may follow it.
    """
    match line.split(maxsplit=4):
        case [milliseconds, value]:
            return float(milliseconds), float(value), 0
        case [milliseconds, value, step] | [milliseconds, value, step, _, _]:
            return float(milliseconds), float(value), float(step)
    raise ValueError


def _parse(block: Block) -> tuple[Series, list[str]]:
    lines = block.lines.split(b"\n")
    if (points := _parse_plain_lines(lines)) is not None:
        return to_series(points), []
    rows, numbers = [], []
    for number, line in enumerate(lines, block.first_line):
        if line.strip():
            numbers.append(number)
            try:
                rows.append(_parse_line(line))
            except ValueError:
                rows.append((np.nan, np.nan, np.nan))
    points = np.array(rows, np.float64).reshape(-1, 3)
    good = is_valid_step(points[:, 2])
    problems = [
        f"line {numbers[row]} is not a time, a value and a whole step, and was skipped"
        for row in np.flatnonzero(~good)
    ]
    return to_series(points[good]), first_few(problems)


def new_points(path: Path, position: Position) -> Iterator[MetricBlock]:
    """Yield the points of one metric's file after `position`."""
    # A line that was cut inside its step looks whole, so only the newline shows that one is.
    for block in new_lines(path, position, is_whole=lambda line: False):
        series, problems = _parse(block)
        if block.too_long:
            problems.append(f"line {block.first_line} {TOO_LONG}")
        yield MetricBlock(series, block.end, block.restart, problems)


def key_files(folder: Path) -> dict[str, Path]:
    """Return the files of a run's `metrics`, `params` or `tags`, by key.

    Each `/` in a key makes a subfolder.
    """
    found, waiting, entries = {}, [(folder, "")], 0
    while waiting:
        parent, prefix = waiting.pop()
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(parent) as listing:
            for entry in listing:
                if (entries := entries + 1) > MAX_ENTRIES:
                    raise ValueError(f"{folder.name} has more than {MAX_ENTRIES:,} files and folders")
                key = prefix + clean_text(entry.name)
                if entry.is_dir(follow_symlinks=False):
                    waiting.append((Path(entry.path), f"{key}/"))
                elif entry.name != ".DS_Store":
                    found[key] = Path(entry.path)
    return dict(sorted(found.items()))


def _read_values(folder: Path, problems: list[str]) -> dict[str, str]:
    values = {}
    for key, path in key_files(folder).items():
        try:
            values[key] = read_text(path, MAX_VALUE_BYTES)
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", error)
            problems.append(f"{quote(f'{folder.name}/{key}')} could not be read: {cause}")
    return values


def _experiment_name(folder: Path, problems: list[str]) -> object:
    try:
        return read_mapping(folder / "meta.yaml").get("name")
    except FileNotFoundError:
        pass  # The run was copied out of its experiment.
    except (OSError, ValueError, RecursionError) as error:
        problems.append(f"the experiment's meta.yaml could not be read: {getattr(error, 'strerror', error)}")
    return None


def read_run(folder: Path) -> MlflowRun:
    """Read a run's `meta.yaml`, parameters and tags.

    Raises `OSError` or `ValueError` for a bad `meta.yaml`, which is empty while MLflow rewrites it.
    """
    problems: list[str] = []
    try:
        facts = read_mapping(folder / "meta.yaml")
    except RecursionError as error:
        raise ValueError("it is nested too deeply") from error
    facts["experiment"] = _experiment_name(folder.parent, problems)
    params, tags = _read_values(folder / "params", problems), _read_values(folder / "tags", problems)
    return make_run(facts, params, tags, problems)
