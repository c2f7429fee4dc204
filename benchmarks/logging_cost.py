"""The cost of one `run.log` call with five metrics, beside TensorBoard's writer logging the same.

Also the cost with `url`, while the server is there and while it is away, and what the sender's thread adds.

A call with `url` is timed by the clock, as the median of five rounds of 60,000 calls.
"""

import os
import socket
import statistics
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.tensorboard import SummaryWriter

import rlboard
from serving import rlboard_server

CALLS = 5000
REMOTE_CALLS = 60_000
"""In each of five rounds: enough for batches to be sent while calls are being timed."""
MOST_MICROSECONDS = 20
KEYS = ("train_return", "eval_return", "loss", "entropy", "length")
KINDS: dict[str, Callable[[float], Any]] = {
    "floats": float,
    "NumPy scalars": np.float32,
    "torch scalars": torch.tensor,
}


def microseconds(log: Callable[[int, dict[str, Any]], object], metrics: dict[str, Any], calls: int) -> float:
    rounds = []
    for first in range(0, 5 * calls, calls):
        started = time.perf_counter()
        for step in range(first, first + calls):
            log(step, metrics)
        rounds.append((time.perf_counter() - started) / calls * 1e6)
    return statistics.median(rounds)


def sender_seconds() -> float:
    """The processor time that the one live sender's thread has used."""
    [thread] = (thread for thread in threading.enumerate() if thread.name == "rlboard sender")
    return time.clock_gettime(time.pthread_getcpuclockid(thread.ident or 0))


def remote_cost(url: str, folder: Path, kind: str, server: str) -> float:
    """Print one row of the table, and return the microseconds that a call takes by the clock."""
    metrics, rows = {key: KINDS[kind](0.123456) for key in KEYS}, 5 * REMOTE_CALLS
    with rlboard.start_run(url=url, data=folder) as run:
        started = time.thread_time()
        by_clock = microseconds(run.log, metrics, REMOTE_CALLS)
        call = (time.thread_time() - started) / rows * 1e6
        # The last batch belongs to the sender's work too.
        time.sleep(3)
        print(f"| {kind} | {server} | {by_clock:.1f} | {call:.1f} | {sender_seconds() / rows * 1e6:.2f} |")
    return by_clock


def remote() -> bool:
    print("\n| values | the server | a call, by the clock | its processor time | the sender, for each row |")
    print("|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, socket.socket() as refusing:
        with rlboard_server(Path(folder, "server"), "--workers=0") as server:
            costs = [remote_cost(server.url, Path(folder), kind, "answers") for kind in KINDS]
        refusing.bind(("127.0.0.1", 0))
        os.environ["RLBOARD_FINISH_SECONDS"] = "0"
        costs.append(remote_cost(f"127.0.0.1:{refusing.getsockname()[1]}", Path(folder), "floats", "is away"))
    return max(costs) < MOST_MICROSECONDS


def local() -> None:
    print("| values | rlboard, microseconds | `SummaryWriter` | ratio |\n|---|---|---|---|")
    for name, kind in KINDS.items():
        metrics = {key: kind(0.123456) for key in KEYS}
        with tempfile.TemporaryDirectory() as folder:
            with rlboard.start_run(data=folder) as run:
                ours = microseconds(run.log, metrics, CALLS)
            with SummaryWriter(folder) as writer:
                theirs = microseconds(
                    lambda step, row: [writer.add_scalar(key, value, step) for key, value in row.items()],
                    metrics,
                    CALLS // 10,
                )
        print(f"| {name} | {ours:.1f} | {theirs:.0f} | {theirs / ours:.0f} |")


if __name__ == "__main__":
    local()
    if not remote():
        raise SystemExit(f"a call with url took over {MOST_MICROSECONDS} microseconds by the clock")
