"""Reading the run folders for a command, and telling of what was not read."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rlboard.cli.key_options import KeyOptions, option_name
from rlboard.cli.options import data_folder
from rlboard.cli.output import progress_bar, tell
from rlboard.errors import InvalidInput
from rlboard.queries import RunQuery

if TYPE_CHECKING:
    from rlboard.app.services.workspace import Workspace

Dirs = Annotated[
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
    """A refusal names the option, where it would have named the API's field."""
    try:
        yield
    except InvalidInput as error:
        first, *more = ((option_name(field), cause) for field, cause in error.problems)
        raise InvalidInput(*first, more) from error


@contextmanager
def opened(data: Path | None, dirs: list[Path] | None, keys: KeyOptions) -> Iterator["Workspace"]:
    from rlboard.app.services.default_keys import check_default_keys
    from rlboard.app.services.workspace import Workspace

    usual = [
        path
        for path in (Path("experiments"), *sorted(Path("results").glob("*/experiments")))
        if path.exists()
    ]
    with closing(
        Workspace(data_folder(data), dirs or usual, own_runs=not dirs, keys=keys.given())
    ) as workspace:
        with progress_bar() as bar:
            workspace.index.scan(lambda found: bar.track(found, description="reading runs"))
        with keys_as_options():
            check_default_keys(workspace.index, keys.given())
        yield workspace


def tell_of_skipped(workspace: "Workspace") -> None:
    """Routine notes matter only where they may be why nothing was found."""
    has_runs = bool(workspace.index.runs())
    found = chain.from_iterable(workspace.index.finder.skipped.values())
    skipped = [each for each in found if not (has_runs and each.is_routine) and os.path.lexists(each.path)]
    skipped.sort(key=lambda each: (each.is_routine, not each.is_table))
    named = skipped[: _NAMED_BESIDE_RUNS if has_runs else _NAMED_WITHOUT_RUNS]
    for each in named:
        tell(f"Skipped {each.path}: {each.reason}")
    if more := len(skipped) - len(named):
        tell(f"Skipped {more:,} more; `rlboard folders` lists them all, with each table's first rows.")
    elif any(each.is_table for each in skipped):
        tell("`rlboard folders` shows a table's first rows; --step-key and --return-key name its columns.")


@contextmanager
def scanned(
    data: Path | None, dirs: list[Path] | None, wanted: RunQuery, keys: KeyOptions
) -> Iterator["Workspace"]:
    from rlboard.spec.validation import unknown

    with opened(data, dirs, keys) as workspace:
        runs = workspace.index.runs()
        if not runs:
            searched = dirs or [workspace.data.runs, Path("experiments"), Path("results/*/experiments")]
            tell(f"No runs were found in {', '.join(map(str, searched))}.")
        elif wanted.env and wanted.env not in (envs := {run.env for run in runs if run.env}):
            tell(f"--env: {unknown('environment', wanted.env, sorted(envs))}")
        elif wanted.tag and wanted.tag not in (tags := {tag for run in runs for tag in run.tags}):
            tell(f"--tag: {unknown('tag', wanted.tag, sorted(tags))}")
        elif troubled := sum(bool(run.warnings) for run in runs):
            tell(f"{troubled} of {len(runs)} runs have warnings; `rlboard list` shows them.")
        tell_of_skipped(workspace)
        yield workspace
