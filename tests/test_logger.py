import json
import os
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from stable_baselines3 import DQN
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.monitor import Monitor

import rlboard
from foreign import points
from harness import ENVIRONMENT


def test_a_loop_of_ones_own_is_ranked_and_its_best_weights_are_served(viewer, tmp_path):
    model = torch.nn.Linear(1, 1)
    for seed in np.arange(2):
        params = {"lr": np.float32(0.5), "activation": torch.nn.ReLU}
        with rlboard.start_run(
            env="Mine", algorithm="mine", seed=seed, params=params, data=viewer.data
        ) as run:
            for step, score in [
                (np.int64(1), torch.tensor(7.0)),
                (2e0, np.float32(9 + seed)),
                (torch.tensor(3), 4),
            ]:
                run.log(step, {"eval_return": score, "frame": 0, "parts": {"a": np.float64("nan")}})
                model.bias.data.fill_(score)
                run.save_checkpoint(model.state_dict() | {"tied": model.bias}, step=step, score=score)
            assert viewer.client.run(run.id)["state"] == "running"
        assert viewer.client.run(run.id)["state"] == "finished"
    series = viewer.client.metrics(run.id)
    assert (series["eval_return"], series["parts/a"]["value"]) == (
        {"step": [1, 2, 3], "value": [7, 10, 4]},
        [None] * 3,
    )
    [row] = viewer.client.leaderboard("Mine", score="max")["rows"]
    assert (row["n"], row["score"], viewer.client.run(run.id)["params"]) == (
        2,
        9.5,
        {"lr": 0.5, "activation": "ReLU"},
    )
    assert load_file(viewer.client.download(env="Mine", path=tmp_path))["bias"].item() == 10


def test_a_mistake_names_its_key_and_writes_nothing(tmp_path):
    with rlboard.start_run(data=tmp_path) as run:
        for step, metrics, says in [
            (1, {"ok": 1, "batch": np.zeros(2)}, "'batch'"),
            (1, {"batch": torch.zeros(2)}, "'batch'"),
            (1.5, {}, "step"),
            (None, {}, "step"),
            (1, {"step": 2}, "step"),
        ]:
            with pytest.raises(rlboard.InvalidInput, match=f"^{says}:"):
                run.log(step, metrics)
        with pytest.raises(rlboard.InvalidInput, match="object"):
            run.save_checkpoint({"a": object()}, 1)
    assert (run.path / "metrics.jsonl").read_text() == ""
    with pytest.raises(rlboard.WrongState):
        run.log(2, {})


@pytest.mark.parametrize(
    ("ending", "state", "says"),
    [
        ("pass", "finished", None),
        ("1 / 0", "failed", "ZeroDivisionError"),
        ("with run: sys.exit(3)", "failed", "SystemExit"),
        ("with run: sys.exit()", "finished", None),
        ("raise KeyboardInterrupt", "cancelled", None),
        ("os.kill(os.getpid(), 9)", "failed", "killed"),
    ],
)
def test_however_a_script_ends_it_is_not_left_running_and_needs_no_torch(
    index, tmp_path, ending, state, says
):
    script = (
        "import os, sys, numpy, rlboard\nrun = rlboard.start_run('E')\nrun.log(1, {'train_return': 2})\n"
        f"run.save_checkpoint({{'w': numpy.ones(2)}}, 1)\nprint('torch' in sys.modules, flush=True)\n{ending}"
    )
    env = ENVIRONMENT | {"RLBOARD_DATA": str(tmp_path)}
    assert subprocess.run([sys.executable, "-c", script], env=env, capture_output=True).stdout == b"False\n"
    index.scan()
    [run] = index.runs()
    assert (run.state, run.scores["final"], run.best.step) == (state, 2, 1)
    assert says in run.error if says else run.error is None


def test_a_run_on_another_host_fails_when_its_heartbeat_stops(index, tmp_path):
    with rlboard.start_run(data=tmp_path) as run:
        path = run.path / "status.json"
        status = json.loads(path.read_text())
        status["worker"]["host"] = "elsewhere"
        path.write_text(json.dumps(status))
        index.scan()
        assert index.run(run.id).state == "running"
        os.utime(path, (0, 0))
        index.scan()
        assert (index.run(run.id).state, index.run(run.id).error[-6:]) == ("failed", "silent")


def test_the_stable_baselines3_callback(index, tmp_path):
    for seed in (1, 2):
        callback = rlboard.Sb3Callback(data=tmp_path, tags=["sb3"])
        evaluate = EvalCallback(
            Monitor(gymnasium.make("CartPole-v1")), n_eval_episodes=1, eval_freq=200, verbose=0
        )
        model = DQN("MlpPolicy", "CartPole-v1", buffer_size=1000, seed=seed).learn(500, [callback, evaluate])
    index.scan()
    run = index.run(callback.run.id)
    assert (run.state, run.env, run.algorithm, run.seed, run.step) == (
        "finished",
        "CartPole-v1",
        "dqn",
        2,
        500,
    )
    series = points(index, run.id)
    assert [step for step, _ in series["eval_return"]] == [200, 400]
    assert run.best.eval_return == evaluate.best_mean_reward == run.scores["max"]
    assert len(series["train_return"]) > 2
    assert (len(index.snapshot().groups), run.warnings) == (1, [])
    model.policy.load_state_dict(load_file(run.path + "/checkpoints/latest.safetensors"))


def test_the_callback_records_what_makes_its_environment_another_task(index, tmp_path):
    for kwargs in ({"render_mode": "rgb_array"}, {"max_episode_steps": 20, "sutton_barto_reward": True}):
        env = gymnasium.make("CartPole-v1", **kwargs)
        DQN("MlpPolicy", env, buffer_size=10).learn(4, rlboard.Sb3Callback(data=tmp_path))
    index.scan()
    recorded = sorted((run.env_kwargs for run in index.runs()), key=len)
    assert recorded == [{}, {"max_episode_steps": 20, "sutton_barto_reward": True}]
