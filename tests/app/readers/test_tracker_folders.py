"""The runs in the folders of W&B, MLflow and Sacred."""

import sqlite3
from contextlib import closing

import pytest

from foreign import EVENTS, all_in_pieces, scalars
from trackers import write_mlflow, write_mlflow_db, write_sacred, write_wandb

ROWS = [{"global_step": 100 * n, "episode_return": n} for n in (1, 2, 3)]
CURVE = [(100, 1), (200, 2), (300, 3)]


def test_an_offline_run_of_wandb_is_one_run_however_often_it_holds_its_data(found, curve, tmp_path):
    folder = tmp_path / "runs/wandb/offline-run-20240101_000000-abc1"
    write_wandb(folder, ROWS, config={"env_id": "E", "seed": 3, "lr": 0.1}, name="red-1")
    (folder.parent / "latest-run").symlink_to(folder.name)
    [run] = found({f"wandb/{folder.name}/files/logs/{EVENTS}": scalars(("episode_return", 100, 9))})
    assert (run.path, run.name, run.env, run.seed, run.params) == (str(folder), "red-1", "E", 3, {"lr": 0.1})
    assert (curve(run), run.state, run.keys) == (CURVE, "finished", ["episode_return", "train_return"])


def test_a_resumed_run_of_wandb_goes_on_under_its_id(found, curve, tmp_path):
    write_wandb(tmp_path / "runs/run-20240101_000000-abc1", ROWS[:2], exit_code=1, config={"lr": 0.1})
    [before] = found({})
    write_wandb(tmp_path / "runs/run-20240102_000000-abc1", ROWS[2:])
    [after] = found({})
    assert (before.state, after.state, after.id, after.params) == (
        "failed",
        "finished",
        before.id,
        {"lr": 0.1},
    )
    assert curve(after) == CURVE


def test_define_metric_names_the_step(found, curve, tmp_path):
    rows = [{"ticks": step, "episode_return": value} for step, value in CURVE]
    write_wandb(tmp_path / "runs/a", rows, step_metrics={"*": "ticks"})
    assert curve(*found({})) == CURVE


def test_a_log_of_wandb_cut_anywhere(tmp_path):
    data = write_wandb(tmp_path / "w", ROWS, config={"lr": 1}, step_metrics={"*": "global_step"}).read_bytes()
    files = {"run-abc1.wandb": data}
    assert all_in_pieces(
        files, [("run-abc1.wandb", cut) for cut in range(0, len(data), 13)]
    ) == all_in_pieces(files)


def test_mlflow_points_with_no_step_are_numbered(found, curve, tmp_path):
    write_mlflow(tmp_path / "runs/1/a", {"reward": [(0, 5), (0, 6), (0, 7)]}, {"env.id": "E", "env.size": 2})
    [run] = found({})
    assert (curve(run), run.env, run.params) == ([(0, 5), (1, 6), (2, 7)], "E", {"env_settings": {"size": 2}})


def test_an_mlflow_line_with_no_newline_waits_and_says_so(found, curve):
    [run] = found({"a/meta.yaml": "status: 3", "a/metrics/reward": "1 5 10\n2 6 2"})
    assert (curve(run), "no newline" in run.warnings[0]) == ([(10, 5)], True)


def test_an_mlflow_database_holds_many_runs_and_a_deleted_one_goes(found, curve, tmp_path):
    path = tmp_path / "runs" / "mlflow.db"
    path.parent.mkdir()
    write_mlflow_db(path, "a", {"reward": CURVE}, {"lr": 0.1, "seed": 1})
    [first] = found({})
    write_mlflow_db(path, "b", {"reward": CURVE[:1]}, {"lr": 0.1, "seed": 2})
    runs = found({})
    assert [(run.seed, curve(run), run.group) for run in runs] == [
        (1, CURVE, first.group),
        (2, CURVE[:1], first.group),
    ]
    assert runs[0].id == first.id
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE runs SET lifecycle_stage = 'deleted' WHERE run_uuid = 'a'")
    assert [(run.id, curve(run)) for run in found({})] == [(runs[1].id, CURVE[:1])]


def test_runs_of_different_mlflow_experiments_are_not_seeds(found, tmp_path):
    for seed, experiment in enumerate(["ppo", "dqn"]):
        write_mlflow(
            tmp_path / f"runs/{seed}/a", {"reward": CURVE}, {"seed": seed, "lr": 1}, experiment=experiment
        )
    assert len({run.group for run in found({})}) == 2


@pytest.mark.parametrize(("status", "state"), [("COMPLETED", "finished"), ("RUNNING", "unknown")])
def test_sacred_keeps_its_points_while_the_file_is_half_written(found, curve, tmp_path, status, state):
    write_sacred(tmp_path / "runs/1", {"test_return_mean": CURVE}, status=status)
    [run] = found({})
    assert (run.state, curve(run, "eval_return")) == (state, CURVE)
    [run] = found({"1/metrics.json": '{"test_return_mean": {"ste'})
    assert curve(run, "eval_return") == CURVE
