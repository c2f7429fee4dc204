import json
import math
import os
import warnings
from random import Random

import pytest

from rlboard.app.readers.formats import tail
from rlboard.app.readers.formats.mlflow import file_store
from rlboard.app.readers.formats.mlflow.file_store import key_files, new_points, read_run
from rlboard.app.readers.formats.mlflow.run_record import MlflowRun
from rlboard.app.readers.formats.tail import Position
from rlboard.app.readers.values import to_literal
from trackers import STARTED, damage, pairs, write_mlflow


@pytest.fixture
def read(tmp_path):
    """The points and problems of a file that grows to each of `cuts`, and then to its end."""

    def read(data, cuts=()):
        path, position, points, problems = tmp_path / "reward", Position(), [], []
        with path.open("wb", buffering=0) as file:
            for cut in (*sorted(cuts), len(data)):
                file.write(data[file.tell() : cut])
                for block in new_points(path, position):
                    if block.restart:
                        # Only for a byte that shows another encoding.
                        assert not data.isascii() or b"\0" in data
                        points, problems = [], []
                    position, points = block.end, points + pairs(block.series)
                    problems += block.problems
        return points, problems

    return read


def test_points_keep_the_order_of_the_file(tmp_path):
    logged = [(5, 1.5), (5, -2e-07), (2, math.nan), (2**53, -math.inf), (-1, 0.1 + 0.2)]
    folder = write_mlflow(tmp_path / "1" / "a", {"eval/reward": logged})
    [(key, path)] = key_files(folder / "metrics").items()
    [block] = new_points(path, Position())
    assert pairs(block.series) == [(5, 1.5), (5, -2e-07), (2, None), (2**53, None), (-1, 0.1 + 0.2)]
    assert (key, block.series.time.tolist()) == ("eval/reward", [STARTED + n for n in range(5)])
    assert list(new_points(path, block.end)) == []
    path.write_text("1 2 3\n")
    assert [(each.restart, pairs(each.series)) for each in new_points(path, block.end)] == [
        (True, []),
        (False, [(3, 2)]),
    ]


def test_lines_of_other_releases_and_bad_ones(read):
    lines = b"1 2.5\n1 3.5 7 my data abc123\r\n\n1 x 8\n1 2 3.5\n1 2 3 4\n1 2 1e300\n1 4.5 9\n1 5.5 1"
    points, problems = read(lines)
    assert points == [(0, 2.5), (7, 3.5), (9, 4.5)]
    assert problems == [
        f"line {line} is not a time, a value and a whole step, and was skipped" for line in (4, 5, 6, 7)
    ]
    assert read(b"x\n" * 50)[1][20:] == ["has 30 more such problems"]


def test_a_line_that_is_too_long(read, monkeypatch):
    monkeypatch.setattr(tail, "BLOCK_BYTES", 50)
    monkeypatch.setattr(tail, "MAX_LINE_BYTES", 100)
    assert read(b"1" * 500 + b"\n1 2 3\n") == ([(3, 2)], ["line 1 is longer than 16 MB, and was skipped"])


@pytest.mark.parametrize("seed", range(5))
def test_any_cutting_gives_the_result_of_one_read(read, seed):
    random = Random(seed)
    endings = ["\n"] * 20 + ["\r\n", " data abc\n", " bad\n"]
    data = "".join(f"{n} {random.gauss(0, 9)} {n * 100}{random.choice(endings)}" for n in range(99)).encode()
    assert read(data, random.sample(range(len(data)), 150)) == read(data)


def test_a_run_as_it_was_logged(tmp_path):
    params = {"env": "Maze-v0", "lr": 1e-05, "net/sizes": [64, 64], "seed": 3}
    folder = write_mlflow(tmp_path / "1" / "a", {}, params, {"team/name": "7"}, status="KILLED", deleted=True)
    tags = {"mlflow.runName": "trial", "team/name": "7"}
    assert read_run(folder) == MlflowRun("trial", "study", params, tags, "cancelled", STARTED, True, [])


def test_an_old_run_that_was_copied_out_of_its_experiment(tmp_path):
    folder = write_mlflow(tmp_path / "1" / "a", {})
    (folder / "meta.yaml").write_text("name: ''\nstatus: 1\nstart_time: null\n")
    (folder.parent / "meta.yaml").unlink()
    (folder / "params").rmdir()
    assert read_run(folder) == MlflowRun(
        "trial", None, {}, {"mlflow.runName": "trial"}, "running", None, False, []
    )


@pytest.mark.parametrize(
    "value", [None, True, -3, 0.5, 1e-05, [], [1, "it's", "a\\b\n"], {"a": {"b": [None, -1e30]}, "": False}]
)
def test_a_parameter_gets_its_value_back(value):
    assert repr(to_literal(str(value))) == repr(value)


@pytest.mark.parametrize(
    "text",
    [
        *(
            "",
            "007",
            "1_000",
            "0x1f",
            "1,2",
            "'a'",
            "nan",
            "1.2.3",
            "{'a', 'b'}",
            "{[]: 1}",
            "[1",
            "[print(1)]",
        ),
        *("['\\d']", "[1if 1else 2]", "[" * 4000 + "]" * 4000, "9" * 5000, str([1] * 5000)),
    ],
    ids=lambda text: text[:20],
)
def test_other_text_stays_text_with_no_warning(text):
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert to_literal(text) == text
    assert not caught


def test_limits_and_bad_files(tmp_path, monkeypatch):
    folder = write_mlflow(tmp_path / "1" / "a", {}, {"a": 1, "large": "x" * 70_000})
    os.mkfifo(folder / "params" / "pipe")
    (folder / "params" / "loop").symlink_to(folder)
    run = read_run(folder)
    assert run.params == {"a": 1}
    assert run.problems == [
        "'params/large' could not be read: it is larger than 64 kB",
        "'params/loop' could not be read: not a regular file",
        "'params/pipe' could not be read: not a regular file",
    ]
    monkeypatch.setattr(file_store, "MAX_ENTRIES", 3)
    with pytest.raises(ValueError, match="params has more than 3 files"):
        read_run(folder)
    (folder / "meta.yaml").write_text("")
    with pytest.raises(ValueError, match="one object"):
        read_run(folder)


@pytest.mark.slow
@pytest.mark.filterwarnings("error::RuntimeWarning", "error::SyntaxWarning")
def test_fuzzing(read, tmp_path):
    random = Random(0)
    folder = write_mlflow(tmp_path / "1" / "a", {"a": [(n, n / 7) for n in range(9)]}, {"a": {"b": [1, "c"]}})
    files = {path: path.read_bytes() for path in (folder / "meta.yaml", folder / "params" / "a")}
    lines = (folder / "metrics" / "a").read_bytes()
    pieces = [*"[](){},: '\"\\-.019ejx_", "None", "True", "if", "'''", "\\x", "\\u"]
    for _ in range(300):
        read(damage(lines, random), [random.randrange(99)])
        with warnings.catch_warnings(record=True, action="always") as caught:
            for _ in range(20):
                to_literal("[" + "".join(random.choices(pieces, k=random.randrange(7))) + "]")
        assert not caught
        for path, data in files.items():
            path.write_bytes(damage(data, random))
        try:
            run = read_run(folder)
        except ValueError:
            continue
        json.dumps(run, ensure_ascii=False, allow_nan=False).encode()
