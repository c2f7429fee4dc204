import errno
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from random import Random

import duckdb
import psutil
import pytest

from harness import append_rows, is_alive, wait_until, write_run
from rlboard import NotFound
from rlboard.app.index.index import Index
from rlboard.app.index.ingest import parallel_scan, read_new_metrics
from rlboard.app.index.storage import point_store
from rlboard.app.readers.formats.tables.json_rows import JsonRows
from rlboard.app.readers.formats.tail import Tail


@pytest.fixture(autouse=True)
def small_segments(monkeypatch):
    """So that a few rows are spread over several files, and every read goes through DuckDB."""
    monkeypatch.setattr(point_store, "SEGMENT_POINTS", 8)
    monkeypatch.setattr(point_store, "CACHED_POINTS", 0)


@pytest.fixture
def parsed_lines(monkeypatch):
    counts, parse = [], JsonRows.parse
    monkeypatch.setattr(
        JsonRows, "parse", lambda self, block: counts.append(block.line_count) or parse(self, block)
    )
    return counts


def values(index, run_id):
    return index.series([(run_id, "eval_return")])[0].value.tolist()


def reopened(tmp_path, own_cache=True):
    index = Index(tmp_path / "runs", cache=tmp_path / "cache", own_cache=own_cache)
    index.scan()
    return index


def test_only_new_lines_are_read(index, tmp_path, parsed_lines):
    folders = [write_run(tmp_path / "runs" / name, range(10)) for name in "ab"]
    index.scan()
    for step in range(10, 30):
        for folder in folders:
            append_rows(folder, [{"step": 1000 + step, "eval_return": step}])
        index.scan()
    assert sum(parsed_lines) == 60
    assert values(index, "a") == values(index, "b") == list(range(30))
    assert index.run("a").scores["max"] == 29


@pytest.mark.parametrize("how", ["truncated", "emptied", "replaced", "rewritten longer", "rewritten alike"])
def test_no_stale_point_remains(index, tmp_path, how):
    path = write_run(tmp_path / "runs" / "a", [9] * 200) / "metrics.jsonl"
    index.scan()
    expected = {
        "truncated": [9] * 3,
        "emptied": [],
        "replaced": [9] * 100 + [1] + [9] * 100,
        "rewritten longer": [1] * 300,
        "rewritten alike": [9] * 100 + [1] + [9] * 99,
    }[how]
    other = write_run(tmp_path / "other", expected) / "metrics.jsonl"
    if how == "replaced":
        other.replace(path)
    else:
        path.write_bytes(other.read_bytes())
        os.utime(path, (1, 1))
    index.scan()
    assert values(index, "a") == expected
    assert index.run("a").step == 100 * len(expected)


def test_a_run_that_is_moved_or_deleted_is_gone(index, tmp_path):
    moved, deleted = (write_run(tmp_path / "runs" / name, [1, 2], env=name) for name in ("a", "b"))
    index.scan()
    moved.rename(moved.with_name("c"))
    (deleted / "metrics.jsonl").unlink()
    index.scan()
    assert [run.id for run in index.runs()] == ["c"]
    assert list(index.snapshot().envs) == ["a"]
    with pytest.raises(NotFound):
        index.run("a")


def test_a_restart_reads_only_what_changed_meanwhile(tmp_path, parsed_lines):
    tmp_path = tmp_path / "it's [a] *path*" / "step=0.1"
    folders = [write_run(tmp_path / "runs" / name, range(21)) for name in "abc"]
    first = reopened(tmp_path)
    first.updater.save()
    first.close()
    append_rows(folders[0], [{"step": 5000, "eval_return": 21}])
    shutil.rmtree(folders[1])
    parsed_lines.clear()
    second = reopened(tmp_path)
    assert sum(parsed_lines) == 1
    assert {run.id: values(second, run.id) for run in second.runs()} == {"a": [*range(22)], "c": [*range(21)]}
    assert sum(parsed_lines) == 1


