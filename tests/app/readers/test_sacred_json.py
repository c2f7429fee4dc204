import base64
import io
import json
import math
import struct
from contextlib import suppress
from random import Random

import numpy as np
import pytest
import torch

from rlboard.app.readers.formats import sacred
from rlboard.app.readers.formats.sacred import HalfWritten, SacredRun, read_info, read_metrics, read_run
from trackers import STARTED, damage, pairs, write_sacred

LOGGED = {"return_mean": [(10, 1.5), (10, math.nan), (5, -math.inf), (20, 2)], "é": [(1, -1e-07)]}
READ = {"return_mean": [(10, 1.5), (10, None), (5, None), (20, 2)], "é": [(1, -1e-07)]}
READERS = {"metrics.json": read_metrics, "info.json": read_info, "run.json": read_run}


def call(function, *arguments):
    return {"py/reduce": [{"py/function": function}, {"py/tuple": list(arguments)}]}


def encoded(data):
    return {"py/b64": base64.b64encode(data).decode()}


def tensor(value):
    """As jsonpickle writes one."""
    saved = io.BytesIO()
    torch.save(value._typed_storage(), saved, _use_new_zipfile_serialization=False)
    storage = call("torch.storage._load_from_bytes", encoded(saved.getvalue()))
    shape = {"py/tuple": list(value.shape)}
    return call("torch._utils._rebuild_tensor_v2", storage, value.storage_offset(), shape, shape, False)


def one_of_each_number():
    dtype = {"py/reduce": [{"py/type": "numpy.dtype"}, {"py/tuple": ["f8", False, True]}, {"py/tuple": [3]}]}
    return [
        True,
        {"py/object": "numpy.float32", "dtype": "float32", "value": 2.0},
        {"py/object": "numpy.ndarray", "dtype": "int64", "values": 3},
        {"py/object": "numpy.ndarray", "dtype": "float64", "values": [4.0]},
        call("numpy.core.multiarray.scalar", dtype, encoded(struct.pack("<d", 5))),
        tensor(torch.tensor(6.0)),
        tensor(torch.tensor([7.0], dtype=torch.float64)),
        tensor(torch.arange(12)[8]),
    ]


def read(reader, path, content=None):
    if content is not None:
        path.write_text(json.dumps(content))
    problems = []
    return {key: pairs(series) for key, series in reader(path, problems).items()}, problems


def test_both_files_give_what_was_logged(tmp_path):
    write_sacred(tmp_path, LOGGED, LOGGED)
    assert (
        read(read_metrics, tmp_path / "metrics.json") == read(read_info, tmp_path / "info.json") == (READ, [])
    )
    assert read_metrics(tmp_path / "metrics.json")["return_mean"].time.tolist() == [
        STARTED + n for n in range(4)
    ]
    assert np.isnan(read_info(tmp_path / "info.json")["return_mean"].time).all()


def test_numbers_of_numpy_and_torch_as_values_and_as_steps(tmp_path):
    info = {"a": one_of_each_number(), "a_T": one_of_each_number()}
    assert read(read_info, tmp_path / "info.json", info) == ({"a": [(n, n) for n in range(1, 9)]}, [])


def test_what_is_skipped_is_named(tmp_path):
    others = ["text", None, {"py/id": 3}, tensor(torch.ones(2)), call("builtins.print", "never")]
    info = {"a": [1, *others, 2], "a_T": [1, 2, 3, 4, 5, 6, 7.5], "b": [1, 2, 3], "b_T": [1], "c": [1.5]}
    info |= {"being_logged": [1], "being_logged_T": [1, 2], "note": "text", "metrics": [{"id": "x"}]}
    assert read(read_info, tmp_path / "info.json", info) == (
        {"a": [(1, 1)], "b": [(1, 1)], "being_logged": [(1, 1)]},
        [
            "has no number or no whole step for 6 of the points of 'a', which were skipped",
            "has 1 steps and 3 values of 'b', and the rest were skipped",
            "has no steps for 'c', which was skipped",
        ],
    )
    metrics = {"a": {"steps": [1, 2], "values": [1, 2], "timestamps": [7]}, "b": 0.5}
    assert read(read_metrics, tmp_path / "metrics.json", metrics) == (
        {"a": [(1, 1), (2, 2)]},
        ["has no lists of steps and values for 'b', which was skipped"],
    )


def test_the_state_of_a_run(tmp_path):
    trace = ["Traceback (most recent call last):\n", '  File "a.py"\n', "ValueError: no luck\nat all\n"]
    write_sacred(tmp_path, status="FAILED", fail_trace=trace)
    assert read_run(tmp_path / "run.json") == SacredRun(
        "pymarl", "failed", STARTED, "ValueError: no luck", "".join(trace), STARTED + 60
    )
    (tmp_path / "run.json").write_text(
        '{"status": [], "experiment": 1, "heartbeat": null, "fail_trace": [1]}'
    )
    assert read_run(tmp_path / "run.json") == SacredRun(None, "unknown", None, None, None, None)


@pytest.mark.parametrize("name", READERS)
def test_a_file_cut_anywhere_is_known_to_be_half_written(tmp_path, name):
    path = write_sacred(tmp_path, LOGGED, LOGGED) / name
    data = path.read_bytes()
    with path.open("wb", buffering=0) as file:
        for byte in data:
            with pytest.raises(HalfWritten):
                READERS[name](path)
            file.write(bytes([byte]))
    assert READERS[name](path)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[]", "one object"),
        ("{oops, this is no JSON}", "Expecting"),
        ('{"a":' * 9000, "nested too deeply"),
        (json.dumps(dict.fromkeys("abcd")), "more than 3 keys"),
        (" " * 70_000, "larger than 64 kB"),
    ],
    ids=lambda text: text[:20],
)
def test_refusals(tmp_path, monkeypatch, text, cause):
    monkeypatch.setattr(sacred, "MAX_KEYS", 3)
    monkeypatch.setattr(sacred, "MAX_SERIES_BYTES", 64 << 10)
    (tmp_path / "metrics.json").write_text(text)
    with pytest.raises(ValueError, match=cause) as caught:
        read_metrics(tmp_path / "metrics.json")
    assert caught.type is not HalfWritten


def swap_some(value, random):
    if random.random() < 0.03:
        return random.choice([None, True, -1, 10**400, math.nan, "", "\ud800", "0001-01-01", [], {}, [[1]]])
    if isinstance(value, dict):
        return {key: swap_some(item, random) for key, item in value.items()}
    return [swap_some(item, random) for item in value] if isinstance(value, list) else value


@pytest.mark.slow
@pytest.mark.filterwarnings("error::RuntimeWarning", "error::SyntaxWarning")
@pytest.mark.parametrize("name", READERS)
def test_fuzzing(tmp_path, name):
    random, numbers = Random(0), list(enumerate(one_of_each_number()))
    path = write_sacred(tmp_path, LOGGED | {"a": numbers}, LOGGED, fail_trace=["a\n", "b\n"]) / name
    data = path.read_bytes()
    for _ in range(200):
        path.write_bytes(damage(data, random))
        with suppress(ValueError):
            READERS[name](path)
        # With only its values changed, a file is never refused.
        path.write_text(json.dumps({key: swap_some(each, random) for key, each in json.loads(data).items()}))
        json.dumps(list(READERS[name](path)), ensure_ascii=False, allow_nan=False).encode()
