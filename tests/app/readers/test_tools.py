"""Small folders of each shape that other tools write."""

import json
import math
import struct
import time

import numpy as np
import pytest
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.util.tensor_util import make_tensor_proto

from foreign import EVENTS, jsonl, points, read_in_pieces, records, scalars, write_files
from rlboard.app.readers.foreign_weights import best_and_latest, find_weights


def ray_state(version, *trials, written=1.6e9):
    listed = {
        "0.8": {
            "checkpoints": [
                trial | {"logdir": f"C:\\old\\{trial['relative_logdir']}", "relative_logdir": None}
                for trial in trials
            ]
        },
        "2.4": {"checkpoints": [json.dumps(trial) for trial in trials]},
        "2.7": {"trial_data": [[json.dumps(trial), '{"start_time": 1.5e9}'] for trial in trials]},
    }
    return listed[version] | {"stats": {"timestamp": written}}


def trial(name, status, **more):
    return {
        "trial_id": f"id-{name}",
        "relative_logdir": name,
        "status": status,
        "trainable_name": "PPO",
    } | more


@pytest.mark.parametrize("version", ["0.8", "2.4", "2.7"])
def test_ray_trials_get_their_status_from_every_state_file_newest_first(runs, version):
    def params(seed):
        return {
            "env": "E-v0",
            "seed": seed,
            "lr": 0.1,
            "callback": f"<function f at 0x{seed}a>",
            "env_config": {"n": 2},
        }

    row = {"timesteps_total": 10, "episode_reward_mean": 3, "config": {"lr": 0.1}, "timestamp": 1.6e9}
    found = runs(
        {
            "x/experiment_state-2020-01.json": ray_state(version, trial("a", "RUNNING"), trial("b", "ERROR")),
            "x/experiment_state-2020-02.json": ray_state(
                version, trial("a", "TERMINATED"), trial("c", "RUNNING")
            ),
            "x/renamed/result.json": jsonl(row | {"trial_id": "id-a"}),
            "x/renamed/params.json": params(1),
            "x/renamed/progress.csv": "timesteps_total,episode_reward_mean,other\n10,999,1\n",
            "x/b/params.json": params(2),
            "x/b/error.txt": "Traceback\nValueError: bad\n",
            "x/c/params.json": params(3),
            "x/c/result.json": "",
            "x/c/progress.csv": "timesteps_total,episode_reward_mean\n10,4\n",
        }
    )
    done, failed, stale = found["x/renamed"], found["x/b"], found["x/c"]
    assert [(run.state, run.seed) for run in (done, failed, stale)] == [
        ("finished", 1),
        ("failed", 2),
        ("unknown", 3),
    ]
    assert (done.env, done.algorithm, done.env_kwargs, done.source) == ("E-v0", "ppo", {"n": 2}, "ray")
    assert done.group == failed.group == stale.group
    assert (done.scores["final"], stale.scores["final"], failed.error) == (3, 4, "ValueError: bad")
    assert done.keys == ["episode_reward_mean", "timestamp", "train_return"]
    assert stale.warnings == [
        "Ray last listed it as RUNNING, but nothing has been heard of it since 2020-09-13"
    ]


def test_a_live_trial_of_todays_rllib(runs, index):
    rows = [
        {
            "num_env_steps_sampled_lifetime": 100.0 * n,
            "training_iteration": n,
            "env_runners": {"episode_return_mean": x},
        }
        for n, x in [(1, math.nan), (2, 5)]
    ]
    files = {"x/a/params.json": {"env": "<class 'my.Maze'>"}, "x/a/result.json": jsonl(rows[0])}
    run = runs(
        files | {"x/experiment_state-1.json": ray_state("2.7", trial("a", "RUNNING"), written=time.time())}
    )["x/a"]
    assert (run.state, run.env) == ("running", "Maze")
    assert "diverged" not in str(run.warnings)
    state = ray_state("2.7", trial("a", "TERMINATED"))
    run = runs({"x/a/result.json": jsonl(*rows), "x/experiment_state-2.json": state})["x/a"]
    assert (run.state, points(index, run.id)["train_return"]) == ("finished", [(100, None), (200, 5)])


