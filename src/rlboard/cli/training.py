"""`train`, which trains in the foreground, and `submit`, which queues runs, a sweep or a study."""

from collections.abc import Sequence
from contextlib import closing
from operator import methodcaller
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import typer

from rlboard.cli.options import (
    DataOption,
    Format,
    FormatOption,
    ImportOption,
    NewProjectOption,
    ScriptsOption,
    UrlOption,
    WaitOption,
    data_folder,
    set_field_or_parameter,
    whole_number,
)
from rlboard.cli.output import RUN_COLUMNS, output_to_stderr, print_records, progress_bar
from rlboard.cli.studies import print_cost, print_study
from rlboard.cli.submitting import is_study, submitting
from rlboard.cli.tuning import submit_sweep
from rlboard.cli.waiting import print_runs, require_finished
from rlboard.errors import InvalidInput
from rlboard.processes.garbage_collection import long_lived_objects
from rlboard.projects import with_default_project, with_project
from rlboard.rundir.layout import INITIAL_WEIGHTS, DataFolder, new_run_id

if TYPE_CHECKING:
    from rlboard.app.services.submitting.initial_weights import Start
    from rlboard.spec.run import RunConfig

_SPEC_HELP = "A JSON, YAML or TOML file."


def _is_sweep(fields: dict[str, Any]) -> bool:
    return bool({"method", "base", "space"} & fields.keys())


def work_in_foreground(
    data: DataFolder,
    run_id: str,
    config: "RunConfig",
    start: "Start | None" = None,
    imports: Sequence[str] = (),
) -> None:
    """Write a run's folder, and carry the run out in this process. `imports` are yet to be imported."""
    from rlboard.processes.identity import ProcessId
    from rlboard.rundir.code_copies import keep_copies
    from rlboard.rundir.disk import keep_reserve
    from rlboard.rundir.grants import grant
    from rlboard.rundir.status import Status, now, write_status

    with long_lived_objects():
        from rlboard.trainer.worker import work

    config = config.model_copy(
        update={"code": keep_copies(data, config.code), "initial_weights": start and start.origin}
    )
    grant(data, config)
    # Running from the moment that it can be seen, since no queue holds it.
    data.stage_run(run_id, config.model_dump())
    if start:
        (data.hidden(run_id) / INITIAL_WEIGHTS).write_bytes(start.content)
    write_status(data.hidden(run_id), Status("running", now(), worker=ProcessId.current()))
    keep_reserve(data.path)
    forks = config.env_processes > 1
    with progress_bar(is_forked=forks) as bar:
        task = bar.add_task(run_id, total=config.steps)
        work(
            data.reveal_run(run_id),
            imports,
            report=lambda step, row: bar.update(task, completed=step, refresh=forks),
        )


