"""Growth changes nothing, and no bytes at all can crash or hang a parser."""

import io
import json
import logging
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from foreign import (
    EVENTS,
    all_in_pieces,
    jsonl,
    points,
    read_in_pieces,
    records,
    runs_in_pieces,
    scalars,
    table,
    write_files,
)
from rlboard.app.readers.formats.limits import MAX_KEYS

pytestmark = pytest.mark.slow

cuts = st.lists(st.integers(0, 250), max_size=5).map(sorted)
cells = st.sampled_from(["1", "25", "-0.5", "1,5", "1.250", "2,500", "nan", "", "x", '"a\nb"', '"7"', "é"])
steps = st.sampled_from(["1", "2", "3", "30", "1.000", ""])


@settings(max_examples=60)
@given(
    st.lists(st.tuples(steps, cells, cells), max_size=8),
    st.sampled_from(["utf-8", "utf-16"]),
    st.booleans(),
    cuts,
)
def test_a_csv_file_cut_anywhere(rows, encoding, last_newline, cuts):
    text = "\r\n".join(["A title", "step;reward;x", "0;0;0", *map(";".join, rows)]) + "\r\n" * last_newline
    files = {"progress.csv": text.encode(encoding)}
    assert all_in_pieces(files, [("progress.csv", cut) for cut in cuts]) == all_in_pieces(files)


COLUMNS = {
    "step": st.integers(0, 6),
    "steps": st.integers(1, 3),
    "episode": st.integers(0, 3),
    "reward": st.integers(0, 9),
    "loss": st.sampled_from([0.5, 2, None]),
    "seed": st.sampled_from([1, 2, None]),
    "agent": st.sampled_from(["a", "b"]),
    "lr": st.sampled_from([0.1, 0.01]),
    "phase": st.sampled_from(["train", "eval"]),
}


