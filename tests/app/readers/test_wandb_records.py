import json
import math
from random import Random

import pytest

from rlboard.app.readers.formats.tail import Position, follow
from rlboard.app.readers.formats.wandb import wandb_records
from rlboard.app.readers.formats.wandb.wandb_records import WandbBlock, next_block
from trackers import (
    STARTED,
    WANDB_HEADER,
    WANDB_PAGE,
    damage,
    proto,
    wandb_config,
    wandb_exit,
    wandb_history,
    wandb_log,
    wandb_metric,
    wandb_run,
    write_wandb,
)


@pytest.fixture
def read(tmp_path):
    """All the blocks of a log as one, where the file grows to each of `cuts` and then to its end."""

    def read(log, cuts=()):
        path, position, whole = tmp_path / "run.wandb", Position(), WandbBlock()
        with path.open("wb", buffering=0) as file:
            for cut in (*sorted(cuts), len(log)):
                file.write(log[file.tell() : cut])
                with follow(path, position) as tail:
                    assert not tail.restarted
                    while block := next_block(tail):
                        add(whole, block)
                    position = tail.position()
        return whole

    return read


def add(whole, block):
    for name, value in vars(block).items():
        if name in ("history", "problems"):
            value = getattr(whole, name) + value
        elif isinstance(value, dict):
            value = getattr(whole, name) | value
        if value is not None:
            setattr(whole, name, value)


def rows(block):
    return [json.loads(line) for line in block.history.splitlines()]


def numbered(count, size=0):
    return [wandb_history({"n": n, "text": "x" * size}) for n in range(count)]


def test_a_run_as_it_was_logged(read, tmp_path):
    config = {"env_id": "Maze-v0", "net": {"width": 64}}
    names = {"name": "red-1", "project": "mazes", "group": "ppo", "tags": ["a", "b"]}
    steps = {"eval/*": "frame", "loss": "update"}
    path = write_wandb(tmp_path, [{"reward": 1.5}], config=config, step_metrics=steps, **names)
    found = read(path.read_bytes())
    assert rows(found) == [{"_step": 0, "_timestamp": STARTED, "_runtime": 0, "reward": 1.5}]
    assert found == WandbBlock(
        found.history, config, "abc1", started=STARTED, exit_code=0, step_metrics=steps, **names
    )


def test_later_records_change_the_run(read):
    records = [
        wandb_run(config={"lr": 1, "net": {"a": 1}, "old": 1}, name="a", tags=["x"]),
        wandb_config({"net": {"b": math.inf}, ("_wandb", "viz"): 1, ("deep", "key"): 2}),
        proto(5, proto(2, proto(1, "old"))),
        wandb_run(name="b"),
    ]
    found = read(wandb_log(records))
    assert found.config == {"lr": 1, "net": {"b": "inf"}, "deep/key": 2, "old": None}
    assert (found.name, found.tags, found.exit_code) == ("b", [], None)
    assert read(wandb_log([wandb_exit(-9)])).exit_code == -9


def test_rows_are_flat_and_have_no_media_in_old_and_new_releases(read):
    image = {"_type": "image-file", "width": 64, "more": {"size": 9}}
    old = {"a": {"b": {"c": 1}}, "view": image, "view2": 2, "list": [1], "line\nbreak": -math.inf}
    new = {("a", "b", "c"): 1, **{("view", key): value for key, value in image.items()}}
    new |= {("view2",): 2, ("list",): [1], ("line\nbreak",): -math.inf}
    found = read(wandb_log([wandb_history(old, step=7), wandb_history(new, step=7)]))
    assert rows(found) == [{"_step": 7, "a/b/c": 1, "view2": 2, "line\nbreak": -math.inf}] * 2


def test_typed_values_of_the_second_version(read):
    fields = {"a": proto(6, 2.5), "b": proto(5, 5), "c": proto(5, 0), "d": proto(7, "x"), "e": proto(3, 0)}
    record = proto(2, b"".join(proto(1, proto(2, key) + value) for key, value in fields.items()))
    log = wandb_log([record]).replace(WANDB_HEADER, WANDB_HEADER[:-1] + b"\1")
    assert rows(read(log)) == [{"a": 2.5, "b": -3, "c": 0, "d": "x", "e": None}]


@pytest.mark.parametrize("pages_from", [0, 7])
@pytest.mark.parametrize("room", range(16))
def test_every_amount_of_room_at_the_end_of_a_page_and_every_cut_there(read, room, pages_from):
    filler = proto(13, bytes(WANDB_PAGE + pages_from - room - 7 - 7 - 4))
    assert len(wandb_log([filler], pages_from)) == WANDB_PAGE + pages_from - room
    log = wandb_log([filler, *numbered(3)], pages_from)
    found = read(log)
    assert ([row["n"] for row in rows(found)], found.problems) == ([0, 1, 2], [])
    assert read(log, [*range(20), *range(WANDB_PAGE - 20, len(log))]) == found


