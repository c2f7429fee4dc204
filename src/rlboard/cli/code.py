"""`code`: the versions of the user's code that runs have trained on."""

from contextlib import ExitStack, closing
from enum import StrEnum
from typing import Annotated, Any

import msgspec
import typer

from rlboard.cli.connecting import connect
from rlboard.cli.options import DataOption, Format, FormatOption, UrlOption, data_folder
from rlboard.cli.output import print_records
from rlboard.errors import InvalidInput

_COLUMNS = ("kind", "name", "version", "same_as", "runs", "first_used", "commit")


class Action(StrEnum):
    LIST = "list"
    MERGE = "merge"
    SPLIT = "split"


def code(
    action: Annotated[Action, typer.Argument(help="What to do with them.")] = Action.LIST,
    versions: Annotated[list[str] | None, typer.Argument(metavar="[VERSION]...", show_default=False)] = None,
    env: Annotated[str | None, typer.Option(help="The environment whose code it is.")] = None,
    algorithm: Annotated[str | None, typer.Option(help="The plug-in whose code it is.")] = None,
    url: UrlOption = None,
    data: DataOption = None,
    output: FormatOption = Format.TABLE,
) -> None:
    """List the versions of your code, merge those whose difference does not matter, or split them again."""
    from rlboard.app.services import code_versions as service
    from rlboard.app.services.workspace import Workspace

    if action is Action.LIST and versions:
        raise InvalidInput("VERSION", "goes with merge or split")
    order = {"env": env, "algorithm": algorithm, "versions": versions or []}
    with ExitStack() as stack:
        found: list[Any]
        if client := connect(stack, url, data, by_default=not data_folder(data).runs.is_dir()):
            regroup = client.merge_code if action is Action.MERGE else client.split_code
            if action is Action.LIST:
                found = client.code_versions()
            else:
                found = regroup(versions or [], env=env, algorithm=algorithm)
        else:
            workspace = stack.enter_context(closing(Workspace(data_folder(data))))
            workspace.index.scan()
            if action is not Action.LIST:
                change = service.merge_versions if action is Action.MERGE else service.split_versions
                change(workspace, service.Versions.parse(order))
            found = msgspec.to_builtins(service.code_versions(workspace))
    owners = {("env", env), ("algorithm", algorithm)}
    shown = [each for each in found if not (env or algorithm) or (each["kind"], each["name"]) in owners]
    print_records(shown, output, _COLUMNS)