def test_a_new_trial_is_live_though_the_state_file_no_longer_says_when_it_was_written(runs):
    state = ray_state("2.7", trial("a", "RUNNING")) | {"stats": {"start_time": time.time() - 5}}
    run = runs({"x/experiment_state-1.json": state, "x/a/params.json": {}, "x/a/result.json": ""})["x/a"]
    assert run.state == "running"


def test_rays_steps_are_counted_on_when_they_start_again_and_its_iterations_do_not():
    rows = [
        {"training_iteration": n + 1, "timesteps_total": 100 * (n % 3 + 1), "episode_reward_mean": n}
        for n in range(8)
    ]
    series, warnings = read_in_pieces({"result.json": jsonl(*rows)}, [("result.json", 300)])
    assert (series["train_return"], warnings) == ([(100 * (n + 1), n) for n in range(8)], [])


def test_a_state_file_that_is_a_pickle_is_never_loaded(runs):
    run = runs(
        {
            "x/experiment_state-1.json": b"\x80\x04N.",
            "x/a/result.json": jsonl({"training_iteration": 1, "reward": 1}),
        }
    )["x/a"]
    assert (run.scores["final"], run.warnings) == (
        1,
        ["experiment_state-1.json could not be read: it is a pickle, and those are never loaded"],
    )


@pytest.mark.parametrize("shape", [(2, 2), (2, 2, 1)])
def test_the_zoo(runs, index, tmp_path, shape):
    tag = "!!python/object/apply:collections.OrderedDict\n- "
    for number in (1, 2):
        args = f"[[algo, sac], [env, E-v1], [seed, {number}], [n_timesteps, -1], [log_folder, l{number}]]"
        files = {
            "0.monitor.csv": '#{"t_start": 100.0, "env_id": "E-v1"}\nr,l,t\n1,10,1\n3,30,7\n',
            "1.monitor.csv": '#{"t_start": 105.0, "env_id": "E-v1"}\nr,l,t\n2,20,1\n',
            "progress.csv": "train/loss,rollout/ep_rew_mean,time/total_timesteps\n,99,10\n0.5,,20\n",
            "E-v1/args.yml": tag + args,
            "E-v1/config.yml": tag + "- [gamma, 0.9]\n  - [n_timesteps, 1.0e+3]",
        }
        folder = write_files(tmp_path / "runs" / f"E-v1_{number}", files)
        np.savez(folder / "evaluations.npz", timesteps=[30, 60], results=np.reshape([1, 3, 5, 9], shape))
    first, second = runs({}).values()
    series = points(index, first.id)
    assert series["train_return"] == [(10, 1), (30, 2), (60, 3)]
    assert (series["eval_return"], series["train/loss"]) == ([(30, 2), (60, 7)], [(20, 0.5)])
    assert (first.algorithm, first.seed, first.steps, first.params) == ("sac", 1, 1000, {"gamma": 0.9})
    assert (first.group, first.warnings) == (second.group, [])


def test_an_npz_file_of_objects_is_never_unpickled(runs, tmp_path):
    np.savez(write_files(tmp_path / "runs" / "a", {"x": ""}) / "evaluations.npz", timesteps=[1], results=[{}])
    assert "Object arrays cannot be loaded" in runs({})["a"].warnings[0]


def test_sources_are_preferred_in_order(runs, tmp_path):
    files = {
        "a/result.json": jsonl({"timesteps_total": 1, "reward": 1}),
        "a/metrics.jsonl": jsonl({"step": 1, "train_return": 2}),
        "a/monitor.csv": '#{"t_start": 0}\nr,l,t\n3,1,1\n',
        "a/progress.csv": "step,rollout/ep_rew_mean\n1,4\n",
        f"a/{EVENTS}": scalars(("charts/episodic_return", 1, 5)),
    }
    runs(files)
    for expected, name in enumerate(files, 1):
        assert [run.scores["final"] for run in runs({}).values()] == [expected]
        (tmp_path / "runs" / name).unlink()
    assert runs({}) == {}


