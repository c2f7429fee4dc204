"""Small writers of what W&B, MLflow and Sacred leave on disk, which need none of them.

`metrics` is always `{key: [(step, value), ...]}`. A point's time is `STARTED` plus its place, in seconds.
"""

import json
import sqlite3
import struct
import zlib
from contextlib import closing
from datetime import UTC, datetime

import yaml

STARTED = 1_700_000_000
WANDB_HEADER = b":W&B\xe1\xbe\x00"
WANDB_PAGE = 32 << 10


def pairs(series):
    """The steps and values of a `Series`, with None for a gap."""
    values = [None if value != value else value for value in series.value.tolist()]
    return list(zip(series.step.tolist(), values, strict=True))


def damage(data, random):
    """With a few bytes changed, removed or repeated."""
    data = bytearray(data)
    for _ in range(random.randint(1, 4)):
        at, size = random.randrange(len(data) + 1), random.choice([1, 1, 2, 8, 100])
        same_size = random.randbytes(len(data[at : at + size]))
        data[at : at + size] = random.choice(
            [same_size, same_size, bytes(size), b"", data[at : at + size] * 2]
        )
    return bytes(data)


def _varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def proto(number, value):
    """One field of a protobuf message. None leaves it out."""
    if value is None:
        return b""
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    if isinstance(value, float):
        return _varint(number << 3 | 1) + struct.pack("<d", value)
    value = value.encode() if isinstance(value, str) else value
    return _varint(number << 3 | 2) + _varint(len(value)) + value


def _items(values):
    """A key that is a tuple is a nested one, as wandb-core writes them."""
    items = b""
    for key, value in values.items():
        name = b"".join(proto(2, part) for part in key) if isinstance(key, tuple) else proto(1, key)
        items += proto(1, name + proto(16, json.dumps(value)))
    return items


def wandb_history(row, step=None):
    return proto(2, _items(row) + (b"" if step is None else proto(2, proto(1, step))))


def wandb_config(values):
    return proto(5, _items(values))


def wandb_metric(name, step_metric):
    return proto(12, proto(2 if "*" in name else 1, name) + proto(4, step_metric))


def wandb_exit(code):
    return proto(18, proto(1, code or None))


def wandb_run(run_id="abc1", config=None, name=None, project=None, group=None, tags=()):
    settings = proto(4, _items({"_wandb": {"cli_version": "0"}, **(config or {})}))
    names = proto(1, run_id) + proto(3, project) + proto(6, group) + proto(8, name)
    return proto(
        17, names + settings + b"".join(proto(10, tag) for tag in tags) + proto(17, proto(1, STARTED))
    )


def wandb_log(records, pages_from=0):
    """The bytes of a `.wandb` file. That of more records starts with that of fewer, so it can be appended."""
    log = bytearray(WANDB_HEADER)
    for record in records:
        at, is_first, is_last = 0, True, False
        while not is_last:
            room = WANDB_PAGE - (len(log) - pages_from) % WANDB_PAGE
            if room < 7:
                log += bytes(room)
                continue
            part = record[at : at + room - 7]
            at += len(part)
            is_last = at == len(record)
            kind = (1 if is_last else 2) if is_first else (4 if is_last else 3)
            log += struct.pack("<IHB", zlib.crc32(bytes([kind]) + part), len(part), kind) + part
            is_first = False
    return bytes(log)


def write_wandb(folder, rows, run_id="abc1", exit_code=0, step_metrics=None, **run):
    """Into a run's folder, such as `wandb/offline-run-20240101_000000-abc1`. Gives the log's path."""
    records = [wandb_run(run_id, **run), *(wandb_metric(*each) for each in (step_metrics or {}).items())]
    for step, row in enumerate(rows):
        records.append(wandb_history({"_step": step, "_timestamp": STARTED + step, "_runtime": step} | row))
    if exit_code is not None:
        records.append(wandb_exit(exit_code))
    (folder / "files").mkdir(parents=True, exist_ok=True)
    path = folder / f"run-{run_id}.wandb"
    path.write_bytes(wandb_log(records))
    return path


_MLFLOW_STATUSES = ["RUNNING", "SCHEDULED", "FINISHED", "FAILED", "KILLED"]


