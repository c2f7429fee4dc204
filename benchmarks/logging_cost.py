"""The cost of one `run.log` call with five metrics, beside TensorBoard's writer logging the same."""

import statistics
import tempfile
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.utils.tensorboard import SummaryWriter

import rlboard

CALLS = 5000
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


def main() -> None:
    print("| values | rlboard, microseconds | `SummaryWriter` | ratio |\n|---|---|---|---|")
    for name, kind in KINDS.items():
        metrics = {
            key: kind(0.123456) for key in ("train_return", "eval_return", "loss", "entropy", "length")
        }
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
    main()
