"""`download` and `evaluate`."""

import statistics
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from rlboard.cli.options import DataOption, Format, FormatOption, ImportOption, UrlOption, data_folder
from rlboard.cli.output import print_records, progress_bar
from rlboard.cli.streams import output_to_stderr
from rlboard.errors import InvalidInput, NotFound
from rlboard.spec.metrics import pct_oracle


def download(
    run: Annotated[
        str | None, typer.Argument(metavar="[RUN]", help="A run's id.", show_default=False)
    ] = None,
    env: Annotated[str | None, typer.Option(help="Take the best over all runs of this environment.")] = None,
    algorithm: Annotated[str | None, typer.Option(help="With --env: only this algorithm's runs.")] = None,
    checkpoint: Annotated[str, typer.Option(help="With RUN: best, latest, a step or a name.")] = "best",
    target: Annotated[str, typer.Option("-o", "--output", help="Where to save.")] = "best.safetensors",
    dirs: Annotated[
        list[Path] | None,
        typer.Option("--dir", exists=True, file_okay=False, help="Also search here for the run."),
    ] = None,
    url: UrlOption = None,
    data: DataOption = None,
    output: FormatOption = Format.TABLE,
) -> None:
    """Save the best weights, from the data folder or from the server at --url."""
    from rlboard.client import Client, save_weights

    if (run is None) == (env is None):
        raise InvalidInput("", "give either RUN or --env")
    if (checkpoint != "best") if run is None else algorithm:
        raise InvalidInput("", "--checkpoint goes with RUN, and --algorithm with --env")
    if url:
        with Client(url) as client:
            path = client.download(run, target, checkpoint=checkpoint, env=env, algorithm=algorithm)
    else:
        from rlboard.app.analytics.index import Index
        from rlboard.app.analytics.listing import RunFilter
        from rlboard.app.services.downloads import DownloadService

        folder = data_folder(data)
        if not dirs and not folder.runs.is_dir():
            raise NotFound(f"there are no runs in {folder.path}; use --data for another folder, or --url")
        with closing(Index(folder.runs, dirs or (), folder.cache)) as index:
            downloads = DownloadService(index)
            index.scan()
            weights = (
                downloads.open_weights(run, checkpoint)
                if run
                else downloads.open_best(RunFilter(env, algorithm))
            )
            with weights.file:
                path = save_weights(target, weights.file.read(), weights.checkpoint.sha256 or "")
    print_records([{"path": str(path)}], output, ("path",))


def evaluate(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A weights file.", show_default=False)],
    episodes: Annotated[int, typer.Option(min=1, help="How many to play.")] = 100,
    seed: Annotated[int, typer.Option(min=0, help="The first episode's; each next one is one higher.")] = 0,
    imports: ImportOption = None,
    data: DataOption = None,
    output: FormatOption = Format.TABLE,
) -> None:
    """Play a weights file in the environment that it was trained on, and print its returns."""
    import torch

    from rlboard.spec.environments import import_modules, inspect_env, make_env
    from rlboard.trainer.evaluation import Oracle, play
    from rlboard.trainer.policy import load_policy
    from rlboard.trainer.seeding import seed_globals

    torch.set_num_threads(1)
    policy = load_policy(file)
    with output_to_stderr(), progress_bar() as bar:
        import_modules(imports or ())
        inspect_env(policy.env, policy.env_kwargs)
        seed_globals(seed)
        with closing(make_env(policy.env, policy.env_kwargs)) as env:
            played = bar.track(play(policy, env, episodes, seed), episodes, description="playing")
            returns, lengths = zip(*played, strict=True)
            oracle = None
            if Oracle.exists(env):
                seed_globals(seed)
                oracle = statistics.fmean(total for total, _ in play(Oracle(env), env, episodes, seed))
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
    if oracle is not None:
        record |= {"oracle_return": oracle, "pct_oracle": pct_oracle(statistics.fmean(returns), oracle)}
    print_records([record], output, list(record))