def test_scalars_as_tensors():
    def event(tag, tensor):
        return Event(step=7, summary=Summary(value=[Summary.Value(tag=tag, tensor=tensor)]))

    tensors = {
        kind.__name__: make_tensor_proto(kind(3)) for kind in (np.float16, np.float32, np.float64, np.int64)
    }
    tensors["packed"] = {"dtype": 1, "tensor_content": struct.pack("<f", 3)}
    others = {"vector": make_tensor_proto([1.0, 2.0]), "text": make_tensor_proto("3")}
    series, _ = read_in_pieces({EVENTS: records(*(event(*each) for each in (tensors | others).items()))})
    assert series == {tag: [(7, 3)] for tag in tensors}


def test_a_restarted_run_replaces_what_it_abandoned():
    first = scalars(
        ("x", 1, 1), ("x", 2, 2), ("x", 2, 2.5), ("by episode", 0, 0), ("x", 3, 3), ("rare", 3, 3)
    )
    purge = records(Event(step=3, session_log=SessionLog(status=SessionLog.START)))
    series, _ = read_in_pieces({EVENTS: first, EVENTS + "2": purge + scalars(("x", 3, 30))})
    assert series == {"by episode": [(0, 0)], "x": [(1, 1), (2, 2), (2, 2.5), (3, 30)]}
    assert read_in_pieces({EVENTS: first, EVENTS + "2": scalars(("x", 2, 20))})[0]["x"] == [(1, 1), (2, 20)]


def test_a_damaged_record_is_never_believed():
    good, bad, last = (bytearray(scalars(("reward", step, 1))) for step in (1, 2, 3))
    bad[-6] ^= 1
    series, warnings = read_in_pieces({EVENTS: bytes(good + bad + last + good[:-3])})
    assert (series["reward"], len(warnings)) == ([(1, 1), (3, 1)], 1)
    assert "the rest was skipped" in read_in_pieces({EVENTS: bytes(good + b"x" + last)})[1][0]


def test_unity_ml_agents(runs):
    config = (
        "behaviors:\n  Ball:\n    trainer_type: poca\n    max_steps: 50\n    hyperparameters: {beta: 0.1}\n"
    )
    files = {"first/configuration.yaml": config + "env_settings: {seed: 4}\n"}
    run = runs(files | {f"first/Ball/{EVENTS}": scalars(("Environment/Cumulative Reward", 10, 2))})[
        "first/Ball"
    ]
    assert (run.name, run.env, run.algorithm, run.seed, run.steps) == ("first/Ball", "Ball", "poca", 4, 50)
    assert (run.params, run.scores["final"]) == ({"hyperparameters": {"beta": 0.1}}, 2)


def test_names_group_runs_only_where_they_say_that_those_are_seeds(runs):
    names = [
        "fast/seed_0",
        "fast/seed_1",
        "slow/seed_0",
        "CartPole-v1/PPO_1",
        "CartPole-v1/PPO_2",
        "Pong-v5__dqn__3__170",
    ]
    found = runs({f"{name}/{EVENTS}": scalars(("reward", 1, 1)) for name in names})
    assert [found[name].seed for name in names] == [0, 1, 0, None, None, 3]
    assert [(found[name].env, found[name].algorithm) for name in names[4:]] == [
        ("CartPole-v1", "ppo"),
        ("Pong-v5", "dqn"),
    ]
    assert found[names[0]].group == found[names[1]].group
    assert len({run.group for run in found.values()}) == 5


