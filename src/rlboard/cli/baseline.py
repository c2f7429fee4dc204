"""`rlboard baseline`: scoring random play or a rule on the episodes that a task's runs are tested on."""

from contextlib import ExitStack, closing
from operator import methodcaller
from pathlib import Path
from typing import Annotated, Any

import typer

from rlboard.cli.connecting import AnyClient
from rlboard.cli.options import (
    DataOption,
    Format,
    FormatOption,
    ImportOption,
    NewProjectOption,
    UrlOption,
    WaitOption,
    apply_setting,
    data_folder,
    parse_setting,
)
from rlboard.cli.output import output_to_stderr, print_records, tell, telling_warnings
from rlboard.cli.submitting import submitting
from rlboard.cli.waiting import require_finished
from rlboard.errors import InvalidInput
from rlboard.projects import NO_PROJECT, with_default_project, with_project

Record = dict[str, Any]
_COLUMNS = ("id", "name", "env", "state", "scores.final", "scores.test")


def _fields_of_file(path: Path, imports: list[str]) -> Record:
    """A baseline's own spec, or the task of a run's spec or of a sweep's `base`."""
    from rlboard.spec.baseline import task_of_spec
    from rlboard.spec.files import read_spec
    from rlboard.usercode.registrations import import_and_note

    fields = read_spec(path)
    if "policy" in fields:
        return fields
    if "base" in fields:
        if any(name.startswith(("env_kwargs.", "evaluation.")) for name in fields.get("space") or ()):
            raise InvalidInput(str(path), "is a sweep over several tasks; name one of its runs with --like")
        fields = with_project(fields["base"], fields.get("project"))
    if "algorithm" not in fields:
        return fields
    with output_to_stderr():
        # The spec's algorithm may be a plug-in, with presets of its own.
        import_and_note(imports)
    return task_of_spec(fields)


def _tell_results(client: AnyClient, run: Record) -> None:
    """Print the baseline's warnings, and the verdict of its board's leader against it, if there is one."""
    for warning in run["warnings"]:
        tell(warning)
    for board in client.leaderboard(run["env"], project=run["project"] or NO_PROJECT)["boards"]:
        for verdict in board["baselines"]:
            if run["group"] in (verdict["baseline"], verdict["group"]):
                tell(verdict["text"])


def baseline(
    spec: Annotated[
        Path | None,
        typer.Argument(metavar="[SPEC]", help="A run's spec, whose task is used.", show_default=False),
    ] = None,
    policy: Annotated[
        str | None, typer.Option(help="random, or module:function from an observation to an action.")
    ] = None,
    env: Annotated[str | None, typer.Option(help="A Gymnasium or PettingZoo id, or module:Class.")] = None,
    like: Annotated[str | None, typer.Option(metavar="RUN", help="A run whose task is used.")] = None,
    name: Annotated[
        str | None, typer.Option(help="Its label on the board. The default is the policy.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="A field such as env_kwargs.size or info.cost."),
    ] = None,
    project: NewProjectOption = None,
    url: UrlOption = None,
    wait: WaitOption = False,
    imports: ImportOption = None,
    data: DataOption = None,
    output: FormatOption = Format.TABLE,
) -> None:
    """Score random play or a rule, for a paired verdict against trained runs.

    To play the runs' own episodes, give their spec file, or --like and one of them. With --url, or if the
    data folder is served, it is queued. Otherwise it is scored at once, in the foreground.
    """
    from rlboard.polling import wait_for
    from rlboard.rundir.address import find_server

    fields = _fields_of_file(spec, imports or []) if spec else {}
    given = {"policy": policy, "env": env, "like": like, "name": name}
    fields |= {key: value for key, value in given.items() if value is not None}
    for setting in settings or ():
        key, value = parse_setting(setting)
        apply_setting(fields, key.split("."), key, value)
    fields, folder = with_default_project(with_project(fields, project)), data_folder(data)
    with ExitStack() as stack:
        client: AnyClient
        if url or find_server(folder):
            with telling_warnings():
                client, runs = stack.enter_context(
                    submitting(fields, methodcaller("baseline", fields), url, data, imports)
                )
            runs = wait_for(client.run, runs) if wait else runs
        else:
            from rlboard.cli.foreground_client import ForegroundClient

            client = stack.enter_context(closing(ForegroundClient(folder, imports or ())))
            runs, wait = client.baseline(fields), True
        print_records(runs, output, _COLUMNS)
        if wait:
            require_finished(runs)
            _tell_results(client, runs[0])
