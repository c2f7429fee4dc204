import json
import math
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from foreign import points
from harness import write_mpn_run, write_run
from rlboard.app.index.index import Index
from rlboard.app.readers.formats import tail
from rlboard.app.readers.formats.tables.json_rows import JsonRows


@pytest.fixture
def read(index, tmp_path):
    path = write_run(tmp_path / "runs" / "a") / "metrics.jsonl"

    def read(text):
        with path.open("ab") as file:
            file.write(text.encode())
        index.scan()
        return points(index)

    return read


def test_numbers_are_kept_under_their_own_names(read):
    assert read(
        '{"step": 1, "time": 5, "a": {"b": 2}, "quoted": "0.91", "text": "x", "no": null, "list": [1]}\n'
    ) == {"a/b": [(1, 2)], "quoted": [(1, 0.91)]}


def test_what_is_not_finite_is_a_gap(read):
    lines = [
        f'{{"step": {n}, "x": {x}}}\n' for n, x in enumerate(["NaN", "Infinity", "-Infinity", "1e999", 4])
    ]
    assert read("".join(lines)) == {"x": [(0, None), (1, None), (2, None), (3, None), (4, 4)]}


def test_steps_come_in_many_forms_and_pass_two_to_the_31(read):
    text = '{"step": "1000", "x": 1}\n{"step": 1e6, "x": 2}\n{"step": 9007199254740991, "x": 3}\n'
    assert read(text) == {"x": [(1000, 1), (10**6, 2), (2**53 - 1, 3)]}


def test_a_last_line_waits_for_its_end(read, index):
    assert read('{"step": 1, "x": 1}\n{"step": 2, "x": 2') == {"x": [(1, 1)]}
    assert read("5}") == {"x": [(1, 1), (2, 25)]}
    assert read('\n{"step": 3, "x": 3}\n') == {"x": [(1, 1), (2, 25), (3, 3)]}
    assert not [warning for warning in index.run("a").warnings if "line" in warning]


def test_a_bad_line_is_skipped_and_named(read, index):
    text = (
        '\ufeff{"step": 1, "x": 1}\r\n\r\n{"step": 2, "x\n{"x": 5}\n{"step": 2.5}\n[1]\n{"step": 3, "x": 3}\n'
    )
    assert read(text) == {"x": [(1, 1), (3, 3)]}
    assert index.run("a").warnings[:4] == [
        "metrics.jsonl line 3 is not a JSON object, and was skipped",
        "metrics.jsonl line 4 has no step, and was skipped",
        "metrics.jsonl line 5 has the step 2.5, not a whole number up to 2^53, and was skipped",
        "metrics.jsonl line 6 is not a JSON object, and was skipped",
    ]


def test_a_line_that_is_too_long_or_too_deep_is_skipped(read, index, monkeypatch):
    monkeypatch.setattr(tail, "BLOCK_BYTES", 100)
    monkeypatch.setattr(tail, "MAX_LINE_BYTES", 1000)
    deep = '{"step": 2, "x": ' + '{"a": ' * 50 + "1" + "}" * 51
    assert read('{"step": 1, "x": "' + "x" * 5000 + f'"}}\n{deep}\n{{"step": 3, "x": 3}}\n') == {
        "x": [(3, 3)]
    }
    first, second = index.run("a").warnings[:2]
    assert "line 1 is longer" in first
    assert "line 2 is nested" in second


def test_a_resume_takes_back_points_key_by_key(read):
    read('{"step": 1, "x": 1}\n{"step": 2, "x": 2}\n{"step": 3, "x": 3, "y": 3}\n{"step": 4, "x": 4}\n')
    assert read('{"step": 2, "x": 20}\n{"step": 2, "z": 0}\n') == {
        "x": [(1, 1), (2, 20)],
        "y": [(3, 3)],
        "z": [(2, 0)],
    }


values = st.one_of(st.floats(), st.integers(-9, 9), st.none(), st.booleans(), st.just("text"))
rows = st.fixed_dictionaries({"step": st.integers(0, 9)}, optional={"x": values, "y": values})
lines = st.lists(
    st.one_of(rows.map(json.dumps), rows.map(json.dumps), st.sampled_from(["", "{", "7"])), max_size=12
)


