"""The commands for weights: `download`, `evaluate`, `record` and `export`."""

import statistics
from contextlib import closing
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from rlboard.cli.connecting import connect_to_url_or_files
from rlboard.cli.options import (
    AllowPathOption,
    DataOption,
    Format,
    FormatOption,
    ImportOption,
    UrlOption,
    parse_json,
)
from rlboard.cli.output import output_to_stderr, print_records, progress_bar, tell, telling_warnings
from rlboard.cli.query_options import with_query_options
from rlboard.cli.tracing import checked_trace_target, tell_left_out
from rlboard.credentials import credentials_in
from rlboard.errors import InvalidInput, RlboardError
from rlboard.output_files import write_output
from rlboard.processes.garbage_collection import long_lived_objects
from rlboard.queries import RunQuery, Scoring
from rlboard.rundir.atomic import unused_path
from rlboard.rundir.logged_weights import how_to_load, read_metadata
from rlboard.spec.metrics import pct_oracle
from rlboard.traces import left_out_of, trace_csv

_STEP_LIMIT = 1_000_000

FileArgument = Annotated[Path, typer.Argument(metavar="FILE", help="A weights file.", show_default=False)]
SeedOption = Annotated[int, typer.Option(min=0, help="The first episode's seed; each next is one higher.")]
EnvKwargsOption = Annotated[
    str | None, typer.Option(metavar="JSON", help="Overrides the file's env_kwargs, as for held-out levels.")
]
OpponentOption = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="In a turn-based game: random or module:function, in place of the file's."
    ),
]


class DownloadFormat(StrEnum):
    """What `download --format` takes: the kind of file to save, or how to print its path."""

    SAFETENSORS = "safetensors"
    ONNX = "onnx"
    SB3 = "sb3"
    TABLE = "table"
    JSON = "json"
    CSV = "csv"


def load_torch() -> None:
    with long_lived_objects():
        import torch

    torch.set_num_threads(1)


def parse_kwargs(text: str | None) -> dict[str, Any]:
    kwargs = {} if text is None else parse_json(text, "--env-kwargs")
    if not isinstance(kwargs, dict):
        raise InvalidInput("--env-kwargs", 'should be a JSON object, such as {"start_level": 200}')
    return kwargs


def _tell_if_taken(usual: Path, chosen: Path) -> None:
    if chosen != usual:
        tell(f"{usual} is another file, and stays; this one is {chosen}. To replace a file, name it with -o.")


def output_file(target: str | None, default: str) -> str:
    """Choose the file to write. An existing file is replaced only if the user has named it."""
    if target is not None:
        return target
    chosen = unused_path(Path(default))
    _tell_if_taken(Path(default), chosen)
    return str(chosen)


@with_query_options
def download(
    query: RunQuery,
    scoring: Scoring,
    run: Annotated[
        str | None, typer.Argument(metavar="[RUN]", help="A run's id.", show_default=False)
    ] = None,
    checkpoint: Annotated[str, typer.Option(help="With RUN: best, latest, a step or a name.")] = "best",
    target: Annotated[
        str, typer.Option("-o", "--output", help="The file to write, or a folder to add best.safetensors to.")
    ] = ".",
    dirs: Annotated[
        list[Path] | None,
        typer.Option("--dir", exists=True, file_okay=False, help="Also search here for the run."),
    ] = None,
    url: UrlOption = None,
    data: DataOption = None,
    wanted: Annotated[
        DownloadFormat,
        typer.Option(
            "--format",
            help="onnx and sb3 export it, as -o NAME.onnx and .zip do. json and csv print the path.",
        ),
    ] = DownloadFormat.TABLE,
) -> None:
    """Save a run's weights, or with --env the best of all, from the data folder or the server at --url."""
    options = query.given() | scoring.given()
    if (run is None) != bool(options):
        raise InvalidInput("", "give either RUN or --env; the filters and the scoring go with --env")
    if run is None and checkpoint != "best":
        raise InvalidInput("--checkpoint", "goes with RUN")
    if url and dirs:
        raise InvalidInput("--dir", "cannot go with --url, since the server has its own folders")
    is_kind_of_file = wanted in (DownloadFormat.SAFETENSORS, DownloadFormat.ONNX, DownloadFormat.SB3)
    kind, output = (wanted.value, Format.TABLE) if is_kind_of_file else (None, Format(wanted.value))
    with telling_warnings(), connect_to_url_or_files(url, data, dirs or ()) as client:
        path = client.download(run, target, checkpoint=checkpoint, format=kind, **options)
    if Path(target).is_dir():
        _tell_if_taken(path.with_stem("best"), path)
    if path.is_file() and path.suffix not in (".onnx", ".zip"):
        with path.open("rb") as file:
            if advice := how_to_load(read_metadata(file)):
                tell(f"{path}: {advice}")
    print_records([{"path": str(path)}], output, ("path",))


