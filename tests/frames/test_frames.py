"""`read_runs` and `read_metrics` give what a server shows, from the files alone."""

import math
import subprocess
import sys

import pandas as pd
import pytest

from harness import Server, write_run
from made_runs import extend, make_run
from rlboard import InvalidInput, NotFound, read_metrics, read_runs
from rlboard.app.db import annotations
from rlboard.app.db.location import VARIABLE, open_for
from rlboard.rundir.layout import DataFolder

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture
def data(tmp_path):
    runs = tmp_path / "data" / "runs"
    make_run(runs, {500: 1.0, 1000: 10.0}, seed=0, run_id="a0")
    make_run(runs, {500: 5.0, 1000: 20.0}, seed=1, run_id="a1")
    make_run(runs, {500: 7.0}, seed=2, run_id="a2", state="failed")
    make_run(runs, {500: 3.0, 1000: 40.0}, params={"gamma": 0.5}, run_id="b0", project="mine")
    make_run(runs, None, seed=1, params={"gamma": 0.5}, run_id="b1", state="paused", project="mine")
    return runs.parent


def scores(frame):
    return frame.set_index("id")["score"].dropna().to_dict()


def files_in(folder):
    return {path: path.stat().st_mtime_ns for path in (folder, *folder.rglob("*"))}


def test_a_run_has_flat_settings_and_the_score_that_the_leaderboard_counts(data):
    frame = read_runs(data).sort_values("id")
    assert list(frame["id"]) == list(frame["run_id"]) == ["a0", "a1", "a2", "b0", "b1"]
    # The failed seed has the worst value that any run logged, and the paused one is not counted.
    assert scores(frame) == {"a0": 10, "a1": 20, "a2": 1, "b0": 40}
    assert list(frame["params.gamma"][3:]) == [0.5, 0.5]
    assert set(frame["ranked_by"]) == {"eval_return"}
    names = ["seed", "score", "baseline", "project", "params.gamma", "params.n_steps", "created_at"]
    kinds = ["Int64", "float64", "bool", "str", "float64", "Int64", "datetime64[us, UTC]"]
    assert [str(frame[name].dtype) for name in names] == kinds

    assert scores(read_runs(data, project="mine")) == {"b0": 40}
    assert scores(read_runs(data, budget=500, where="seed<2")) == {"a0": 1, "a1": 5, "b0": 3}
    assert list(read_runs(data, goal="min", state="finished")["id"]) == ["a0", "a1", "b0"]
    with pytest.warns(UserWarning, match="No run matches state='running'"):
        nothing = read_runs(data, state="running")
    assert nothing.empty
    assert nothing.dtypes.equals(frame[nothing.columns].dtypes)


def test_an_extended_run_has_the_score_of_its_present_group(data):
    extend(data / "runs" / "b0", {2000: 60.0})
    assert scores(read_runs(data, project="mine")) == {"b0": 60}


def test_metrics_have_every_point(data, tmp_path):
    write_run(tmp_path / "logs" / "long", range(30_000), key="train_return", every=1)
    frame = read_metrics(data, tmp_path / "logs")
    assert list(frame.columns) == ["run_id", "step", "key", "value"]
    assert frame[frame.run_id == "a0"].to_numpy().tolist() == [
        ["a0", 500, "eval_return", 1.0],
        ["a0", 1000, "eval_return", 10.0],
    ]
    long = read_metrics(data, tmp_path / "logs", keys="train_return")
    assert list(long["value"]) == list(long["step"] - 1) == list(range(30_000))
    assert len(frame.merge(read_runs(data), on="run_id")) == 7
    nothing = read_metrics(data, state="paused", keys=["eval_return"])
    assert list(map(str, nothing.dtypes)) == ["category", "int64", "category", "float64"]


def test_it_agrees_with_a_live_server_and_writes_nothing(data, tmp_path):
    logs = tmp_path / "logs"
    write_run(logs / "theirs", [1, 2], env="Mine-v0", seed=3)
    write_run(data / "runs" / "copied" / "deep", [4], env="Mine-v0", seed=4)
    with Server(data, "--workers=0", "--watch", logs) as server:
        theirs = server.client.runs(where="seed=3")[0]["id"]
        for run_id in ("a0", theirs):
            server.api.patch(f"/runs/{run_id}", json={"name": "a_b & 50%", "tags": ["x"]}).raise_for_status()
        server.client.move_folder(logs, "elsewhere")
        fields = ["id", "name", "tags", "group"]
        shown = [{name: run[name] for name in fields} for run in server.client.runs()]
        board = {row["group"]: row["score"] for row in server.client.leaderboard()["rows"]}
        frame = read_runs(data, logs)
    assert frame[fields].to_dict("records") == shown
    assert frame.groupby("group")["score"].mean().to_dict() == pytest.approx(board)
    assert frame.set_index("id")["project"][theirs] == "elsewhere"

    before = files_in(tmp_path)
    pd.testing.assert_frame_equal(read_runs(data / "runs", logs, data), frame)
    assert read_runs(data / "runs" / "a0")[["id", "name"]].to_numpy().tolist() == [["a0", "a_b & 50%"]]
    assert list(read_runs(data / "runs" / "copied")["id"]) == list(frame.query("seed == 4")["id"])
    assert files_in(tmp_path) == before


