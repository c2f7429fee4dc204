"""`folders`: what was skipped, and the choice of columns for tables that no rule knows."""

import os
from contextlib import AbstractContextManager, closing
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rlboard.cli.key_options import KeyOptions, option_name
from rlboard.cli.options import DataOption, Format, FormatOption, data_folder
from rlboard.cli.output import print_records, print_table, printable, tell
from rlboard.cli.query_options import with_query_options
from rlboard.cli.scanning import Dirs, keys_as_options, opened
from rlboard.errors import InvalidInput

if TYPE_CHECKING:
    from rlboard.app.services.workspace import Workspace

_PREVIEWED = (
    "name",
    "env",
    "seed",
    "algorithm",
    "configuration",
    "points",
    "step",
    "step_unit",
    "final_return",
)


class Action(StrEnum):
    SKIPPED = "skipped"
    PREVIEW = "preview"
    KEEP = "keep"
    CHOICES = "choices"
    FORGET = "forget"


def _skipped(workspace: "Workspace") -> list[dict[str, Any]]:
    from rlboard.app.index.preview.table_head import TableHead, read_head
    from rlboard.app.services.folders import watched_folders
    from rlboard.app.services.tables import known_tables

    tables, records = known_tables(workspace.index), []
    for folder in watched_folders(workspace, None):
        for each in folder.skipped:
            head = read_head(each.table, tables[each.table]) if each.table in tables else TableHead()
            start = {"columns": head.columns, "rows": head.rows, "lines": head.lines}
            records.append({"folder": folder.path, **vars(each), **start})
    return records


def _print_skipped(workspace: "Workspace", output: Format) -> None:
    records = _skipped(workspace)
    if output is not Format.TABLE:
        print_records(records, output, ("folder", "path", "reason"))
        return
    for each in records:
        print(printable(f"{os.path.normpath(os.path.join(each['folder'], each['path']))}: {each['reason']}"))
        if each["columns"]:
            print_table(each["columns"], each["rows"])
        for line in each["lines"]:
            print(f"  {printable(line)}")
        if each["table"]:
            print()
    if not records:
        tell("Nothing was skipped.")
    elif any(each["columns"] for each in records):
        tell("To try a choice of columns: rlboard folders preview TABLE --step-key KEY --return-key KEY")


def _print_preview(workspace: "Workspace", path: str, keys: KeyOptions, output: Format) -> None:
    from rlboard.app.services.key_choices import preview_table
    from rlboard.spec.run import KeyChoice

    with keys_as_options():
        table = preview_table(workspace, path, KeyChoice.parse(keys.given()))
    if output is Format.TABLE and table.columns:
        print_table(table.columns, table.rows)
        print()
    print_records(table.runs, output, _PREVIEWED)
    if table.reason:
        tell(f"It is not read: {table.reason}.")
    for warning in dict.fromkeys(warning for run in table.runs for warning in run.warnings):
        tell(warning)
    if table.total > len(table.runs):
        tell(f"These are the first {len(table.runs)} of {table.total:,} runs.")
    if table.partial:
        tell("Only the first megabyte was read, so there may be more runs and points.")


def _keep(workspace: "Workspace", path: str, keys: KeyOptions) -> None:
    from rlboard.app.services.key_choices import choose_for_path
    from rlboard.spec.run import KeyChoice

    with keys_as_options():
        choose_for_path(workspace, path, KeyChoice.parse(keys.given()))
    tell(f"Kept in {workspace.data.path}, for its server and for commands.")


def _list_or_forget(data: Path | None, forgotten: str | None, output: Format) -> None:
    from rlboard.app.services.key_choices import forget_choice
    from rlboard.app.services.workspace import Workspace

    with closing(Workspace(data_folder(data), own_runs=False)) as workspace:
        if forgotten:
            is_kept = forgotten in workspace.key_choices
            forget_choice(workspace, forgotten if is_kept else os.path.abspath(forgotten))
        _print_choices(workspace, output)


def _print_choices(workspace: "Workspace", output: Format) -> None:
    from rlboard.app.services.key_choices import kept_choices

    print_records(kept_choices(workspace), output, ("scope", *vars(KeyOptions())))


def _around(data: Path | None, dirs: list[Path] | None, path: Path) -> AbstractContextManager["Workspace"]:
    """Only named folders are searched, since a table's own may be as large as the user's home."""
    from rlboard.app.services.workspace import Workspace

    if dirs:
        return opened(data, dirs, KeyOptions())
    return closing(Workspace(data_folder(data), [path if path.is_dir() else path.parent], own_runs=False))


def _check_usage(action: Action, path: str | None, dirs: list[Path] | None, keys: KeyOptions) -> None:
    if bool(path) != (action in (Action.PREVIEW, Action.KEEP, Action.FORGET)):
        raise InvalidInput("PATH", "goes with preview, keep and forget, and they need it")
    if action is Action.KEEP and not keys.given():
        raise InvalidInput("", "give the keys to keep, such as --step-key and --return-key")
    if action in (Action.CHOICES, Action.FORGET):
        if unused := [*map(option_name, keys.given()), *(["--dir"] if dirs else [])]:
            raise InvalidInput(unused[0], f"cannot go with {action}")
    elif path and not os.path.exists(path):
        raise InvalidInput("PATH", f"there is no {path}")


@with_query_options
def folders(
    keys: KeyOptions,
    action: Annotated[Action, typer.Argument(help="What to print or do.")] = Action.SKIPPED,
    path: Annotated[
        str | None, typer.Argument(metavar="[PATH]", help="A table, or a folder.", show_default=False)
    ] = None,
    dirs: Dirs = None,
    data: DataOption = None,
    output: FormatOption = Format.TABLE,
) -> None:
    """List what was skipped and why; or preview, keep, list and forget choices of a table's columns."""
    _check_usage(action, path, dirs, keys)
    if action in (Action.CHOICES, Action.FORGET):
        _list_or_forget(data, path, output)
    elif path is None:
        with opened(data, dirs, keys) as workspace:
            _print_skipped(workspace, output)
    else:
        whole = Path(os.path.abspath(path))
        with _around(data, dirs, whole) as workspace:
            if action is Action.PREVIEW:
                _print_preview(workspace, str(whole), keys, output)
            else:
                _keep(workspace, str(whole), keys)
                _print_choices(workspace, output)