def test_another_process_reads_the_cache_and_leaves_it_alone(index, tmp_path, parsed_lines):
    write_run(tmp_path / "runs" / "a", range(20))
    index.scan()
    index.updater.save()
    files = sorted((tmp_path / "cache").rglob("*"))
    write_run(tmp_path / "runs" / "b", range(30))
    second = reopened(tmp_path)
    second.updater.save()
    assert (values(second, "a"), values(second, "b")) == ([*range(20)], [*range(30)])
    assert sum(parsed_lines) == 50
    assert sorted((tmp_path / "cache").rglob("*")) == files


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("damage", ["deleted", "cut", "zeroed"])
def test_a_damaged_cache_loses_nothing(tmp_path, damage, restart):
    for name in "ab":
        write_run(tmp_path / "runs" / name, range(20))
    index = reopened(tmp_path)
    index.updater.save()
    if damage == "deleted":
        shutil.rmtree(tmp_path / "cache")
    for path in (tmp_path / "cache" / "index").glob("*.parquet"):
        path.write_bytes(path.read_bytes()[:50] if damage == "cut" else bytes(path.stat().st_size))
    if restart:
        index.close()
        index = reopened(tmp_path)
    assert values(index, "a") == values(index, "b") == list(range(20))


def test_watched_runs_are_found_at_any_depth_with_ids_that_survive_a_move(tmp_path):
    for path in ("one/exp", "two/deep/exp", "lr=0.1, é [x]"):
        write_run(tmp_path / "old" / path, [1])
    (tmp_path / "old" / "one" / "loop").symlink_to(tmp_path / "old")

    def ids(*roots):
        index = Index(None, roots)
        index.scan()
        return sorted(run.id for run in index.runs())

    before = ids(tmp_path / "old", tmp_path / "old" / "two")
    assert len(before) == 3
    assert all(run_id.replace("-", "").isalnum() and run_id.isascii() for run_id in before)
    (tmp_path / "old").rename(tmp_path / "new")
    assert ids(tmp_path / "new") == before
    assert len(ids(tmp_path / "new" / "one", tmp_path / "new" / "two" / "deep")) == 2


def test_runs_come_back_once_the_cache_can_be_written_again(index, tmp_path):
    (tmp_path / "cache" / "index").write_text("in the way")
    write_run(tmp_path / "runs" / "a", range(30))
    index.scan()
    assert "could not be indexed" in index.run("a").warnings[0]
    (tmp_path / "cache" / "index").unlink()
    index.scan()
    assert (values(index, "a"), index.run("a").warnings) == (list(range(30)), [])


@pytest.mark.slow
@pytest.mark.parametrize("helper", ["works", "dies"])
def test_helpers_change_nothing_but_who_reads(tmp_path, monkeypatch, parsed_lines, helper):
    monkeypatch.setattr(parallel_scan, "BYTES_PER_HELPER", 1)
    monkeypatch.setattr(parallel_scan, "usable_cores", lambda: 3)
    expected = {f"run{number:02}": list(range(number + 1)) for number in range(40)}
    for name, returns in expected.items():
        write_run(tmp_path / "runs" / name, returns)

    def let_the_helpers_read(entries):
        yield entries[0]
        children = [each for each in psutil.Process().children() if "parallel_scan" in str(each.cmdline())]
        if helper == "dies":
            for child in children:
                child.kill()
        wait_until(lambda: not any(map(is_alive, children)))
        yield from entries[1:]

    index = Index(tmp_path / "runs", cache=tmp_path / "cache", own_cache=True)
    index.scan(let_the_helpers_read)
    assert (len(parsed_lines) < 40) == (helper == "works")
    expected["later"] = [7]
    write_run(tmp_path / "runs" / "later", [7])
    index.scan()
    index.updater.save()
    for each in (index, reopened(tmp_path)):
        assert {run.id: values(each, run.id) for run in each.runs()} == expected