def write_mlflow(
    folder,
    metrics,
    params=None,
    tags=None,
    name="trial",
    experiment="study",
    status="FINISHED",
    deleted=False,
):
    """Into a run's folder, such as `mlruns/1/RUN`. Points are appended to any that are there."""
    meta = {
        "run_id": folder.name,
        "run_name": name,
        "experiment_id": folder.parent.name,
        "status": _MLFLOW_STATUSES.index(status) + 1,
        "start_time": STARTED * 1000,
        "lifecycle_stage": "deleted" if deleted else "active",
    }
    for part in ("metrics", "params", "tags", "artifacts"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    (folder / "meta.yaml").write_text(yaml.safe_dump(meta))
    (folder.parent / "meta.yaml").write_text(
        yaml.safe_dump({"experiment_id": folder.parent.name, "name": experiment, "lifecycle_stage": "active"})
    )
    for part, values in (("params", params or {}), ("tags", {"mlflow.runName": name, **(tags or {})})):
        for key, value in values.items():
            (folder / part / key).parent.mkdir(parents=True, exist_ok=True)
            (folder / part / key).write_text(str(value))
    for key, points in metrics.items():
        (folder / "metrics" / key).parent.mkdir(parents=True, exist_ok=True)
        with (folder / "metrics" / key).open("a") as file:
            file.writelines(
                f"{(STARTED + n) * 1000} {value} {step}\n" for n, (step, value) in enumerate(points)
            )
    return folder


_MLFLOW_TABLES = """
    CREATE TABLE IF NOT EXISTS experiments (experiment_id INTEGER PRIMARY KEY, name VARCHAR(256) UNIQUE);
    CREATE TABLE IF NOT EXISTS runs (run_uuid VARCHAR(32) PRIMARY KEY, name VARCHAR(250), status VARCHAR(9),
        start_time BIGINT, lifecycle_stage VARCHAR(20), experiment_id INTEGER);
    CREATE TABLE IF NOT EXISTS params (key VARCHAR(250), value VARCHAR(8000), run_uuid VARCHAR(32),
        PRIMARY KEY (key, run_uuid));
    CREATE TABLE IF NOT EXISTS tags (key VARCHAR(250), value VARCHAR(8000), run_uuid VARCHAR(32),
        PRIMARY KEY (key, run_uuid));
    CREATE TABLE IF NOT EXISTS metrics (key VARCHAR(250), value FLOAT, timestamp BIGINT, run_uuid VARCHAR(32),
        step BIGINT, is_nan BOOLEAN);
    CREATE INDEX IF NOT EXISTS index_metrics_run_uuid ON metrics (run_uuid);
"""


def write_mlflow_db(
    path,
    run,
    metrics,
    params=None,
    tags=None,
    name="trial",
    experiment="study",
    status="FINISHED",
    deleted=False,
):
    """Adds a run to `mlflow.db`, or more points to one that is in it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    largest = 1.7976931348623157e308
    rows = [
        (key, max(-largest, min(largest, x)) if x == x else 0, (STARTED + n) * 1000, run, step, x != x)
        for key, points in metrics.items()
        for n, (step, x) in enumerate(points)
    ]
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(f"PRAGMA synchronous = OFF; {_MLFLOW_TABLES}")
        database.execute("INSERT OR IGNORE INTO experiments (name) VALUES (?)", [experiment])
        database.execute(
            "REPLACE INTO runs SELECT ?, ?, ?, ?, ?, experiment_id FROM experiments WHERE name = ?",
            [run, name, status, STARTED * 1000, "deleted" if deleted else "active", experiment],
        )
        for table, values in (("params", params or {}), ("tags", {"mlflow.runName": name, **(tags or {})})):
            database.executemany(
                f"REPLACE INTO {table} VALUES (?, ?, ?)", [(key, str(x), run) for key, x in values.items()]
            )
        database.executemany("INSERT INTO metrics VALUES (?, ?, ?, ?, ?, ?)", rows)
    return path


def _sacred_time(seconds):
    return datetime.fromtimestamp(seconds, UTC).replace(tzinfo=None).isoformat()


def write_sacred(
    folder,
    metrics=None,
    info=None,
    config=None,
    name="pymarl",
    status="COMPLETED",
    heartbeat=STARTED + 60,
    **run,
):
    """Into a run's folder, such as `sacred/1`. `info` is like `metrics`, and is written as PyMARL does."""
    files = {"config.json": config or {}, "metrics.json": {}}
    times = {"start_time": _sacred_time(STARTED), "heartbeat": _sacred_time(heartbeat)}
    files["run.json"] = {"experiment": {"name": name}, "command": "main", "status": status, **times, **run}
    for key, points in (metrics or {}).items():
        files["metrics.json"][key] = {
            "steps": [step for step, _ in points],
            "values": [value for _, value in points],
            "timestamps": [_sacred_time(STARTED + n) for n in range(len(points))],
        }
    for key, points in (info or {}).items():
        values = [{"dtype": "float64", "py/object": "numpy.float64", "value": value} for _, value in points]
        files.setdefault("info.json", {}).update({key: values, f"{key}_T": [step for step, _ in points]})
    folder.mkdir(parents=True, exist_ok=True)
    for file, content in files.items():
        (folder / file).write_text(json.dumps(content, indent=2, sort_keys=True))
    (folder / "cout.txt").touch()
    return folder
