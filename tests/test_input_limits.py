"""Short files that stand for very much, and names that would drive a terminal."""

import json
import sys

import pytest

import rlboard
from harness import append_rows, cli, cli_json, write_run
from rlboard.cli.options import Format
from rlboard.cli.output import print_records
from rlboard.spec.files import read_spec


def aliases(first, level):
    lines = [f"a{n}: &a{n} " + level.format(", ".join([f"*a{n - 1}"] * 9)) for n in range(1, 10)]
    return "\n".join([f"a0: &a0 {first}", *lines])


LISTS, MERGES = aliases("[1]", "[{}]"), aliases("{x: 1}", "{{<<: [{}]}}")
LONG_KEY = {"k" * 20_000: {f"c{n}": n for n in range(5000)}}


@pytest.mark.parametrize(
    ("name", "text", "limit"),
    [
        ("lists.yaml", LISTS, "100,000 values"),
        ("merges.yaml", MERGES, "100,000 values"),
        ("itself.yaml", "a: &a [*a]", "100,000 values"),
        ("past.json", json.dumps({"a": [0] * 99_999}), "100,000 values"),
        ("past.yaml", f"a: [{'0,' * 99_999}]", "100,000 values"),
        ("key.json", json.dumps(LONG_KEY), "5,000,000 characters"),
        ("long.yaml", "#" * (256 * 1024 + 1), "256 kB"),
    ],
    ids=lambda value: value[:12],
)
def test_a_spec_past_a_limit_is_refused(tmp_path, name, text, limit):
    (tmp_path / name).write_text(text)
    with pytest.raises(rlboard.InvalidInput, match=f"is too large: .*the limit of {limit}"):
        read_spec(tmp_path / name)


def test_ordinary_aliases_and_merges_work(tmp_path):
    (tmp_path / "spec.yaml").write_text("a: &a {x: 1}\nb: {<<: *a, y: 2}\nc: *a")
    assert read_spec(tmp_path / "spec.yaml") == {"a": {"x": 1}, "b": {"x": 1, "y": 2}, "c": {"x": 1}}


def test_watched_files_past_a_limit_say_so_and_stay_small(tmp_path):
    runs = tmp_path / "runs"
    write_run(runs / "key", [1], env="A", **LONG_KEY)
    append_rows(write_run(runs / "row", [1], env="A"), [{"step": 200} | LONG_KEY])
    texts = f"a: &a {'x' * 100_000}\nb: [{', '.join(['*a'] * 5000)}]"
    for name, text in {"merges": MERGES, "texts": texts}.items():
        (write_run(runs / name, [1]) / "config.yaml").write_text(text)
    warnings = {run["id"]: " ".join(run["warnings"]) for run in cli_json("list", f"--data={tmp_path}")}
    assert "5,000,000 characters" in warnings["key"]
    assert "5,000,000 characters" in warnings["texts"]
    assert "100,000 values" in warnings["merges"]
    assert "1,000 characters" in warnings["row"]
    assert len(cli("list", f"--data={tmp_path}", "--format=csv").stdout) < 6_000_000


@pytest.mark.parametrize("output", list(Format))
def test_a_name_cannot_drive_a_terminal(output, capsys, monkeypatch):
    name = "a\x1b]0;title\x07\x9b2J\rb"
    print_records([{"name": name}], Format.CSV, ["name"])
    assert name in capsys.readouterr().out
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    print_records([{"name": name}], output, ["name"])
    printed = capsys.readouterr().out
    assert "title" in printed.replace(r"\allowbreak{}", "")
    assert not any(each in printed for each in ("\x1b]", "\x07", "\x9b", "\r"))
