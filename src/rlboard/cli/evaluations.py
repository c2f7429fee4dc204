"""The commands that score finished runs again on one task, and list or delete such evaluations."""

from collections import Counter
from contextlib import ExitStack, closing
from operator import methodcaller
from typing import Annotated, Any

import typer

from rlboard.cli.connecting import AnyClient, connect
from rlboard.cli.options import (
    DataOption,
    Format,
    FormatOption,
    ImportOption,
    ProjectOption,
    UrlOption,
    data_folder,
    parse_json,
    whole_number,
)
from rlboard.cli.output import print_records, print_rows, tell, telling_warnings
from rlboard.errors import InvalidInput, RlboardError

Record = dict[str, Any]


def _json_option(text: str | None, option: str) -> Any:
    return None if text is None else parse_json(text, option)


def _print_scores(runs: list[Record], name: str, output: Format) -> list[str]:
    """Print each run's part in the evaluation, and return a line for each that has failed."""
    parts = [(run["id"], part) for run in runs for part in run["evaluations"] if part["name"] == name]
    metrics = list(dict.fromkeys(metric for _, part in parts for metric in part["scores"]))
    rows = [[run, part["state"], *map(part["scores"].get, metrics)] for run, part in parts]
    print_rows(["id", "state", *metrics], rows, output)
    for warning in dict.fromkeys(warning for _, part in parts for warning in part["warnings"]):
        tell(warning)
    return [f"{run} failed: {part['error']}" for run, part in parts if part["state"] == "failed"]


def _named(runs: list[Record], name: str, task: Record) -> Record:
    """The modules and files behind an evaluation, as a spec would name them, for `submitting`."""
    earlier = [part["task"] for run in runs for part in run["evaluations"] if part["name"] == name]
    opponents = [task["opponent"], *(each.get("opponent") for each in (*earlier, runs[0]["evaluation"]))]
    return {
        "env": runs[0]["env"],
        "env_kwargs": {"new": task["env_kwargs"], "earlier": earlier, "trained": runs[0]["env_kwargs"]},
        "wrappers": [wrapper for run in runs for wrapper in run["wrappers"]],
        "evaluation": {"test_options": task["test_options"], "opponent": next(filter(None, opponents), None)},
        "policy": next((run["algorithm"] for run in runs if ":" in run["algorithm"]), ""),
    }


def rescore(
    name: Annotated[str, typer.Option(help="The results are NAME/return and NAME/info/KEY.")],
    runs: Annotated[list[str] | None, typer.Argument(metavar="[RUN]...", show_default=False)] = None,
    env: Annotated[
        str | None, typer.Option(help="Take all of this environment's finished runs and baselines.")
    ] = None,
    env_kwargs: Annotated[
        str | None, typer.Option(metavar="JSON", help="All of the task's arguments.")
    ] = None,
    episodes: Annotated[
        int | None, typer.Option(parser=whole_number(1), metavar="N", help="How many episodes to play.")
    ] = None,
    test_options: Annotated[
        str | None, typer.Option(metavar="JSON", help="A list of options for reset, each played once.")
    ] = None,
    info: Annotated[
        str | None, typer.Option(metavar="JSON", help='How keys of info add up, such as {"cost": "sum"}.')
    ] = None,
    opponent: Annotated[
        str | None, typer.Option(metavar="NAME", help="In a turn-based game: random or module:function.")
    ] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Return when every run has been scored.")] = False,
    project: ProjectOption = None,
    url: UrlOption = None,
    imports: ImportOption = None,
    data: DataOption = None,
    output: FormatOption = Format.TABLE,
) -> None:
    """Queue finished runs' best weights to play the same episodes of one task.

    `rlboard best --rank-by NAME/return` then ranks them together, whatever each trained on. With a name that
    is in use, the task may be left out, and the runs are added to it. With --wait and no server on the data
    folder, they play in the foreground.
    """
    from rlboard.cli.submitting import submitting
    from rlboard.polling import wait_for_evaluation
    from rlboard.rundir.address import find_server

    if bool(runs) == bool(env):
        raise InvalidInput("RUN", "give the ids of some runs, or else --env")
    if runs and project:
        raise InvalidInput("--project", "goes with --env")
    task = {
        "env_kwargs": _json_option(env_kwargs, "--env-kwargs"),
        "test_options": _json_option(test_options, "--test-options"),
        "info": _json_option(info, "--info"),
        "episodes": episodes,
        "opponent": opponent,
    }
    with telling_warnings(), connect(url, data, imports) as client:
        found = [client.run(run) for run in runs] if runs else _finished_runs(client, env, project)

    folder = data_folder(data)
    with ExitStack() as stack:
        with telling_warnings():
            if url or find_server(folder) or not folder.runs.is_dir():
                send = methodcaller("rescore", found, name, **task)
                client, queued = stack.enter_context(
                    submitting(_named(found, name, task), send, url, data, imports)
                )
            else:
                from rlboard.cli.foreground_client import ForegroundClient
                from rlboard.cli.local_client import LocalClient

                kind = ForegroundClient if wait else LocalClient
                client = stack.enter_context(closing(kind(folder, imports or ())))
                queued = client.rescore(found, name, **task)
        if wait:
            queued = wait_for_evaluation(client.run, queued, name)
    if failures := _print_scores(queued, name, output):
        raise RlboardError("\n".join(failures))


def _finished_runs(client: AnyClient, env: str | None, project: str | None) -> list[Record]:
    finished = client.runs(env=env, state="finished", project=project)
    ours = [run for run in finished if run["source"] in ("rlboard", "baseline")]
    if not ours:
        raise InvalidInput("--env", f"rlboard has trained no run of {env} to its end")
    if len(ours) < len(finished):
        tell(f"Left out {len(finished) - len(ours):,} that rlboard did not train.")
    if len(projects := {run["project"] for run in ours}) > 1:
        tell(f"These runs are of {len(projects):,} projects; --project keeps to one.")
    return ours


def evaluations(
    env: Annotated[str | None, typer.Option(help="Only those of this environment.")] = None,
    delete: Annotated[
        str | None, typer.Option(metavar="NAME", help="Delete this one's scores, and end what is pending.")
    ] = None,
    project: ProjectOption = None,
    url: UrlOption = None,
    data: DataOption = None,
    output: FormatOption = Format.TABLE,
) -> None:
    """List the evaluations that `rlboard rescore` has made, each with its task."""
    with telling_warnings(), connect(url, data) as client:
        if delete is not None:
            client.delete_evaluation(delete, env, project)
        found = client.evaluations(env=env, project=project)
    for evaluation in found:
        states = Counter(part["state"] for part in evaluation["runs"])
        evaluation["progress"] = ", ".join(f"{count:,} {state}" for state, count in states.items())
    print_records(found, output, ("name", "env", "task.env_kwargs", "task.episodes", "task.code", "progress"))
