"""`train` and `submit`."""

import json
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import typer

from rlboard.cli.options import DataOption, Format, FormatOption, ImportOption, UrlOption, data_folder
from rlboard.cli.output import RUN_COLUMNS, print_records, progress_bar, tell
from rlboard.cli.streams import output_to_stderr
from rlboard.errors import InvalidInput, RlboardError
from rlboard.rundir.layout import DataFolder, new_run_id

if TYPE_CHECKING:
    from rlboard.spec.run import RunConfig

_SPEC_HELP = "A JSON, YAML or TOML file."


def _apply_setting(spec: dict[str, Any], setting: str) -> None:
    from rlboard.spec.run import RunSpec

    key, equals, text = setting.partition("=")
    if not equals or not key:
        raise InvalidInput("--set", f"should be key=value, got {setting!r}")
    try:
        value = json.loads(text.lower() if text in ("True", "False") else text)
    except ValueError:
        value = text
    path = key.split(".")
    *sections, name = path if path[0] in RunSpec.model_fields else ["params", *path]
    for section in sections:
        spec = spec.setdefault(section, {})
        if not isinstance(spec, dict):
            raise InvalidInput("--set", f"{section} is not an object, so {key} cannot be set")
    spec[name] = value


def _require_finished(runs: list[dict[str, Any]]) -> None:
    ended = [run for run in runs if run["state"] != "finished"]
    if ended:
        raise RlboardError(
            "\n".join(f"{run['id']} {run['state']}: {run['error'] or 'stopped early'}" for run in ended)
        )


def _train_one(data: DataFolder, run_id: str, config: "RunConfig") -> None:
    from rlboard.rundir.status import ProcessId, Status, now, write_status
    from rlboard.trainer.worker import work

    # Running from the moment that it can be seen, since no queue holds it.
    data.stage_run(run_id, config.model_dump())
    write_status(data.hidden(run_id), Status("running", now(), worker=ProcessId.current()))
    with progress_bar() as bar:
        task = bar.add_task(run_id, total=config.steps)
        work(data.reveal_run(run_id), report=lambda step, row: bar.update(task, completed=step))


def train(
    spec: Annotated[
        Path | None, typer.Argument(metavar="[SPEC]", help=_SPEC_HELP, show_default=False)
    ] = None,
    env: Annotated[str | None, typer.Option(help="A Gymnasium or PettingZoo id.")] = None,
    algorithm: Annotated[
        str | None, typer.Option(help="dqn, ppo, a2c, ddpg, td3, sac or a plug-in's name.")
    ] = None,
    model: Annotated[str | None, typer.Option(help="mlp, rnn, gru, lstm, mpn or mpn-frozen.")] = None,
    steps: Annotated[int | None, typer.Option(help="Environment steps to train for.")] = None,
    seed: Annotated[int | None, typer.Option(help="The default is 0.")] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="A parameter, or a field such as evaluation.every."),
    ] = None,
    imports: ImportOption = None,
    data: DataOption = None,
    output: FormatOption = Format.TABLE,
) -> None:
    """Train in the foreground, with no server, and print the run."""
    from rlboard.app.analytics.index import Index
    from rlboard.spec.environments import import_modules
    from rlboard.spec.files import read_spec
    from rlboard.spec.resolve import resolve
    from rlboard.spec.run import RunSpec

    fields = read_spec(spec) if spec else {}
    if seed is not None:
        fields.pop("seeds", None)
    given = {"env": env, "algorithm": algorithm, "model": model, "steps": steps, "seed": seed}
    fields |= {key: value for key, value in given.items() if value is not None}
    for setting in settings or ():
        _apply_setting(fields, setting)

    folder, runs = data_folder(data), []
    with output_to_stderr(), closing(Index(folder.runs)) as index:
        import_modules(imports or ())
        for config in resolve(RunSpec.parse(fields)):
            run_id = new_run_id(config.algorithm, config.env, config.seed)
            _train_one(folder, run_id, config)
            index.refresh(run_id)
            runs.append(msgspec.to_builtins(index.run(run_id)))
            if runs[-1]["state"] == "cancelled":
                break
    print_records(runs, output, RUN_COLUMNS)
    _require_finished(runs)


def submit(
    spec: Annotated[Path, typer.Argument(metavar="SPEC", help=_SPEC_HELP, show_default=False)],
    url: UrlOption = None,
    wait: Annotated[bool, typer.Option("--wait", help="Return when every run has ended.")] = False,
    imports: ImportOption = None,
    data: DataOption = None,
    output: FormatOption = Format.TABLE,
) -> None:
    """Queue a spec's runs.

    They go to --url, or else to the data folder's server. If --data names a folder that has no server,
    they are queued in it directly, for `rlboard worker`. With neither, they go to http://127.0.0.1:8000.
    """
    from rlboard.client import DEFAULT_URL, Client, wait_for
    from rlboard.rundir.address import find_server
    from rlboard.spec.files import read_spec
    from rlboard.spec.run import RunSpec

    fields, folder = read_spec(spec), data_folder(data)
    url = url or find_server(folder) or (None if data else DEFAULT_URL)
    fetch: Callable[[str], dict[str, Any]]
    with ExitStack() as stack:
        if url:
            client = stack.enter_context(Client(url))
            runs, fetch = client.submit(fields), client.run
        else:
            from rlboard.app.services.runs import RunService
            from rlboard.app.services.workspace import Workspace

            service = RunService(stack.enter_context(closing(Workspace(folder, imports=imports or ()))))
            runs = msgspec.to_builtins(service.submit(RunSpec.parse(fields)))
            fetch = lambda run_id: msgspec.to_builtins(service.get(run_id))  # noqa: E731
            tell(f"Queued in {folder.path}, for `rlboard serve` or `rlboard worker` to train.")
        if wait:
            bar = stack.enter_context(progress_bar())
            task = bar.add_task("training", total=sum(run["steps"] for run in runs))
            runs = wait_for(
                fetch, runs, None, lambda now: bar.update(task, completed=sum(run["step"] for run in now))
            )
    print_records(runs, output, RUN_COLUMNS)
    if wait:
        _require_finished(runs)
