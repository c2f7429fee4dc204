"""Ten seeds of PPO on CartPole, from the POST to the leaderboard, beside two seeds of Stable-Baselines3."""

import sys
import tempfile
import time
from pathlib import Path

import torch

import rlboard
import sb3_peer
from rlboard.spec.metrics import PHASE_SECONDS, PHASES
from rlboard.spec.resolve import resolve
from rlboard.spec.run import RunSpec
from serving import rlboard_server

SPEC = {"env": "CartPole-v1", "algorithm": "ppo"}


def through_the_service(slots: int) -> float:
    """With every evaluation, validation and test episode, on a server that has started."""
    with tempfile.TemporaryDirectory() as data, rlboard_server(Path(data), f"--workers={slots}") as server:
        client = rlboard.Client(server.url)
        client.wait(
            client.submit(env="Acrobot-v1", algorithm="ppo", steps=16, env_kwargs={"max_episode_steps": 1})
        )
        started = time.perf_counter()
        runs = client.wait(client.submit(SPEC | {"seeds": list(range(10))}))
        [row] = client.leaderboard(env=SPEC["env"], score="test")["rows"]
        seconds = time.perf_counter() - started
        keys = [PHASE_SECONDS + phase for phase in PHASES]
        working = sum(curve["value"][-1] for run in runs for curve in client.metrics(run, keys).values())
    assert (row["n"], {run["state"] for run in runs}) == (10, {"finished"}), row
    print(f"{slots} slots: {seconds:.1f} s, mean test return {row['score']:.1f}")
    print(
        f"  a run works for {working / 10:.1f} s, which is {working / slots / seconds:.0%} of the slots' time"
    )
    return seconds


def with_sb3() -> float:
    """Training alone: no imports, evaluations or files."""
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    configs = resolve(RunSpec.parse(SPEC | {"seeds": [0, 1]}))
    sb3_peer.build(configs[0]).learn(1)
    started = time.perf_counter()
    for config in configs:
        sb3_peer.build(config).learn(config.steps)
    seconds = time.perf_counter() - started
    print(f"Stable-Baselines3, two seeds: {seconds:.1f} s")
    return seconds


def main() -> int:
    two, one, peer = through_the_service(2), through_the_service(1), with_sb3()
    print(f"ten seeds take {two / peer:.2f} of its time; two slots do {one / two:.2f} times the work of one")
    return int(two >= peer or one / two < 1.8)


if __name__ == "__main__":
    sys.exit(main())
