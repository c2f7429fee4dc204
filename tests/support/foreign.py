"""Small files as other tools write them, and what the index makes of them."""

import io
import json
import math
import tempfile
from contextlib import closing
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from rlboard.app.index.index import Index

EVENTS = "events.out.tfevents.1.host"


def points(index, run="a"):
    keys = index.run(run).keys
    found = index.series([(run, key) for key in keys])
    return {
        key: [(s, None if math.isnan(v) else v) for s, v in zip(step.tolist(), value.tolist(), strict=True)]
        for key, (step, _, value) in zip(keys, found, strict=True)
    }


def write_files(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        content = json.dumps(content) if isinstance(content, dict) else content
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def jsonl(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def records(*events):
    file = io.BytesIO()
    for event in events:
        RecordWriter(file).write(event if isinstance(event, bytes) else event.SerializeToString())
    return file.getvalue()


def scalars(*triples, start=1.7e9, pause=0):
    """Each is a tag, a step and a value."""
    summaries = ((step, Summary(value=[Summary.Value(tag=tag, simple_value=x)])) for tag, step, x in triples)
    return records(
        *(
            Event(step=step, wall_time=start + pause * place, summary=summary)
            for place, (step, summary) in enumerate(summaries)
        )
    )


def table(header, *rows):
    return "".join(",".join(map(str, row)) + "\n" for row in [[header], *rows])


def runs_in_pieces(files, pieces=()):
    """Each run and its points, in a folder whose files grow to each `(name, size)`, and then whole."""
    files = {name: data if isinstance(data, bytes) else data.encode() for name, data in files.items()}
    with tempfile.TemporaryDirectory() as name, closing(Index(Path(name))) as index:
        folder = write_files(Path(name, "a"), dict.fromkeys(files, b""))
        for steps in [*([piece] for piece in pieces), [(name, None) for name in files]]:
            for file, size in steps:
                with (folder / file).open("ab") as growing:
                    growing.write(files[file][growing.tell() : size])
            index.scan()
        return {run.id: (run, points(index, run.id)) for run in index.runs()}


def read_in_pieces(files, pieces=()):
    """The points and warnings of the run that has the folder's id."""
    run, series = runs_in_pieces(files, pieces)["a"]
    return series, run.warnings


def all_in_pieces(files, pieces=()):
    """All that does not depend on where and when the folder was written."""
    return {
        run_id: (series, run.name, run.env, run.algorithm, run.seed, run.params, run.step_key, run.warnings)
        for run_id, (run, series) in runs_in_pieces(files, pieces).items()
    }


def by_group(runs):
    groups = {}
    for run in runs:
        groups.setdefault(run.group, []).append(run.scores["final"])
    return sorted(map(sorted, groups.values()))
