import json
import os
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import rlboard
from foreign import points
from harness import ENVIRONMENT, cli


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
        status["worker"] |= {"host": "elsewhere", "space": "another boot", "machine": "another"}
        path.write_text(json.dumps(status))
        index.scan()
        assert index.run(run.id).state == "running"
        os.utime(path, (0, 0))
        index.scan()
        assert (index.run(run.id).state, index.run(run.id).error[-6:]) == ("failed", "silent")


@pytest.mark.parametrize(
    ("steps", "last", "ending", "state"),
    [
        (1000, 100, "sys.exit(1)", "failed"),
        (None, 100, "sys.exit('no luck')", "failed"),
        (1000, 100, "sys.exit(0)", "finished"),
        (1000, 100, "raise SystemExit(1)", "cancelled"),
        (1000, 100, "return 1", "cancelled"),
        (1000, 900, "return 0", "finished"),
        (1000, 100, "run.finish()", "finished"),
    ],
)
def test_a_program_that_exits_early_with_no_with_block(index, tmp_path, steps, last, ending, state):
    script = f"""
import sys, rlboard
def main():
    run = rlboard.start_run("E", steps={steps}, data=sys.argv[1])
    for step in range(100, {last} + 1, 100):
        run.log(step, dict(train_return=2))
    {ending}
sys.exit(main())"""
    subprocess.run([sys.executable, "-c", script, tmp_path], env=ENVIRONMENT, capture_output=True)
    index.scan()
    [run] = index.runs()
    assert run.state == state
    assert ("exited at step 100 of 1,000" in str(run.warnings)) == (state == "cancelled")


@pytest.mark.parametrize(
    ("ending", "state"),
    [
        ("train()", "finished"),
        ("train()\nwith contextlib.suppress(SystemExit): sys.exit(1)", "finished"),
        ("threading.Thread(target=lambda: train() / 0).start()", "cancelled"),
    ],
)
def test_a_script_that_stops_training_early_and_runs_to_its_end(index, tmp_path, ending, state):
    script = (
        "import contextlib, sys, threading, rlboard\n"
        "def train(): rlboard.start_run('E', steps=1000, data=sys.argv[1]).log(100, {'train_return': 2})\n"
    )
    subprocess.run([sys.executable, "-c", script + ending, tmp_path], env=ENVIRONMENT, capture_output=True)
    index.scan()
    assert [run.state for run in index.runs()] == [state]


def test_no_metric_is_dropped_in_silence(index, tmp_path):
    with rlboard.start_run(data=tmp_path) as run:
        for step in (1, 2):
            run.log(step, {"time": 3.2, "Step": 7, "won": np.True_, "loss": "0.5", "train_return": 1})
        run.log(3, {"time": {"fps": 60}, "phase": "warm-up", "losses": [1, 2]})
    index.scan()
    values = {key: [value for _, value in series] for key, series in points(index, run.id).items()}
    assert values == {
        "logged/time": [3.2, 3.2],
        "logged/Step": [7, 7],
        "won": [1, 1],
        "loss": [0.5, 0.5],
        "train_return": [1, 1],
        "time/fps": [60],
    }
    warnings = index.run(run.id).warnings
    for says in ("time is kept as logged/time", "Step is kept as logged/Step", "phase was", "losses was"):
        assert sum(says in each for each in warnings) == 1
    assert json.loads((run.path / "metrics.jsonl").read_text().splitlines()[0])["time"] > 1e9


