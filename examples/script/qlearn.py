"""Tabular Q-learning in one file, in CleanRL's style: settings as flags, and TensorBoard events under runs/.

It knows nothing of rlboard. It needs `pip install gymnasium tensorboard`.
"""

import argparse
import random
import time

import gymnasium as gym
from tensorboard.summary import Writer


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--env-id", default="Taxi-v4", help="an environment with discrete observations")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--total-timesteps", type=int, default=100_000)
    parser.add_argument("--learning-rate", type=float, default=0.5)
    parser.add_argument("--gamma", type=float, default=0.99)
    parser.add_argument("--epsilon", type=float, default=0.1, help="the share of random actions")
    parser.add_argument("--anneal", action=argparse.BooleanOptionalAction, default=True, help="epsilon, to 0")
    return parser.parse_args()


def main() -> None:
    args = parse_args()
    writer = Writer(f"runs/{args.env_id}__qlearn__{args.seed}__{int(time.time())}")
    rng = random.Random(args.seed)
    env = gym.make(args.env_id)
    actions = range(env.action_space.n)
    q = [[0.0 for _ in actions] for _ in range(env.observation_space.n)]

    state, _ = env.reset(seed=args.seed)
    episodic_return, episodic_length = 0.0, 0
    for global_step in range(1, args.total_timesteps + 1):
        epsilon = args.epsilon * (1 - global_step / args.total_timesteps if args.anneal else 1)
        action = rng.choice(actions) if rng.random() < epsilon else max(actions, key=q[state].__getitem__)
        next_state, reward, terminated, truncated, _ = env.step(action)
        target = reward + (0 if terminated else args.gamma * max(q[next_state]))
        q[state][action] += args.learning_rate * (target - q[state][action])
        state = next_state
        episodic_return += reward
        episodic_length += 1
        if terminated or truncated:
            writer.add_scalar("charts/episodic_return", episodic_return, global_step)
            writer.add_scalar("charts/episodic_length", episodic_length, global_step)
            state, _ = env.reset()
            episodic_return, episodic_length = 0.0, 0
    print(f"trained for {args.total_timesteps} steps")
    writer.close()


if __name__ == "__main__":
    main()
