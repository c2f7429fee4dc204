"""Ten seeds of PPO on CartPole, from the POST to the leaderboard, beside two seeds of Stable-Baselines3."""

import argparse
import multiprocessing
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import rlboard
from rlboard.env_factory.inspection import inspect_here
from rlboard.rundir.layout import CONFIG, METRICS
from rlboard.spec.metrics import PHASE_SECONDS, PHASES
from rlboard.spec.resolve import resolve
from rlboard.spec.run import RunConfig, RunSpec
from serving import rlboard_server

SPEC = {"env": "CartPole-v1", "algorithm": "ppo"}


@contextmanager
def warm_service(slots: int, **variables: str) -> Iterator[rlboard.Client]:
    """A server that has started, and has trained a run which compiled the kernels."""
    with (
        tempfile.TemporaryDirectory() as data,
        rlboard_server(Path(data), f"--workers={slots}", **variables) as server,
    ):
        client = rlboard.Client(server.url)
        client.delete(client.wait(client.submit(SPEC | {"steps": 512, "seeds": [99]}))[0]["id"])
        yield client


def time_ten_seeds(client: rlboard.Client, slots: int) -> float:
    """With every evaluation, validation and test episode. The runs are deleted afterwards."""
    started = time.perf_counter()
    runs = client.wait(client.submit(SPEC | {"seeds": list(range(10))}))
    [row] = client.leaderboard(env=SPEC["env"], score="test")["rows"]
    seconds = time.perf_counter() - started
    assert (row["n"], {run["state"] for run in runs}) == (10, {"finished"}), row
    keys = [PHASE_SECONDS + phase for phase in PHASES]
    working = sum(curve["value"][-1] for run in runs for curve in client.metrics(run, keys).values())
    print(
        f"{slots} slots: {seconds:.1f} s, mean test return {row['score']:.1f}. A run works for "
        f"{working / 10:.2f} s, which is {working / slots / seconds:.0%} of the slots' time",
        file=sys.stderr,
    )
    for run in runs:
        client.delete(run["id"])
    return seconds


def through_the_service(slots: int) -> float:
    with warm_service(slots) as client:
        return time_ten_seeds(client, slots)


def beside_release(checkout: Path) -> tuple[float, float]:
    """Our seconds and another release's, with two slots. Ours are the mean of rounds before and after."""
    with warm_service(2) as ours, warm_service(2, PYTHONPATH=str(checkout.resolve() / "src")) as theirs:
        before, other, after = (time_ten_seeds(client, 2) for client in (ours, theirs, ours))
    return (before + after) / 2, other


def with_sb3() -> float:
    """Training alone: no imports, evaluations or files."""
    import torch

    import sb3_peer

    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    configs = resolve(RunSpec.parse(SPEC | {"seeds": [0, 1]}), inspect_here)
    sb3_peer.build(configs[0]).learn(1)
    started = time.perf_counter()
    for config in configs:
        sb3_peer.build(config).learn(config.steps)
    seconds = time.perf_counter() - started
    print(f"Stable-Baselines3, two seeds: {seconds:.1f} s")
    return seconds


def _train_alone(config: RunConfig) -> None:
    from rlboard.trainer import worker

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, CONFIG).write_text(config.model_dump_json())
        Path(folder, METRICS).touch()
        worker.work(Path(folder))


def with_no_service(processes: int) -> float:
    """Four of the same runs in bare processes, which shows what the machine's second core is worth."""
    from rlboard.trainer import preload  # noqa: F401

    configs = resolve(RunSpec.parse(SPEC | {"seeds": [0, 1, 2, 3]}), inspect_here)
    with multiprocessing.get_context("fork").Pool(processes, maxtasksperchild=1) as pool:
        started = time.perf_counter()
        pool.map(_train_alone, configs, chunksize=1)
        seconds = time.perf_counter() - started
        pool.close()
        pool.join()
    return seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    twos, gains, limits = [], [], []
    for _ in range(parser.parse_args().rounds):
        # Two slots on both sides of one, so that a machine which speeds up or slows down favours neither.
        before, one, after = map(through_the_service, (2, 1, 2))
        twos += [before, after]
        gains.append(2 * one / (before + after))
        limits.append(with_no_service(1) / with_no_service(2))
        print(f"two slots do {gains[-1]:.2f} times the work of one, and two bare processes {limits[-1]:.2f}")
    two, gain, peer = statistics.median(twos), statistics.median(gains), with_sb3()
    print(f"ten seeds take {two:.1f} s, {two / peer:.2f} of its time")
    print(f"medians: two slots {gain:.2f}, two bare processes {statistics.median(limits):.2f}")
    return int(two >= peer or gain < 1.8)


if __name__ == "__main__":
    sys.exit(main())