@pytest.mark.parametrize("seed", range(8))
def test_any_cutting_gives_the_result_of_one_read(read, monkeypatch, seed):
    random = Random(seed)
    monkeypatch.setattr(wandb_records, "BLOCK_BYTES", 50_000)
    sizes = [random.choice([0, 0, 0, 100, 5000, 80_000]) for _ in range(60)]
    records = [wandb_history({"n": n, "text": "x" * size}) for n, size in enumerate(sizes)]
    for record in (wandb_config({"a": 1}), wandb_config({"a": 2}), wandb_metric("n", "t"), wandb_exit(1)):
        records.insert(random.randrange(len(records)), record)
    log = wandb_log([wandb_run(name="a"), *records], pages_from=7 * (seed % 2))
    found = read(log)
    assert ([len(row["text"]) for row in rows(found)], found.problems) == (sizes, [])
    assert read(log, random.sample(range(len(log)), 80)) == found


@pytest.mark.parametrize("size", [10, 80_000])
def test_a_bad_checksum_loses_one_record_and_says_so(read, size):
    log, second = bytearray(wandb_log(numbered(3, size))), len(wandb_log(numbered(1, size)))
    log[second + 7 + size // 2] ^= 1
    found = read(log)
    assert [row["n"] for row in rows(found)] == [0, 2]
    assert found.problems == [f"has a damaged part at byte {second:,}, which was skipped"]


@pytest.mark.parametrize("pages_from", [0, 7])
def test_a_bad_header_loses_the_rest_of_its_page(read, pages_from):
    log, second = bytearray(wandb_log(numbered(5, 10_000), pages_from)), len(wandb_log(numbered(1, 10_000)))
    log[second : second + 7] = bytes(7)
    found = read(log)
    assert ([row["n"] for row in rows(found)], len(found.problems)) == ([0, 4], 1)


def test_bad_values_are_named_and_the_rest_of_their_row_is_kept(read):
    texts = {"cut": '{"a":', "deep": '{"a":' * 40 + "1" + "}" * 40, "deeper": "[" * 10**5, "k" * 2000: "1"}
    items = b"".join(proto(1, proto(1, key) + proto(16, text)) for key, text in (texts | {"n": "1"}).items())
    found = read(wandb_log([proto(2, items), b"\xff"]))
    assert rows(found) == [{"n": 1}]
    assert found.problems[0] == "has a bad name or value for 'cut' at byte 7, which was skipped"
    assert len(found.problems) == 5
    assert read(wandb_log([proto(2, items)] * 8)).problems[20:] == ["has 12 more such problems"]


def test_a_record_with_too_many_keys(read, monkeypatch):
    monkeypatch.setattr(wandb_records, "MAX_RECORD_KEYS", 2)
    found = read(wandb_log([wandb_history({"a": 1, "b": 2, "c": 3})]))
    assert rows(found) == [{"a": 1, "b": 2}]
    assert found.problems == ["has more after the first 2 keys of the record at byte 7, which was skipped"]


def test_refusals(read, monkeypatch):
    assert read(b"") == read(WANDB_HEADER) == WandbBlock()
    with pytest.raises(ValueError, match="does not start as W&B's logs do"):
        read(b"version https://git-lfs")
    with pytest.raises(ValueError, match="version 2"):
        read(WANDB_HEADER[:-1] + b"\2")
    monkeypatch.setattr(wandb_records, "MAX_RECORD_BYTES", 2 << 20)
    assert len(rows(read(wandb_log(numbered(2, 3 << 19))))) == 2
    with pytest.raises(ValueError, match="larger than 2 MB"):
        read(wandb_log(numbered(1, 2 << 20)))


@pytest.mark.slow
def test_fuzzing(read):
    random = Random(0)
    row = {"a": 1.5, ("b", "c"): {"_type": "x", "d": [1]}, "e": math.nan}
    records = [wandb_run(config={"a": {"b": 1}}, tags=["x"]), wandb_metric("a*", "b"), wandb_history(row, 1)]
    log = wandb_log([*records, *numbered(30, 3000), wandb_exit(0)])[7:]
    for _ in range(300):
        # Damage inside a record that has a good checksum reaches the decoder.
        inside = wandb_log([damage(record, random) for record in records])
        for damaged in (WANDB_HEADER + damage(log, random), inside):
            found = read(damaged, [random.randrange(len(damaged))])
            assert all(isinstance(row, dict) for row in rows(found))
            json.dumps(vars(found) | {"history": None}, ensure_ascii=False, allow_nan=False).encode()
