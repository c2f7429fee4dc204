"""`code`: the versions of the user's code that runs have trained on."""

from enum import StrEnum
from typing import Annotated, Any

import typer

from rlboard.cli.connecting import connect
from rlboard.cli.options import DataOption, Format, FormatOption, ProjectOption, UrlOption
from rlboard.cli.output import print_records, tell, telling_warnings
from rlboard.errors import InvalidInput

_COLUMNS = ("kind", "name", "version", "same_as", "runs", "first_used", "commit")


class CodeAction(StrEnum):
    """The subcommands of `code`."""

    LIST = "list"
    DIFF = "diff"
    MERGE = "merge"
    SPLIT = "split"


def _print_diff(diff: dict[str, Any], output: Format) -> None:
    if output is not Format.TABLE:
        print_records(diff["files"], output, ("name", "kind", "change", "diff", "note"))
        return
    for file in diff["files"]:
        note = file["note"] and f"{file['name']} ({file['change']}): {file['note']}"
        text = "\n".join(filter(None, [file["diff"], note]))
        # The code is text, and must not steer the terminal.
        print("".join(letter if letter.isprintable() or letter in "\n\t" else "?" for letter in text))
    if not diff["files"]:
        tell(f"{diff['a']} and {diff['b']} have the same code and data.")


def code(
    action: Annotated[CodeAction, typer.Argument(help="What to do with them.")] = CodeAction.LIST,
    versions: Annotated[list[str] | None, typer.Argument(metavar="[VERSION]...", show_default=False)] = None,
    env: Annotated[str | None, typer.Option(help="The environment whose code it is.")] = None,
    algorithm: Annotated[str | None, typer.Option(help="The plug-in whose code it is.")] = None,
    project: ProjectOption = None,
    url: UrlOption = None,
    data: DataOption = None,
    output: FormatOption = Format.TABLE,
) -> None:
    """List the versions of your code, diff two, merge those that are as good as the same, or split them.

    `diff` takes two versions, or the ids of two runs or groups.
    """
    if action is CodeAction.DIFF:
        if len(versions or ()) != 2 or not versions:
            raise InvalidInput("VERSION", "diff needs two: versions of code, or the ids of runs or groups")
        if env or algorithm:
            raise InvalidInput("--env" if env else "--algorithm", "does not go with diff")
        with telling_warnings(), connect(url, data) as client:
            _print_diff(client.code_diff(versions[0], versions[1], project), output)
        return
    if project and action is not CodeAction.LIST:
        raise InvalidInput("--project", f"does not go with {action}, which holds for every project")
    if action is CodeAction.LIST and versions:
        raise InvalidInput("VERSION", "goes with diff, merge or split")
    with telling_warnings(), connect(url, data) as client:
        if action is CodeAction.LIST:
            found = client.code_versions(project)
        else:
            regroup = client.merge_code if action is CodeAction.MERGE else client.split_code
            found = regroup(versions or [], env=env, algorithm=algorithm)
    owners = {("env", env), ("algorithm", algorithm)}
    if env or algorithm:
        found = [version for version in found if (version["kind"], version["name"]) in owners]
    print_records(found, output, _COLUMNS)
