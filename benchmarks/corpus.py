"""Synthetic runs of 2,000 rows and 5 metrics, as JSONL and as TensorBoard's event files."""

import io
import itertools
import json
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

KEYS = ("train_return", "eval_return", "episode_length", "loss", "entropy")
ENV = "Synthetic-v0"
ROWS = 2000
STEPS_PER_ROW = 100
SEEDS = 5
LIVE_RUNS = 20
ROWS_PER_SECOND = 5
# Making every run different would take minutes. Each file is still a copy of its own on disk.
_DIFFERENT_CURVES = 23

_next_row = itertools.count(ROWS + 1)

Row = dict[str, float]


def make_rows(seed: int, first: int, count: int) -> list[Row]:
    random = np.random.default_rng([seed, first])
    numbers = np.arange(first, first + count)
    values = (1 - np.exp(-numbers[:, None] / 500)) * (100 + seed) + random.normal(0, 5, (count, len(KEYS)))
    return [
        {"step": number * STEPS_PER_ROW, "time": 1.7e9 + number / 4, **dict(zip(KEYS, row, strict=True))}
        for number, row in zip(numbers.tolist(), values.tolist(), strict=True)
    ]


def as_jsonl(rows: list[Row]) -> bytes:
    return "".join(json.dumps(row, separators=(",", ":")) + "\n" for row in rows).encode()


def as_events(rows: list[Row]) -> bytes:
    """One event for each scalar, as `SummaryWriter.add_scalar` writes them."""
    file = io.BytesIO()
    writer = RecordWriter(file)
    for row in rows:
        for key in KEYS:
            summary = Summary(value=[Summary.Value(tag=key, simple_value=row[key])])
            writer.write(Event(step=row["step"], wall_time=row["time"], summary=summary).SerializeToString())
    return file.getvalue()


FORMATS: dict[str, Callable[[list[Row]], bytes]] = {
    "metrics.jsonl": as_jsonl,
    "events.out.tfevents.1700000000.bench": as_events,
}


def run_name(number: int) -> str:
    return f"run-{number:05}"


def write_corpus(folder: Path, runs: int, filename: str, rows: int = ROWS) -> None:
    contents = [FORMATS[filename](make_rows(seed, 1, rows)) for seed in range(_DIFFERENT_CURVES)]
    shutil.rmtree(folder, ignore_errors=True)
    for number in range(runs):
        run = folder / run_name(number)
        run.mkdir(parents=True)
        params = {"learning_rate": (1 + number // SEEDS) / 1e6, "gamma": 0.99, "net_arch": [64, 64]}
        config = {"env": ENV, "algorithm": "ppo", "seed": number % SEEDS, "params": params}
        (run / "config.json").write_text(json.dumps(config))
        (run / filename).write_bytes(contents[number % _DIFFERENT_CURVES])


def tensorboard_curves(http: httpx.Client, url: str, names: list[str], key: str) -> httpx.Response:
    return http.post(f"{url}/data/plugin/scalars/scalars_multirun", data={"tag": key, "runs": names})


def tensorboard_serves_corpus(http: httpx.Client, url: str, runs: int) -> bool:
    # The cheap question first, since asking takes time from the loading.
    last = tensorboard_curves(http, url, [run_name(runs - 1)], "loss")
    if not last.is_success or not any(
        points[-1][1] == ROWS * STEPS_PER_ROW for points in last.json().values()
    ):
        return False
    return len(http.get(f"{url}/data/plugin/scalars/tags").json()) == runs


@contextmanager
def appending(folder: Path, filename: str) -> Iterator[None]:
    """Adds rows to the first runs for the length of the block."""
    paths = [folder / run_name(number) / filename for number in range(LIVE_RUNS)]
    stopping = threading.Event()

    def append() -> None:
        while not stopping.wait(1 / ROWS_PER_SECOND):
            row = FORMATS[filename](make_rows(0, next(_next_row), 1))
            for path in paths:
                with path.open("ab") as file:
                    file.write(row)

    thread = threading.Thread(target=append)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()
