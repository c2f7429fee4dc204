"""Which of a folder's files are read as logs, and why the others are not."""

import errno
import json
import os

import pytest

from foreign import by_group, table, write_files
from rlboard.app.readers.folders import tables
from rlboard.app.readers.protocol import Keys
from rlboard.naming.names import meaning_of


def test_files_with_the_same_columns_never_hide_one_another(found):
    files = {f"a/{name}.csv": table("step,success", [1, 1]) for name in ("left", "right")}
    files |= {f"b/{name}.csv": table("step,loss", [1, 1]) for name in ("actor", "critic")}
    runs = found(files | {"b/reward.csv": table("step,reward", [1, 1])})
    assert [run.keys for run in runs] == [
        ["success"],
        ["success"],
        ["actor/loss", "critic/loss", "reward", "train_return"],
    ]


def test_the_file_with_the_return_is_read_however_many_others_there_are(found):
    losses = {f"a/loss_{number}.csv": table(f"step,loss{number}", [1, 0]) for number in range(19)}
    [run] = found(losses | {"a/reward.csv": table("step,reward", [1, 5])})
    assert (run.scores["final"], len(run.keys)) == (5, 21)


def test_past_the_limit_of_tables_those_named_for_results_come_first(found, skipped, monkeypatch):
    monkeypatch.setattr(tables, "MAX_TABLES", 3)
    files = {f"{number}.json": "{}" for number in range(9)}
    files |= {f"loss_{number}.csv": table(f"step,loss{number}", [1, 0]) for number in range(3)}
    [run] = found(files | {"reward.csv": table("step,reward", [1, 5])})
    assert (run.scores["final"], skipped()) == (5, {"loss_2.csv": "only 3 tables of a folder are read"})


@pytest.mark.parametrize(
    ("files", "metric"),
    [
        ({"run-PPO_1-tag-rollout_ep_rew_mean.csv": "Wall time,Step,Value\n1.7e9,10,5\n"}, "train_return"),
        ({"environment.csv": "1,10,5\n", "loss.csv": "1,10,0.1\n", "params.json": "{}"}, "eval_return"),
        ({"scalars/eval/reward.csv": "10,5\n"}, "eval_return"),
        ({"scores.txt": "steps\tepisodes\tmean\tmedian\tstdev\n10\t2\t5\t4\t1\n"}, "eval_return"),
        ({"run-a-tag-charts_episodic_return (1).json": "[[1.7e9, 10, 5]]"}, "train_return"),
        (
            {
                f"checkpoint-{n}/trainer_state.json": {"log_history": [{"step": n, "reward": n / 2}]}
                for n in (4, 10)
            },
            "train_return",
        ),
        ({"trainer_state.json": json.dumps({"log_history": [{"step": 10, "reward": 5}]})}, "train_return"),
        ({"results.json": json.dumps({"timesteps": [10], "eval_returns": [[4, 6]]})}, "eval_return"),
        ({"eval.csv": "step,episode_reward\n10,5\n"}, "eval_return"),
        ({"progress.txt": "Epoch\taverage-episode-return\ttotal-env-interacts\n0\t5\t10\n"}, "train_return"),
    ],
    ids=[
        "tensorboard",
        "d3rlpy",
        "torchrl",
        "pfrl",
        "tensorboard json",
        "checkpoints",
        "trl",
        "lists",
        "eval.csv",
        "hyphens",
    ],
)
def test_other_shapes_of_file(found, files, metric):
    [run] = found({f"a/{name}": text for name, text in files.items()})
    assert (run.metric, run.step, run.scores["final"], run.warnings) == (metric, 10, 5, [])


def test_whatever_looks_like_a_log_and_is_not_read_is_named(found, skipped, monkeypatch):
    monkeypatch.setattr(tables, "MAX_BYTES_WITHOUT_RETURN", 100)
    files = {
        "mine.csv": ("tick,gain\n1,2\n", "none of its columns"),
        "sensor.csv": (table("step,volts", *[[1, 2]] * 50), "it is over"),
        "buffer.csv": ("step,obs,action,reward\n1,2,3,4\n", "transitions"),
        "curves.npy": ("", "NumPy array"),
        "rewards.pkl": ("", "pickles are never loaded"),
        "results.xlsx": ("", "spreadsheets"),
        "train.log": ("step: 1, reward: 2\nstep: 2, reward: 3\n", "not a table"),
        "atari.json": ('[{"Iteration": 1, "Value": 2}]', "lacks a known step or a known return"),
        "numbers.csv": ("1,2\n3,4\n", "no header"),
        "export.csv": ("Name,State,Created,Runtime,reward,step\na,finished,x,1,2,3\n", "table of runs"),
        "run1.dat": ("tick gain\n1 2\n3 4\n5 6\n", "none of its columns"),
        "log.csv.gz": ("", "compressed"),
    }
    assert (
        found(
            {name: text for name, (text, _) in files.items()}
            | {"model.pkl": "", "notes.txt": "Try 2 seeds,\nthen 5.\n"}
        )
        == []
    )
    assert skipped().keys() == files.keys()
    assert all(cause in skipped()[name] for name, (_, cause) in files.items())


@pytest.mark.parametrize("failing", ["mine.csv", "config.json"])
def test_a_disk_error_in_looking_at_a_table_or_its_settings_passes(found, tmp_path, monkeypatch, failing):
    files = {"a/mine.csv": table("step,reward", [1, 5]), "a/config.json": {"lr": 1}, "a/videos/x": ""}
    for path in write_files(tmp_path / "runs", files).rglob("*"):
        os.utime(path, (1.7e9, 1.7e9))
    real_open = os.open

    def open_or_fail(path, *arguments, **options):
        if str(path).endswith(failing):
            raise OSError(errno.EIO, "Input/output error")
        return real_open(path, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(os, "open", open_or_fail)
        assert all("Input/output error" in run.warnings[0] for run in found({}))
    assert [(run.params, run.scores["final"], run.warnings) for run in found({})] == [({"lr": 1}, 5, [])]


def test_the_user_can_name_every_column(found, index, tmp_path):
    rows = [[1, 1, "x", "maze", 5], [1, 2, "x", "maze", 7], [1, 1, "y", "maze", 9]]
    assert found({"a/t.csv": table("tick,draw,kind,world,gain", *rows), "b/t.csv": "3,4\n5,6\n"}) == []
    index.choices.replace(
        {
            str(tmp_path / "runs/a"): Keys("tick", "gain", "draw", "kind", "world"),
            str(tmp_path / "runs/b/t.csv"): Keys("row", "2", env_name="pole"),
        }
    )
    runs = found({})
    assert by_group(runs) == [[5, 7], [6], [9]]
    assert [(run.env, run.seed, run.step) for run in runs[2:]] == [("maze", 1, 1), ("pole", None, 2)]


@pytest.mark.parametrize(
    ("canonical", "names"),
    [
        ("train_return", "Total Reward,avg-return,ep_rew,charts/episodic_return,train/reward,mean_score"),
        ("eval_return", "test/reward,Eval Mean Reward,evaluation/Returns Mean,val_return,test_return_mean"),
        (None, "reward_std,max_reward,score,train/ret,intrinsic_reward,reward_loss,Train/mean_reward/time"),
    ],
)
def test_which_names_are_returns(canonical, names):
    for name in names.split(","):
        assert (meaning_of(name) and meaning_of(name).canonical) == canonical, name