def test_edits_come_from_postgresql_or_a_warning_says_that_they_do_not(data, postgres, monkeypatch):
    url = postgres.new_database()
    monkeypatch.setenv(VARIABLE, url)
    database = open_for(DataFolder(data))
    with database.begin() as connection:
        annotations.save(connection, "a0", {"tags": ["kept"]})
    database.dispose()
    assert list(read_runs(data, tag="kept")["id"]) == ["a0"]
    for other, cause in [("", "is not set"), (postgres.new_database(), "another data folder")]:
        monkeypatch.setenv(VARIABLE, other)
        with pytest.warns(UserWarning, match=cause):
            assert len(read_runs(data)) == 5


def test_other_tools_settings_keep_their_values(tmp_path):
    write_run(tmp_path / "a", [1], lr="1e-3", layers=[8, 8], big=2**60 + 1, flag=True, env="E")
    write_run(tmp_path / "b", [2], lr=0.01, layers=[4], env="E")
    frame = read_runs(tmp_path, goal="min")
    assert list(frame["params.lr"]) == [0.001, 0.01]
    assert frame.groupby("params.layers")["score"].mean().to_dict() == {(8, 8): 1, (4,): 2}
    assert frame["params.big"][0] == 2**60 + 1
    assert frame["params.flag"].isna().tolist() == [False, True]


def test_a_table_is_read_with_the_keys_that_are_named(tmp_path):
    (tmp_path / "mine.csv").write_text("tick,gain\n1,5\n2,7\n")
    frame = read_metrics(tmp_path, step_key="tick", return_key="gain", keys="gain")
    assert frame[["step", "value"]].to_numpy().tolist() == [[1, 5], [2, 7]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"projet": "mine"}, "the nearest is 'project'"),
        ({"score": "best"}, "score: unknown score 'best'"),
        ({"goal": "lowest"}, "choose from max, min"),
        ({"budget": 0}, "budget: should be from 1"),
        ({"tag": ["a", "b"]}, "tag: expected"),
        ({"rank_by": "eval_retrun"}, "the nearest is 'eval_return'"),
        ({"keys": ["eval_retrun"]}, "the nearest is 'eval_return'"),
    ],
)
def test_a_bad_option_is_refused(data, options, message):
    with pytest.raises(InvalidInput, match=message):
        read_metrics(data, **options)


def test_what_is_missing_is_an_error_and_what_is_skipped_a_warning(data, tmp_path):
    with pytest.raises(NotFound, match="there is no folder"):
        read_runs(data, tmp_path / "absent")
    with pytest.raises(InvalidInput, match="is a file"):
        read_runs(data / "runs" / "a0" / "metrics.jsonl")
    with pytest.warns(UserWarning, match="the nearest is 'mine'"):
        assert read_runs(data, project="mien").empty
    with pytest.warns(UserWarning, match="No runs were found"):
        assert read_runs(data / "staged").empty

    with (data / "runs" / "a0" / "metrics.jsonl").open("a") as file:
        file.write('not json\n{"step": 1000, "loss": NaN}\n')
    (data / "runs" / "gone").symlink_to("nowhere")
    (data / "rlboard.db").write_text("damaged" * 100)
    with pytest.warns(UserWarning, match="Edited names|gone: a link|a0: ") as caught:
        frame = read_metrics(data)
    assert [warning.filename for warning in caught] == [__file__] * 3
    assert math.isnan(frame.query("key == 'loss'")["value"].item())


@pytest.mark.slow
def test_a_script_needs_no_main_guard_and_loads_no_torch(data, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        f"import sys, rlboard\nprint(len(rlboard.read_runs()), len(rlboard.read_metrics({str(data)!r})))\n"
        "assert not {'torch', 'numba', 'fastapi'} & set(sys.modules)\n"
    )
    data.rename(tmp_path / "rlboard-data")
    data.symlink_to(tmp_path / "rlboard-data")
    assert subprocess.check_output([sys.executable, script], cwd=tmp_path, text=True) == "5 7\n"