@pytest.mark.parametrize("sample_rows", [3, 500])
@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sets(st.sampled_from(list(COLUMNS)), min_size=1), st.booleans(), cuts, st.data())
def test_a_table_of_many_runs_cut_anywhere(monkeypatch, sample_rows, names, as_json, cuts, data):
    monkeypatch.setattr("rlboard.app.readers.formats.tables.runs.SAMPLE_ROWS", sample_rows)
    columns = {name: values for name, values in COLUMNS.items() if name in names | {"reward"}}
    rows = data.draw(st.lists(st.fixed_dictionaries(columns), min_size=1, max_size=12))
    cells = [["" if value is None else value for value in map(row.get, columns)] for row in rows]
    name, text = ("metrics.jsonl", jsonl(*rows)) if as_json else ("log.csv", table(",".join(columns), *cells))
    pieces = [(name, cut * len(text) // 250) for cut in cuts]
    assert all_in_pieces({name: text}, pieces) == all_in_pieces({name: text})


@given(st.lists(st.lists(st.integers(0, 3), max_size=6), min_size=2, max_size=3), st.data())
def test_monitor_files_growing_in_any_order(waits, data):
    files = {
        f"{number}.monitor.csv": f'#{{"t_start": {number % 2}}}\nr,l,t\n'
        + "".join(f"{number}{row},{row + 1},{at}\n" for row, at in enumerate(np.cumsum(each, dtype=int)))
        for number, each in enumerate(waits)
    }
    pieces = data.draw(st.lists(st.tuples(st.sampled_from(list(files)), st.integers(0, 70)), max_size=8))
    assert read_in_pieces(files, pieces) == read_in_pieces(files)


events = st.lists(
    st.tuples(st.sampled_from(["reward", "loss"]), st.integers(0, 6), st.floats(width=32)), max_size=6
)


@settings(max_examples=50)
@example(
    [("reward", 0, 0.0), ("reward", 0, 0.0), ("reward", 0, 1.0)],
    [("reward", 0, 0.0)],
    0.5,
    [(EVENTS, 84), (EVENTS + "2", 42)],
)
@given(
    events,
    events,
    st.sampled_from([0.5, 2.5, 100]),
    st.lists(st.tuples(st.sampled_from([EVENTS, EVENTS + "2"]), st.integers(0, 250)), max_size=6),
)
def test_event_files_growing_in_any_order(first, second, delay, pieces):
    files = {EVENTS: scalars(*first, pause=1), EVENTS + "2": scalars(*second, start=1.7e9 + delay, pause=1)}
    assert all_in_pieces(files, pieces) == all_in_pieces(files)


def npz():
    file = io.BytesIO()
    np.savez(file, timesteps=[1, 2], results=[[1.0], [2.0]])
    return file.getvalue()


TRIAL = {
    "trial_id": "t",
    "status": "RUNNING",
    "config": {"lr": 1},
    "stopping_criterion": {"timesteps_total": 5},
}
RESULT = jsonl(
    {"timesteps_total": 1, "episode_reward_mean": 2, "trial_id": "t", "timestamp": 5, "time_total_s": 1}
)
FOLDER = {
    "ray/experiment_state-1.json": json.dumps({"checkpoints": [TRIAL], "stats": {"timestamp": 1}}),
    "ray/a/result.json": RESULT,
    "ray/a/params.json": '{"env": "E", "env_config": {"seed": 1}, "model": {"dim": 4}}',
    "csv/progress.csv": 'step;reward\n1;"2,5"\n2;1.000\n',
    "E_1/0.monitor.csv": '#{"t_start": 1.5, "env_id": "E"}\nr,l,t\n1,2,3\n',
    "E_1/evaluations.npz": npz(),
    "E_1/E/args.yml": "!!python/object/apply:collections.OrderedDict\n- [[seed, 1], [env, &a E], [b, *a]]",
    f"tb/{EVENTS}": scalars(("reward", 1, 2), ("reward", 2, 3)),
    "many/curves.csv": "step,seed,agent,lr,phase,reward\n1,1,a,0.1,train,2\n2,1,a,0.1,eval,3\n",
    "long/log.csv": "step,metric,value\n1,reward,2\n2,loss,3\n",
    "document/trainer_state.json": '{"log_history": [{"step": 1, "reward": 2}, {"step": 2, "loss": [1]}]}',
    "mlflow/meta.yaml": "status: 3\nstart_time: 1700000000000\nrun_name: a\n",
    "mlflow/metrics/reward": "1700000000000 1.5 0\n1700000000001 2.5 10\n",
    "mlflow/params/a.b": "[1, 2]",
    "sacred/run.json": '{"status": "RUNNING", "heartbeat": "2020-01-01T00:00:00"}',
    "sacred/config.json": '{"env_args": {"map_name": "m"}, "name": "qmix"}',
    "sacred/metrics.json": '{"return_mean": {"steps": [1, 2], "values": [1, 2]}}',
    "hydra/.hydra/config.yaml": "task_name: a\nlr: 1e-4\nagent: {name: b}\n",
    "hydra/train.csv": "frame,episode_reward\n1,2\n",
    "jsonl/metrics.jsonl": '{"step": 1, "a": {"reward": 2}}\n',
    "jsonl/config.json": '{"params": {"a": [1]}, "seed": 1, "tags": ["t"], "created_at": "2020-01-01"}',
}
junk = st.binary(max_size=12) | st.sampled_from(
    [b'"', b"\0", b"[", b"{}", b"null", b"9" * 400, b"1e999", b"\n", b"-"]
)


@pytest.mark.parametrize("name", FOLDER)
@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.floats(0, 1), st.integers(0, 8), junk), min_size=1, max_size=4))
def test_a_mangled_file_crashes_nothing_and_hides_no_other_run(index, tmp_path, caplog, name, edits):
    if not index.runs():
        write_files(tmp_path / "runs", FOLDER | {"good/metrics.jsonl": RESULT})
    data = FOLDER[name] if isinstance(FOLDER[name], bytes) else FOLDER[name].encode()
    for where, length, new in edits:
        at = int(where * len(data))
        data = data[:at] + new + data[at + length :]
    write_files(tmp_path / "runs", {name: data})
    index.scan()
    assert not [record for record in caplog.records if record.levelno >= logging.ERROR], caplog.text
    # A table may come to hold several runs, or none.
    others = {path.split("/")[0] for path in FOLDER} - {name.split("/")[0]}
    assert others <= {Path(run.path).relative_to(tmp_path / "runs").parts[0] for run in index.runs()}
    assert points(index, "good")["train_return"] == [(1, 2)]