@pytest.mark.parametrize("saves_first", [False, True])
@pytest.mark.parametrize("row", [lambda x: {"eval_return": x}, lambda x: {"eval": {"Return": np.float32(x)}}])
def test_a_checkpoint_with_no_score_has_the_eval_return_of_its_step(index, tmp_path, saves_first, row):
    with rlboard.start_run(data=tmp_path) as run:
        for step, score in enumerate([100, 500, 300, 9, 200, 8], 1):
            calls = [partial(run.log, step, row(score)), partial(run.save_checkpoint, {"w": score}, step)]
            for call in reversed(calls) if saves_first else calls:
                call()
    index.scan()
    assert (index.run(run.id).best.step, index.run(run.id).best.eval_return) == (2, 500)
    assert load_file(run.path / "checkpoints/best.safetensors")["w"] == 500
    kept = json.loads((run.path / "checkpoints/index.json").read_text())["checkpoints"]
    assert [each["eval_return"] for each in kept] == [500, 300, 200, 8]


def test_a_score_that_is_given_is_not_replaced(index, tmp_path):
    with rlboard.start_run(data=tmp_path) as run:
        run.save_checkpoint({"w": 1}, 1, score=5)
        run.log(1, {"eval_return": 7})
    index.scan()
    assert index.run(run.id).best.eval_return == 5


def test_the_download_of_a_loops_own_weights_says_how_to_load_them(empty_server, tmp_path):
    with rlboard.start_run("Mine", data=empty_server.data) as run:
        run.log(1, {"eval_return": 1})
        run.save_checkpoint({"w": np.ones(2)}, 1)
    empty_server.client.run(run.id)
    says, path = "safetensors.torch.load_file(path)", tmp_path / "best.safetensors"
    assert says in empty_server.api.get("/best", params={"env": "Mine"}).headers["X-How-To-Load"]
    assert says in cli("download", "--env=Mine", "-o", path, "--url", empty_server.url).stderr
    assert says in cli("evaluate", path).stderr


class Decay:
    def __init__(self, rate):
        self._rate = rate

    def __call__(self, progress):
        return progress * self._rate


def test_functions_that_compute_different_things_are_different_configurations(index, tmp_path):
    def closure(rate):
        return lambda progress: progress * rate

    functions = [
        lambda progress: progress * 0.1,
        lambda progress: progress * 0.2,
        lambda progress: progress + 0.1,
        lambda progress: np.sin(progress),
        lambda progress: np.cos(progress),
        *(make(rate) for rate in (0.1, 0.2) for make in (closure, Decay, torch.nn.LeakyReLU)),
        *(partial(pow, exp=rate) for rate in (0.1, 0.2)),
        *(Decay(rate).__call__ for rate in (0.1, 0.2)),
    ]
    for function in functions:
        rlboard.start_run("E", params={"schedule": function}, data=tmp_path).finish()
    index.scan()
    assert len(index.snapshot().groups) == len(functions)


def test_equal_lambdas_group_across_processes_files_and_seeds(index, tmp_path):
    script = """
import argparse, math, sys, rlboard
args = argparse.Namespace(seed=int(sys.argv[1]), rate=float(sys.argv[2]), script=sys.argv[0])
seed = args.seed
params = {
    "schedule": lambda progress: args.rate * math.cos(progress) if "a" in {"a", "b", "c"} else 0,
    "make": lambda: print(seed),
    "layers": {"actor", "critic", "encoder"},
}
rlboard.start_run("E", seed=seed, params=params, data=sys.argv[3])"""
    for seed, rate in enumerate(["0.1", "0.1", "0.2"]):
        (path := tmp_path / f"train{seed}.py").write_text("\n" * seed + script)
        env = ENVIRONMENT | {"PYTHONHASHSEED": str(seed)}
        subprocess.run([sys.executable, path, str(seed), rate, tmp_path], env=env, check=True)
    index.scan()
    first, second, other = sorted(index.runs(), key=lambda run: run.seed)
    assert first.group == second.group != other.group


def test_a_parameter_that_is_known_only_by_its_class_is_warned_of(index, tmp_path):
    with rlboard.start_run(params={"a": {"b": object()}}, data=tmp_path) as run:
        run.log(1, {"train_return": 1})
    index.scan()
    [warning] = index.run(run.id).warnings
    assert warning.startswith("params.a.b is known only by its class")
