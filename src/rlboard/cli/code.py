"""`code`: the versions of the user's code that runs have trained on."""

from enum import StrEnum
from typing import Annotated

import typer

from rlboard.cli.connecting import connect
from rlboard.cli.options import DataOption, Format, FormatOption, UrlOption
from rlboard.cli.output import print_records
from rlboard.errors import InvalidInput

_COLUMNS = ("kind", "name", "version", "same_as", "runs", "first_used", "commit")


class CodeAction(StrEnum):
    """The subcommands of `code`."""

    LIST = "list"
    MERGE = "merge"
    SPLIT = "split"


def code(
    action: Annotated[CodeAction, typer.Argument(help="What to do with them.")] = CodeAction.LIST,
    versions: Annotated[list[str] | None, typer.Argument(metavar="[VERSION]...", show_default=False)] = None,
    env: Annotated[str | None, typer.Option(help="The environment whose code it is.")] = None,
    algorithm: Annotated[str | None, typer.Option(help="The plug-in whose code it is.")] = None,
    url: UrlOption = None,
    data: DataOption = None,
    output: FormatOption = Format.TABLE,
) -> None:
    """List the versions of your code, merge those whose difference does not matter, or split them again."""
    if action is CodeAction.LIST and versions:
        raise InvalidInput("VERSION", "goes with merge or split")
    with connect(url, data) as client:
        if action is CodeAction.LIST:
            found = client.code_versions()
        else:
            regroup = client.merge_code if action is CodeAction.MERGE else client.split_code
            found = regroup(versions or [], env=env, algorithm=algorithm)
    owners = {("env", env), ("algorithm", algorithm)}
    if env or algorithm:
        found = [version for version in found if (version["kind"], version["name"]) in owners]
    print_records(found, output, _COLUMNS)