def evaluate(
    file: FileArgument,
    episodes: Annotated[int, typer.Option(min=1, help="How many to play.")] = 100,
    seed: SeedOption = 0,
    imports: ImportOption = None,
    allow_paths: AllowPathOption = None,
    data: DataOption = None,
    output: FormatOption = Format.TABLE,
    env_kwargs: EnvKwargsOption = None,
    opponent: OpponentOption = None,
    trace: Annotated[
        str | None, typer.Option(metavar="FILE.csv", help="Also write a row for each step of the episodes.")
    ] = None,
) -> None:
    """Play a weights file in the environment that it was trained on, and print its returns."""
    changes = parse_kwargs(env_kwargs)
    trace_path = None if trace is None else checked_trace_target(trace, file)
    load_torch()
    from rlboard.env_factory.make import build_env
    from rlboard.env_factory.turns import is_turn_based
    from rlboard.trainer.envs.game_results import mean_results
    from rlboard.trainer.evaluation import Oracle, play
    from rlboard.trainer.playing.policy import load_policy
    from rlboard.trainer.playing.trace_recorder import TraceRecorder
    from rlboard.trainer.playing.video import playable_env, set_opponent, trust_for_playing
    from rlboard.trainer.seeding import seed_globals

    policy = load_policy(file)
    with output_to_stderr(), progress_bar() as bar:
        modules = [*(imports or ()), *set_opponent(policy, opponent)]
        trust = trust_for_playing(changes, modules, allow_paths or ())
        env_spec = playable_env(policy, changes, trust)
        seed_globals(seed)
        with closing(build_env(env_spec, trust)) as env:
            returns, lengths, infos, traced = [], [], [], []
            recorder = TraceRecorder(credentials_in(changes))
            on_step = recorder.on_step if trace_path else None
            played = play(policy, env, episodes, seed, recorder.before_step, _STEP_LIMIT, on_step=on_step)
            for number, episode in enumerate(bar.track(played, episodes, description="playing")):
                if episode.is_cut:
                    advice = """give it a time limit, as in --env-kwargs '{"max_episode_steps": 1000}'"""
                    raise RlboardError(f"an episode had not ended after {episode.length:,} steps; {advice}")
                returns.append(episode.score)
                lengths.append(episode.length)
                infos.append(episode.info)
                if trace_path and (steps := recorder.take(number, seed + number, episode)):
                    traced.append(steps)
            oracle = None
            if Oracle.exists(env):
                seed_globals(seed)
                played = play(Oracle(env), env, episodes, seed, step_limit=_STEP_LIMIT)
                oracle = statistics.fmean(episode.score for episode in played)
    if trace_path:
        write_output(trace_path, "".join(trace_csv(traced)).encode())
        tell_left_out(left_out_of(traced))
    record = {
        "env": policy.env,
        "algorithm": policy.algorithm,
        "step": policy.step,
        "episodes": episodes,
        "mean_return": statistics.fmean(returns),
        "std_return": statistics.stdev(returns) if episodes > 1 else None,
        "min_return": min(returns),
        "max_return": max(returns),
        "mean_length": statistics.fmean(lengths),
    }
    if is_turn_based(env):
        record |= {"opponent": policy.opponent or "random", **mean_results(infos)}
    if oracle is not None:
        record |= {"oracle_return": oracle, "pct_oracle": pct_oracle(statistics.fmean(returns), oracle)}
    print_records([record], output, list(record))


def record(
    file: FileArgument,
    target: Annotated[str | None, typer.Option("-o", "--output", help="By default policy.gif.")] = None,
    episodes: Annotated[int, typer.Option(min=1, help="How many to play.")] = 1,
    seed: SeedOption = 0,
    env_kwargs: EnvKwargsOption = None,
    opponent: OpponentOption = None,
    max_frames: Annotated[int, typer.Option(min=2, max=2000, help="A longer recording skips frames.")] = 400,
    width: Annotated[int, typer.Option(min=16, max=1920, help="The greatest width, in pixels.")] = 480,
    max_megabytes: Annotated[float, typer.Option(help="A larger GIF skips more frames.")] = 8.0,
    imports: ImportOption = None,
    allow_paths: AllowPathOption = None,
    data: DataOption = None,
    output: FormatOption = Format.TABLE,
) -> None:
    """Play a weights file with no screen, and save it as a GIF at the environment's own speed."""
    changes = parse_kwargs(env_kwargs)
    load_torch()
    from rlboard.trainer.playing.video import no_screen, record_policy

    with output_to_stderr(), no_screen(), progress_bar() as bar:
        task = bar.add_task("recording", total=episodes)
        recording = record_policy(
            file,
            output_file(target, "policy.gif"),
            episodes=episodes,
            seed=seed,
            env_kwargs=changes,
            opponent=opponent,
            imports=imports or (),
            allow_paths=allow_paths or (),
            max_frames=max_frames,
            width=width,
            max_megabytes=max_megabytes,
            each_episode=lambda: bar.advance(task),
        )
    print_records([recording], output, ("path", "returns", "frames", "seconds", "width", "height", "bytes"))


def export(
    file: FileArgument,
    target: Annotated[
        str | None, typer.Option("-o", "--output", help="By default policy.onnx. NAME.zip is for SB3.")
    ] = None,
    data: DataOption = None,
    output: FormatOption = Format.TABLE,
) -> None:
    """Save a weights file as ONNX, or as a zip of Stable-Baselines3, after checking that it acts the same."""
    load_torch()
    if target is not None and Path(target).suffix.lower() == ".zip":
        from rlboard.trainer.sb3_zip.export import export_sb3

        model = export_sb3(file, target)
        for note in model.notes:
            tell(note)
        print_records([model], output, ("path", "load_with", "checked", "largest_error", "bytes"))
        return
    from rlboard.trainer.playing.onnx_export import export_onnx

    exported = export_onnx(file, output_file(target, "policy.onnx"))
    print_records([exported], output, ("path", "inputs", "outputs", "checked", "largest_error", "bytes"))