def train(
    spec: Annotated[
        Path | None, typer.Argument(metavar="[SPEC]", help=_SPEC_HELP, show_default=False)
    ] = None,
    env: Annotated[str | None, typer.Option(help="A Gymnasium or PettingZoo id, or module:Class.")] = None,
    algorithm: Annotated[
        str | None, typer.Option(help="dqn, ppo, a2c, ddpg, td3, sac, tqc or a plug-in's or script's name.")
    ] = None,
    model: Annotated[
        str | None, typer.Option(help="mlp, cnn, impala, rnn, gru, lstm, mpn or mpn-frozen.")
    ] = None,
    steps: Annotated[
        int | None, typer.Option(parser=whole_number(1), metavar="N", help="Environment steps to train for.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="The default is 0.")] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="A parameter, or a field such as evaluation.every."),
    ] = None,
    init_from: Annotated[
        str | None, typer.Option(metavar="RUN|FILE", help="Start from a run's best weights, or a file.")
    ] = None,
    project: NewProjectOption = None,
    imports: ImportOption = None,
    scripts: ScriptsOption = None,
    data: DataOption = None,
    output: FormatOption = Format.TABLE,
) -> None:
    """Train in the foreground, with no server, and print the run."""
    from rlboard.app.index.index import Index
    from rlboard.app.services.submitting.initial_weights import Starts, in_parents_project
    from rlboard.env_factory.forked_inspection import inspect_in_fork
    from rlboard.env_factory.inspection import inspect_here
    from rlboard.scripts.declarations import read_scripts
    from rlboard.scripts.resolver import Resolver
    from rlboard.spec.env_spec import EnvSpec
    from rlboard.spec.files import read_spec
    from rlboard.spec.run import RunSpec
    from rlboard.usercode.registrations import import_and_note

    fields = read_spec(spec) if spec else {}
    if is_study(fields) or _is_sweep(fields):
        kind = "study" if is_study(fields) else "sweep"
        raise InvalidInput(str(spec), f"is a {kind}, which needs a queue; use `rlboard submit`")
    if seed is not None:
        fields.pop("seeds", None)
    given = {
        "env": env,
        "algorithm": algorithm,
        "model": model,
        "steps": steps,
        "seed": seed,
        "init_from": init_from,
    }
    fields |= {key: value for key, value in given.items() if value is not None}
    for setting in settings or ():
        set_field_or_parameter(fields, setting)

    folder, runs = data_folder(data), []
    with output_to_stderr(), closing(Index(folder.runs)) as index:
        import_and_note(imports or ())
        starts = Starts(index)
        parsed = in_parents_project(index, RunSpec.parse(with_default_project(with_project(fields, project))))
        inspect = inspect_in_fork if parsed.env_processes > 1 else inspect_here
        resolver = Resolver(inspect, read_scripts(scripts))
        for config in resolver.resolve(parsed):
            start = starts.of(config, lambda run: inspect(EnvSpec.of(run), None))
            run_id = new_run_id(config.algorithm, config.env, config.seed)
            if config.script:
                from rlboard.cli.foreground_script import run_script_here

                run_script_here(folder, run_id, config, resolver.scripts[config.algorithm])
            else:
                work_in_foreground(folder, run_id, config, start)
            index.refresh(run_id)
            runs.append(msgspec.to_builtins(index.run(run_id)))
            if runs[-1]["state"] == "cancelled":
                break
    print_records(runs, output, RUN_COLUMNS)
    require_finished(runs)


def submit(
    spec: Annotated[Path, typer.Argument(metavar="SPEC", help=_SPEC_HELP, show_default=False)],
    url: UrlOption = None,
    wait: WaitOption = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check a study or a sweep and print its cost; queue nothing.")
    ] = False,
    project: NewProjectOption = None,
    imports: ImportOption = None,
    scripts: ScriptsOption = None,
    data: DataOption = None,
    output: FormatOption = Format.TABLE,
) -> None:
    """Queue a spec's runs, a sweep or a study.

    They go to --url, or else to the data folder's server. If --data names a folder that has no server,
    they are queued in it directly, for `rlboard worker`. With neither, they go to http://127.0.0.1:8000.
    A spec that names your own modules or files goes straight into the data folder, even if that is served.
    """
    from rlboard.spec.files import read_spec

    fields = with_default_project(with_project(read_spec(spec), project))
    if dry_run and (wait or not (is_study(fields) or _is_sweep(fields))):
        raise InvalidInput("--dry-run", "cannot go with --wait" if wait else "goes with a study or a sweep")
    if is_study(fields):
        send = methodcaller("study_cost" if dry_run else "submit_study", fields)
        with submitting(fields, send, url, data, imports, scripts) as (client, answer):
            if dry_run:
                print_cost(answer, output)
            else:
                print_study(client, answer, wait, output)
        return
    if _is_sweep(fields):
        submit_sweep(fields, wait, dry_run, url, data, imports, output, scripts)
        return
    with submitting(fields, methodcaller("submit", fields), url, data, imports, scripts) as (
        client,
        submitted,
    ):
        print_runs(client, submitted, wait, output)
