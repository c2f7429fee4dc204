"""The time and the size of a report, for runs in several shapes.

    python benchmarks/report.py [--runs 1000 10000] [--shapes NAME ...] [--profile]

Each report is the first of a fresh process, so its time includes importing matplotlib. Reading the folders is
timed apart, since a server has done that before it is asked. The goal is under 10 s and 10 MB for 1,000 runs,
and at most ten times that time for 10,000.
"""

import argparse
import cProfile
import hashlib
import json
import multiprocessing
import pstats
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

from corpus import as_jsonl, make_rows, run_name

ROWS = 200
"""As many as a run logs by default."""
_DIFFERENT_CURVES = 23
_ALGORITHMS = ("ppo", "a2c", "dqn")

SHAPES: dict[str, Callable[[int], tuple[int, int]]] = {
    "one-task": lambda runs: (1, 5),
    "one-seed": lambda runs: (1, 1),
    "50-tasks": lambda runs: (50, 5),
    "200-tasks": lambda runs: (200, min(5, max(runs // 1000, 1))),
    "many-seeds": lambda runs: (1, runs // 4),
}
"""For a number of runs: the tasks, and the seeds of each configuration."""


def _configs() -> list[dict[str, Any]]:
    from rlboard.env_factory.inspection import inspect_here
    from rlboard.spec.resolve import resolve
    from rlboard.spec.run import RunSpec

    specs = ({"env": "CartPole-v1", "algorithm": name, "steps": ROWS * 100} for name in _ALGORITHMS)
    return [resolve(RunSpec.parse(spec), inspect_here)[0].model_dump(mode="json") for spec in specs]


def write_runs(folder: Path, runs: int, tasks: int, seeds: int) -> None:
    """Write finished runs with weights, as rlboard's workers leave them."""
    configs = _configs()
    weights = bytes(40_000)
    # The large files are links to a few, or writing them would take most of the benchmark's time.
    (folder.parent / "weights").write_bytes(weights)
    for seed in range(_DIFFERENT_CURVES):
        (folder.parent / f"curve-{seed}").write_bytes(as_jsonl(make_rows(seed, 1, ROWS)))
    saved = {"step": ROWS * 100, "size": len(weights), "sha256": hashlib.sha256(weights).hexdigest()}
    for number in range(runs):
        configuration, seed = divmod(number // tasks, seeds)
        config = configs[configuration % len(configs)]
        params = config["params"] | {"learning_rate": (1 + configuration) / 1e6}
        env = f"Synthetic{number % tasks:03}-v0"
        own = {"env": env, "name": f"{config['algorithm']} on {env}", "seed": seed, "params": params}
        index = {"best": ROWS * 100, "checkpoints": [saved | {"validation_return": number % 97}]}
        run = folder / run_name(number)
        (run / "checkpoints").mkdir(parents=True)
        (run / "config.json").write_text(json.dumps(config | own))
        (run / "status.json").write_text('{"state": "finished"}')
        (run / "metrics.jsonl").hardlink_to(folder.parent / f"curve-{number % _DIFFERENT_CURVES}")
        (run / "checkpoints" / "index.json").write_text(json.dumps(index))
        (run / "checkpoints" / f"step-{ROWS * 100}.safetensors").hardlink_to(folder.parent / "weights")


def measure(data: Path, profile: bool) -> str:
    from rlboard.app.services.report.report import make_report
    from rlboard.app.services.workspace import Workspace
    from rlboard.queries import RunQuery, Scoring
    from rlboard.rundir.layout import DataFolder

    with closing(Workspace(DataFolder(data))) as workspace:
        began = time.perf_counter()
        workspace.index.scan()
        read, processor = time.perf_counter(), time.process_time()
        with cProfile.Profile() as profiler:
            if not profile:
                profiler.disable()
            page = make_report(workspace, RunQuery(), Scoring())
        seconds, processor = time.perf_counter() - read, time.process_time() - processor
    if profile:
        pstats.Stats(profiler).sort_stats("cumulative").print_stats("rlboard", 45)
    size = len(page.encode()) / 1e6
    return f"{seconds:5.1f} s ({processor:.1f} s of processor), {size:4.1f} MB; reading {read - began:.1f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, nargs="+", default=[1000, 10_000])
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--profile", action="store_true")
    options = parser.parse_args()
    for shape in options.shapes:
        for runs in options.runs:
            with tempfile.TemporaryDirectory() as folder:
                write_runs(Path(folder, "runs"), runs, *SHAPES[shape](runs))
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                    result = fresh.submit(measure, Path(folder), options.profile).result()
            print(f"{shape:>10} {runs:6,} runs: {result}", flush=True)


if __name__ == "__main__":
    main()
