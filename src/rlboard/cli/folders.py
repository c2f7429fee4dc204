"""`folders`: listing what was skipped, and choosing the columns of tables that are not recognised."""

import os
from contextlib import AbstractContextManager, closing
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rlboard.cli.options import DataOption, Format, FormatOption, data_folder
from rlboard.cli.output import print_records, print_table, printable, tell
from rlboard.cli.query_options import KeyOptions, option_name, with_query_options
from rlboard.cli.scanning import DirsOption, keys_as_options, open_scanned
from rlboard.errors import InvalidInput

if TYPE_CHECKING:
    from rlboard.app.services.folders.key_choices import TablePreview
    from rlboard.app.services.workspace import Workspace

_IDENTITY = ("name", "env", "seed", "algorithm", "configuration")
_PREVIEW_COLUMNS = (*_IDENTITY, "points", "step", "step_unit", "final_return")


class FolderAction(StrEnum):
    """The subcommands of `folders`."""

    SKIPPED = "skipped"
    PREVIEW = "preview"
    KEEP = "keep"
    CHOICES = "choices"
    FORGET = "forget"


def _skipped_records(workspace: "Workspace") -> list[dict[str, Any]]:
    from rlboard.app.index.preview.table_head import TableHead, read_head
    from rlboard.app.services.folders.folders import watched_folders
    from rlboard.app.services.folders.tables import known_tables

    tables, records = known_tables(workspace.index), []
    for folder in watched_folders(workspace, None):
        for skipped in folder.skipped:
            head = read_head(skipped.table, tables[skipped.table]) if skipped.table in tables else TableHead()
            start = {"columns": head.columns, "rows": head.rows, "lines": head.lines}
            records.append({"folder": folder.path, **vars(skipped), **start})
    return records


def _print_skipped(workspace: "Workspace", output: Format) -> None:
    records = _skipped_records(workspace)
    if output is not Format.TABLE:
        print_records(records, output, ("folder", "path", "reason"))
        return
    for skipped in records:
        path = os.path.normpath(os.path.join(skipped["folder"], skipped["path"]))
        print(printable(f"{path}: {skipped['reason']}"))
        if skipped["columns"]:
            print_table(skipped["columns"], skipped["rows"])
        for line in skipped["lines"]:
            print(f"  {printable(line)}")
        if skipped["table"]:
            print()
    if not records:
        tell("Nothing was skipped.")
    elif any(skipped["columns"] for skipped in records):
        tell("To try a choice of columns: rlboard folders preview TABLE --step-key KEY --return-key KEY")


def _print_preview(table: "TablePreview", output: Format) -> None:
    if output is Format.TABLE and table.columns:
        print_table(table.columns, table.rows)
        print()
    print_records(table.runs, output, _PREVIEW_COLUMNS)
    if table.reason:
        tell(f"The table is not read: {table.reason}.")
    for warning in dict.fromkeys(warning for run in table.runs for warning in run.warnings):
        tell(warning)
    if table.total > len(table.runs):
        tell(f"These are the first {len(table.runs)} of {table.total:,} runs.")
    if table.partial:
        tell("Only the first megabyte was read, so there may be more runs and points.")


def _open_around(
    data: Path | None, dirs: list[Path] | None, path: str | None
) -> AbstractContextManager["Workspace"]:
    """Open a workspace that holds `path`. Only `dirs` are scanned, since its folder may be a whole home."""
    from rlboard.app.services.workspace import Workspace

    if dirs:
        return open_scanned(data, dirs, KeyOptions())
    watched = [Path(path if os.path.isdir(path) else os.path.dirname(path))] if path else []
    return closing(Workspace(data_folder(data), watched, own_runs=False))


def _check_usage(action: FolderAction, path: str | None, dirs: list[Path] | None, keys: KeyOptions) -> None:
    if bool(path) != (action in (FolderAction.PREVIEW, FolderAction.KEEP, FolderAction.FORGET)):
        raise InvalidInput("PATH", "goes with preview, keep and forget, and they need it")
    if action is FolderAction.KEEP and not keys.given():
        raise InvalidInput("", "give the keys to keep, such as --step-key and --return-key")
    if action in (FolderAction.CHOICES, FolderAction.FORGET):
        if keys.given() or dirs:
            raise InvalidInput(option_name(next(iter(keys.given()), "dir")), f"cannot go with {action}")
    elif path and not os.path.exists(path):
        raise InvalidInput("PATH", f"there is no {path}")


@with_query_options
def folders(
    keys: KeyOptions,
    action: Annotated[FolderAction, typer.Argument(help="What to print or do.")] = FolderAction.SKIPPED,
    path: Annotated[
        str | None, typer.Argument(metavar="[PATH]", help="A table, or a folder.", show_default=False)
    ] = None,
    dirs: DirsOption = None,
    data: DataOption = None,
    output: FormatOption = Format.TABLE,
) -> None:
    """List what was skipped and why; or preview, keep, list and forget choices of a table's columns."""
    _check_usage(action, path, dirs, keys)
    from rlboard.app.services.folders import key_choices
    from rlboard.spec.run import KeyChoice

    if action is FolderAction.SKIPPED:
        with open_scanned(data, dirs, keys) as workspace:
            _print_skipped(workspace, output)
        return
    absolute = os.path.abspath(path or "")
    reads_path = action in (FolderAction.PREVIEW, FolderAction.KEEP)
    with _open_around(data, dirs, absolute if reads_path else None) as workspace, keys_as_options():
        choice = KeyChoice.parse(keys.given())
        if action is FolderAction.PREVIEW:
            _print_preview(key_choices.preview_table(workspace, absolute, choice), output)
            return
        if action is FolderAction.KEEP:
            key_choices.choose_for_path(workspace, absolute, choice)
            tell(f"Kept in {workspace.data.path}, for its server and for commands.")
        elif action is FolderAction.FORGET and path:
            key_choices.forget_choice(workspace, path if path in workspace.key_choices else absolute)
        print_records(key_choices.kept_choices(workspace), output, ("scope", *vars(keys)))
