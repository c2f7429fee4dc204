"""Folders that Stable-Baselines3 and torch's SummaryWriter are writing at this moment."""

import csv

import gymnasium
import numpy as np
import pytest
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback, EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import configure
from stable_baselines3.common.monitor import Monitor
from torch.utils.tensorboard import SummaryWriter

from foreign import points


@pytest.mark.slow
def test_stable_baselines3_while_it_trains(index, tmp_path):
    folder, seen, episodes = tmp_path / "runs" / "a", [], []

    class Watch(BaseCallback):
        def _on_step(self):
            episodes.extend(info["episode"] for info in self.locals["infos"] if "episode" in info)
            if self.n_calls % 25 == 0:
                index.scan()
                seen.append(points(index).get("train_return", []))
                assert [value for _, value in seen[-1]] == [episode["r"] for episode in episodes]
            return True

    model = PPO(
        "MlpPolicy", make_vec_env("CartPole-v1", 3, 0, monitor_dir=folder), n_steps=64, n_epochs=1, seed=4
    )
    model.set_logger(configure(str(folder), ["csv", "tensorboard"]))
    evaluate = EvalCallback(
        Monitor(gymnasium.make("CartPole-v1")), None, None, 2, 100, str(folder), verbose=0
    )
    model.learn(900, [Watch(), evaluate])
    model.save(folder / "model")
    model.env.close()
    model.logger.close()
    index.scan()
    series, run = points(index), index.run("a")
    assert len({len(each) for each in seen}) > 5
    assert series["train_return"][-1][0] == sum(episode["l"] for episode in episodes)
    assert series["eval_return"] == list(
        zip([300, 600, 900], np.mean(evaluate.evaluations_results, 1), strict=True)
    )
    with (folder / "progress.csv").open() as file:
        losses = [
            (int(row["time/total_timesteps"]), float(row["train/loss"]))
            for row in csv.DictReader(file)
            if row["train/loss"]
        ]
    assert series["train/loss"] == losses
    assert len(losses) >= 3
    assert (run.env, run.algorithm, run.seed, run.params["n_steps"], run.warnings) == (
        "CartPole-v1",
        "ppo",
        4,
        64,
        [],
    )


def test_a_summary_writer_as_cleanrl_uses_it(index, tmp_path):
    for seed in (1, 2):
        with SummaryWriter(tmp_path / "runs" / f"ALE__ppo_atari__{seed}__170") as writer:
            args = {
                "exp_name": "ppo_atari",
                "seed": seed,
                "env_id": "ALE/Pong-v5",
                "learning_rate": 2.5e-4,
                "track": False,
            }
            writer.add_text(
                "hyperparameters", "|param|value|\n|-|-|\n" + "\n".join(f"|{k}|{v}|" for k, v in args.items())
            )
            writer.add_histogram("weights", np.arange(9.0), 0)
            for count in range(1, 5):
                writer.add_scalar("charts/episodic_return", count / 4, count * 2**30, new_style=count % 2)
                writer.flush()
                index.scan()
                run = index.run(f"ALE__ppo_atari__{seed}__170")
                assert points(index, run.id)["train_return"] == [
                    (n * 2**30, n / 4) for n in range(1, count + 1)
                ]
        assert (run.env, run.algorithm, run.seed) == ("ALE/Pong-v5", "ppo_atari", seed)
        assert (run.params, run.keys) == (
            {"learning_rate": pytest.approx(2.5e-4)},
            ["charts/episodic_return", "train_return"],
        )
    assert len(index.snapshot().groups) == 1