def test_a_scripts_own_files_are_runs_and_data_sets_are_not(runs, index):
    found = runs(
        {
            "a/train.csv": "step,episode_reward\n1,2\n",
            "a/eval.csv": "step,episode_reward\n1,3\n",
            "a/args.json": {"ENV_ID": "E", "Seed": 5, "lr": 1, "output_dir": "a"},
            "two/x.jsonl": jsonl({"step": 1, "reward": 1}),
            "two/y.jsonl": jsonl({"step": 1, "reward": 2}),
            "data/iris.csv": "petal,sepal\n1,2\n",
            "late/mine.csv": "",
            "summary.csv": "run,steps,reward\na,1,2\n",
        }
    )
    assert list(found) == ["a", "two"]
    assert (points(index)["train_return"], points(index)["eval_return"]) == ([(1, 2)], [(1, 3)])
    assert (found["a"].env, found["a"].seed, found["a"].params) == ("E", 5, {"lr": 1})
    assert [(run.name, run.scores["final"]) for run in index.runs()[1:]] == [("x", 1), ("y", 2)]
    assert runs({"late/mine.csv": "step,reward\n1,8\n"})["late"].scores["final"] == 8


@pytest.mark.parametrize(
    "files",
    [
        {EVENTS: scalars(("loss", 1, 0)), "log.csv": "step,reward\n1,5\n"},
        {EVENTS: scalars(("reward", 1, 5)), "progress.csv": "step,loss\n1,0\n"},
        {
            "train.monitor.csv": '#{"t_start": 0}\nr,l,t\n5,1,1\n',
            "test.monitor.csv": '#{"t_start": 0}\nr,l,t\n9,1,1\n',
        },
        {"train.csv": "step,reward\n1,5\n", "test.csv": "step,reward\n1,9\n"},
        {"train.csv": "step,reward\n1,5\n", "params.json": "{}", "result.json": '{"best": 9}'},
        {"progress.txt": "Epoch\tAverageEpRet\tTotalEnvInteracts\n0\t5\t1\n"},
    ],
    ids=lambda files: " ".join(files),
)
def test_the_training_returns_are_found_among_other_files(files):
    series, warnings = read_in_pieces(files)
    assert (series["train_return"], warnings) == ([(1, 5)], [])


def test_experiments_that_differ_are_never_seeds_of_each_other(runs):
    log = jsonl({"step": 1, "reward": 1})
    files = {f"{rate}/Mini-Grid-v0/ppo_seed0/metrics.jsonl": log for rate in ("lr0.1", "lr0.2")}
    for track in ("monza", "spa"):
        config = {
            "env": {"id": "Race"},
            "algorithm": {"name": "sac", "lr": 1},
            "env_kwargs": {"track": track},
        }
        files |= {f"{track}/metrics.jsonl": log, f"{track}/config.json": config}
    found = runs(files).values()
    assert len({run.group for run in found}) == 4
    assert {(run.env, run.algorithm) for run in found} == {("Mini-Grid-v0", "ppo"), ("Race", "sac")}


@pytest.mark.parametrize(
    ("names", "best", "latest"),
    [
        (["ep900.pt", "ep1000.pt", "ep80.pt", "optimizer.pt"], "ep1000.pt", "ep1000.pt"),
        (
            ["best_model.zip", "Pong-v4.zip", "rl_model_50_steps.zip", "vecnormalize.pkl"],
            "best_model.zip",
            "Pong-v4.zip",
        ),
        (
            ["checkpoint_2/state.pkl", "checkpoint_2/z.json"],
            "checkpoint_2/state.pkl",
            "checkpoint_2/state.pkl",
        ),
        (["args.pkl", "model_2000.pt", "model_900.pt"], "model_2000.pt", "model_2000.pt"),
        (
            ["notes.pkl", "training_args.pt", "best_args.pkl", "rng_state.pth", "2000.pt"],
            "2000.pt",
            "2000.pt",
        ),
        (
            ["model_config3_2000.pt", "model_1000.pt", "code.zip"],
            "model_config3_2000.pt",
            "model_config3_2000.pt",
        ),
        (["args.pkl", "q_table.pkl"], "q_table.pkl", "q_table.pkl"),
        (["ppo_normalized.zip", "vecnormalize.pkl"], "ppo_normalized.zip", "ppo_normalized.zip"),
        (["args.pkl", "replay_buffer.pkl"], None, None),
    ],
)
def test_best_and_latest_are_weights(tmp_path, names, best, latest):
    files = find_weights(write_files(tmp_path, dict.fromkeys(names, "x")), lambda path: False)
    assert [each and each.name for each in best_and_latest(files)] == [best, latest]
