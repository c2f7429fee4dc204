"""Reading the run folders for a command, and reporting the files that were not read."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rlboard.cli.options import data_folder
from rlboard.cli.output import progress_bar, tell
from rlboard.cli.query_options import KeyOptions, option_name
from rlboard.errors import InvalidInput
from rlboard.queries import RunQuery

if TYPE_CHECKING:
    from rlboard.app.services.workspace import Workspace

DirsOption = Annotated[
    list[Path] | None,
    typer.Option(
        "--dir",
        "--experiments-dir",
        exists=True,
        file_okay=False,
        show_default="the data folder, experiments/ and results/*/experiments/",
        help="A folder to search for runs; repeatable.",
    ),
]

_NAMED_BESIDE_RUNS, _NAMED_WITHOUT_RUNS = 3, 20


@contextmanager
def keys_as_options() -> Iterator[None]:
    """Reword errors to name the option, such as `--step-key`, instead of the API's field."""
    try:
        yield
    except InvalidInput as error:
        first, *more = ((option_name(field), cause) for field, cause in error.problems)
        raise InvalidInput(*first, more) from error


@contextmanager
def open_scanned(data: Path | None, dirs: list[Path] | None, keys: KeyOptions) -> Iterator["Workspace"]:
    """Open a workspace on `dirs`, or on the usual folders, and read all of its runs."""
    from rlboard.app.services.folders.key_checks import check_default_keys
    from rlboard.app.services.workspace import Workspace

    usual = [Path("experiments"), *sorted(Path("results").glob("*/experiments"))]
    watched = dirs or [path for path in usual if path.exists()]
    with closing(Workspace(data_folder(data), watched, own_runs=not dirs, keys=keys.given())) as workspace:
        with progress_bar() as bar:
            workspace.index.scan(lambda found: bar.track(found, description="reading runs"))
        with keys_as_options():
            check_default_keys(workspace.index, keys.given())
        yield workspace


def report_skipped(workspace: "Workspace") -> None:
    """Name the first few skipped files. Routine ones are named only if no run was found at all."""
    has_runs = bool(workspace.index.runs())
    found = chain.from_iterable(workspace.index.finder.skipped.values())
    skipped = [file for file in found if not (has_runs and file.is_routine) and os.path.lexists(file.path)]
    skipped.sort(key=lambda file: (file.is_routine, not file.is_table))
    named = skipped[: _NAMED_BESIDE_RUNS if has_runs else _NAMED_WITHOUT_RUNS]
    for file in named:
        tell(f"Skipped {file.path}: {file.reason}")
    if more := len(skipped) - len(named):
        tell(f"Skipped {more:,} more; `rlboard folders` lists them all, with each table's first rows.")
    elif any(file.is_table for file in skipped):
        tell("`rlboard folders` shows a table's first rows; --step-key and --return-key name its columns.")


@contextmanager
def open_for_query(
    data: Path | None, dirs: list[Path] | None, wanted: RunQuery, keys: KeyOptions
) -> Iterator["Workspace"]:
    """Open a scanned workspace, and warn of whatever may explain an empty or incomplete answer."""
    from rlboard.app.analytics.filters.hints import unknown_filter_hint

    with open_scanned(data, dirs, keys) as workspace:
        runs = list(workspace.index.snapshot(wanted.project).runs.values())
        if not workspace.index.project_names:
            searched = dirs or [workspace.data.runs, Path("experiments"), Path("results/*/experiments")]
            tell(f"No runs were found in {', '.join(map(str, searched))}.")
        elif hint := unknown_filter_hint(workspace.index, wanted):
            tell(f"--{hint[0]}: {hint[1]}")
        elif troubled := sum(bool(run.warnings) for run in runs):
            tell(f"{troubled} of {len(runs)} runs have warnings; `rlboard list` shows them.")
        report_skipped(workspace)
        yield workspace
