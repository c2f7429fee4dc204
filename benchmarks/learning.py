"""Do the presets learn? Submits through a real server, downloads the best weights and plays them.

python benchmarks/learning.py          CartPole-v1, with PPO and DQN, five seeds each
python benchmarks/learning.py --all    every preset
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

import gymnasium

import rlboard
from rlboard.spec.algorithms import ALGORITHMS
from serving import rlboard_server

EPISODES = 100
SOLVED = 475
SHARE_THAT_MUST_SOLVE = {"ppo": 1.0, "dqn": 0.8}


def mean_return(weights: Path) -> float:
    """As a user would, on seeds that neither training nor evaluation has seen."""
    policy = rlboard.load_policy(weights)
    env, total = gymnasium.make(policy.env), 0.0
    for episode in range(EPISODES):
        observation, _ = env.reset(seed=episode)
        policy.reset()
        ended = False
        while not ended:
            observation, reward, terminated, truncated, _ = env.step(policy.act(observation))
            total += float(reward)
            ended = terminated or truncated
    return total / EPISODES


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--all", action="store_true")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2, 3, 4])
    options = parser.parse_args()
    tasks = [(env, name) for name, entry in ALGORITHMS.items() for env in entry.presets]
    missed = False
    print("| environment | algorithm | steps | median | each seed |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, rlboard_server(Path(folder)) as server:
        client = rlboard.Client(server.url)
        queued = {
            (env, algorithm): client.submit(env=env, algorithm=algorithm, seeds=options.seeds)
            for env, algorithm in tasks
            if options.all or env == "CartPole-v1"
        }
        for (env, algorithm), runs in queued.items():
            returns = [mean_return(client.download(run, Path(folder, "best"))) for run in client.wait(runs)]
            each = ", ".join(f"{value:.1f}" for value in returns)
            median = statistics.median(returns)
            print(f"| {env} | {algorithm} | {runs[0]['steps']:,} | {median:.1f} | {each} |", flush=True)
            if env == "CartPole-v1":
                missed |= sum(value >= SOLVED for value in returns) < SHARE_THAT_MUST_SOLVE[algorithm] * len(
                    runs
                )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