@given(st.lists(st.binary(max_size=30), max_size=4))
def test_any_bytes_in_a_sound_record_leave_the_next_one_readable(payloads):
    series, warnings = read_in_pieces({EVENTS: records(*payloads) + scalars(("reward", 1, 2))})
    assert series["reward"] == [(1, 2)]
    assert not any("could not be read" in warning for warning in warnings)


@pytest.mark.parametrize("layout", ["one row", "many rows", "csv"])
def test_keys_are_limited_well_above_real_files(layout):
    keys = [f"k{number}" for number in range(MAX_KEYS + 50)]
    files = {
        "one row": {"metrics.jsonl": jsonl({"step": 1, "reward": 2, **dict.fromkeys(keys, 1)})},
        "many rows": {
            "metrics.jsonl": jsonl({"step": 1, "reward": 2}, *({"step": 1, key: 1} for key in keys))
        },
        "csv": {"progress.csv": f"step,reward,{','.join(keys)}\n1,2{',1' * len(keys)}\n"},
    }[layout]
    series, warnings = read_in_pieces(files)
    assert (len(series), series["train_return"]) == (MAX_KEYS + 1, [(1, 2)])
    assert "more than 20,000 keys" in warnings[0]


def test_yaml_that_expands_or_names_code_is_only_data(index, tmp_path):
    lists = "a0: &a0 [1]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 30))
    merges = "a0: &a0 {x: 1}\n" + "".join(
        f"a{n}: &a{n} {{<<: [*a{n - 1}, *a{n - 1}]}}\n" for n in range(1, 60)
    )
    code = f"x: !!python/object/apply:os.mkdir ['{tmp_path}/ran']\ny: !!python/name:torch.nn.ReLU ''\n"
    for name, text in {"lists": lists, "merges": merges, "code": code}.items():
        write_files(tmp_path / "runs" / name, {"config.yaml": text, "metrics.jsonl": RESULT})
    index.scan()
    assert index.run("lists").params["a29"].startswith("... (")
    assert "100,000" in index.run("merges").warnings[0]
    assert index.run("merges").scores["final"] == 2
    assert index.run("code").params["y"] == "torch.nn.ReLU"
    assert not (tmp_path / "ran").exists()


def test_files_that_cannot_be_read_are_survived(index, tmp_path):
    for name in (
        "a/result.json",
        "a/params.json",
        "b/0.monitor.csv",
        "b/evaluations.npz",
        f"c/{EVENTS}",
        "d/log.csv",
    ):
        (tmp_path / "runs" / name).parent.mkdir(parents=True, exist_ok=True)
        os.mkfifo(tmp_path / "runs" / name)
    (tmp_path / "runs" / "loop").symlink_to("loop")
    (tmp_path / "runs" / "a" / "up").symlink_to("..")
    index.scan()
    assert ["not a regular file" in run.warnings[0] for run in index.runs()] == [True] * 4
    reasons = [each.reason for each in index.finder.skipped[str(tmp_path / "runs")]]
    assert [reason.split(",")[0][:18] for reason in reasons] == ["a link that leads ", "the same folder as"]


def test_a_table_of_too_many_runs_is_cut_off_and_says_so(monkeypatch):
    monkeypatch.setattr("rlboard.app.readers.formats.tables.runs.MAX_RUNS", 3)
    text = table("seed,step,reward", *([seed, step, 1] for seed in range(9) for step in (1, 2)))
    found = runs_in_pieces({"log.csv": text})
    assert [run.seed for run, _ in found.values()] == [0, 1, 2]
    assert all("the rest of it was not read" in run.warnings[0] for run, _ in found.values())