def test_a_file_that_is_copied_anew_is_not_parsed_again(index, tmp_path, parsed_lines):
    path = write_run(tmp_path / "runs" / "a", range(200)) / "metrics.jsonl"
    index.scan()
    shutil.copy(path, tmp_path / "copy")
    (tmp_path / "copy").replace(path)
    append_rows(path.parent, [{"step": 99_999, "eval_return": 200}])
    index.scan()
    assert (sum(parsed_lines), values(index, "a")) == (201, list(range(201)))


@pytest.mark.parametrize("restart", [False, True])
def test_a_file_is_read_again_after_an_error_of_the_disk(tmp_path, monkeypatch, restart):
    def fail(*arguments):
        raise OSError(errno.EIO, "Input/output error")

    write_run(tmp_path / "runs" / "a", range(3))
    with monkeypatch.context() as patch:
        patch.setattr(Tail, "peek", fail)
        patch.setattr(read_new_metrics, "RETRY_SECONDS", 0)
        index = reopened(tmp_path)
    assert index.run("a").warnings[0] == "metrics.jsonl could not be read: Input/output error"
    if restart:
        index.updater.save()
        index.close()
        index = reopened(tmp_path)
    index.scan()
    assert (values(index, "a"), index.run("a").warnings) == ([0, 1, 2], [])


def test_other_runs_can_be_read_and_refreshed_while_a_file_is_being_parsed(index, tmp_path, monkeypatch):
    small = write_run(tmp_path / "runs" / "small", [1])
    index.scan()
    parsing, go_on, parse = threading.Event(), threading.Event(), JsonRows.parse

    def slowly(self, block):
        if block.line_count > 10:
            parsing.set()
            assert go_on.wait(60)
        return parse(self, block)

    monkeypatch.setattr(JsonRows, "parse", slowly)
    write_run(tmp_path / "runs" / "large", range(20))
    with ThreadPoolExecutor(1) as pool:
        scan = pool.submit(index.scan)
        assert parsing.wait(60)
        append_rows(small, [{"step": 200, "eval_return": 2}])
        index.refresh("small")
        assert (list(index.snapshot().runs), values(index, "small")) == (["small"], [1, 2])
        go_on.set()
        scan.result()
    assert values(index, "large") == list(range(20))


def test_a_table_of_many_runs_goes_on_from_the_cache_and_keeps_its_notes(tmp_path):
    path = tmp_path / "runs" / "a" / "log.csv"
    path.parent.mkdir(parents=True)
    path.write_text("seed,step,eval_return\n1,1,5\n1,2,6\n")
    first = reopened(tmp_path)
    first.updater.save()
    first.close()
    with path.open("a") as file:
        file.write("2,1,7\n1,3,8\n")
    second = reopened(tmp_path)
    second.annotate({"a": {"notes": "mine"}})
    assert [(values(second, run.id), run.notes) for run in second.runs()] == [([5, 6, 8], "mine"), ([7], "")]


@pytest.mark.slow
def test_a_hundred_flipped_bits_give_no_wrong_number(tmp_path, monkeypatch):
    monkeypatch.setattr(point_store, "SEGMENT_POINTS", 128)
    random = Random(0)
    expected = {name: [random.uniform(-500, 500) for _ in range(150)] for name in "ab"}
    for name, returns in expected.items():
        write_run(tmp_path / "runs" / name, returns)
    index = reopened(tmp_path)
    for flip in range(100):
        index.updater.save()
        path = random.choice(sorted((tmp_path / "cache" / "index").iterdir()))
        before, data = path.stat(), bytearray(path.read_bytes())
        data[random.randrange(len(data))] ^= 1 << random.randrange(8)
        path.write_bytes(data)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        if flip % 2:
            index.close()
            index = reopened(tmp_path)
        if flip % 3 == 0:
            files, _ = index.export(expected, tmp_path / "export")
            queried = duckdb.read_parquet(files).select("value").fetchnumpy()["value"]
            assert sorted(queried) == sorted(expected["a"] + expected["b"])
        assert {name: values(index, name) for name in expected} == expected
        assert index.run("a").scores["max"] == max(expected["a"])