@given(lines, st.lists(st.integers(0, 400), max_size=5))
def test_however_a_file_is_cut_into_appends_the_result_is_that_of_one_read(lines, cuts):
    data = "".join(line + "\n" for line in lines).encode()
    with tempfile.TemporaryDirectory() as name:
        index = Index(Path(name))
        (write_run(Path(name, "whole")) / "metrics.jsonl").write_bytes(data)
        with (write_run(Path(name, "a")) / "metrics.jsonl").open("ab", buffering=0) as file:
            for cut in [*sorted(cuts), len(data)]:
                file.write(data[file.tell() : cut])
                index.scan()
        assert points(index) == points(index, "whole")
        assert index.run("a").warnings == index.run("whole").warnings
        index.close()


@given(lines, lines)
def test_the_fast_parser_agrees_with_the_careful_one(taught, lines):
    def parse(parser, lines):
        lines = ['{"step": 0}', *lines]
        table = parser.parse(tail.Block("\n".join([*lines, ""]).encode(), 1, len(lines), tail.Position()))
        cells = {
            (key, int(row), str(value))
            for key, (where, values) in table.columns.items()
            for row, value in zip(table.lines if where is None else table.lines[where], values, strict=True)
        }
        return cells, table.problems

    parser = JsonRows()
    parse(parser, taught)
    parse(parser, lines)
    assert parse(parser, lines) == parse(JsonRows(), lines)


@pytest.mark.parametrize("text", ['{"env": "Cart', "[1, 2]", "", "[" * 100_000], ids=lambda text: text[:9])
def test_a_bad_config_is_a_warning(index, tmp_path, text):
    (write_run(tmp_path / "runs" / "a", [1, 2]) / "config.json").write_text(text)
    index.scan()
    assert index.run("a").scores["final"] == 2
    assert "config.json could not be read" in index.run("a").warnings[0]


def test_a_config_may_hold_any_values(index, tmp_path):
    config = {"env": {"x": 1}, "algorithm": 7, "seed": "x\ud800", "params": [1], "tags": "t", "lr": math.nan}
    write_run(tmp_path / "runs" / "a", [1], **config, created_at="soon", steps="many")
    index.scan()
    run = index.run("a")
    assert (run.env, run.algorithm, run.seed, run.tags, run.steps) == ('{"x": 1}', "7", "x?", ["t"], None)
    assert run.params == {"params": [1], "lr": "nan"}


def test_a_named_pipe_blocks_nothing(index, tmp_path):
    (tmp_path / "runs" / "pipe").mkdir(parents=True)
    os.mkfifo(tmp_path / "runs" / "pipe" / "metrics.jsonl")
    index.scan()
    assert "metrics.jsonl could not be read: not a regular file" in index.run("pipe").warnings


def test_an_mpn_rl_experiment(index, tmp_path):
    write_mpn_run(tmp_path / "runs" / "a", [1, 3], tag="first", save_dir="experiments/a")
    write_mpn_run(tmp_path / "runs" / "b", [2, 4], created_at="2025-04-01T00:00:00", save_dir="experiments/b")
    index.scan()
    run = index.run("a")
    assert (run.env, run.algorithm, run.model, run.tags) == ("GoNogo-v0", "dqn", "mpn", ["first"])
    assert run.params == {"learning_rate": 0.001, "hidden_dim": 64, "num_layers": 1}
    assert run.aliases == {
        "eval_return": "reward",
        "episode_length": "length",
        "oracle_return": "oracle_reward",
    }
    assert points(index)["eval_return"] == points(index)["reward"] == [(1000, 1), (2000, 3)]
    assert run.group == index.run("b").group


def test_the_first_alias_that_holds_a_number_is_the_return(read, index):
    read('{"step": 1, "reward": 1, "episode_return": NaN}\n')
    assert (index.run("a").aliases, index.run("a").scores["max"]) == ({"train_return": "reward"}, 1)
    assert read('{"step": 2, "episode_return": 5}\n')["train_return"] == [(1, None), (2, 5)]
    assert index.run("a").scores["max"] == 5
