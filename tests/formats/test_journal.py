"""A change that an earlier release was killed in is undone, and the edits in its run folders are read."""

import shutil
from pathlib import Path

from harness import Server, cli_json

V9 = Path(__file__).with_name("v9")


def test_version_9_with_a_deletion_that_was_never_committed(tmp_path):
    data = shutil.copytree(V9, tmp_path / "data")
    with Server(data, "--workers=0") as server:
        runs = {run["name"]: run["state"] for run in server.client.runs()}
    assert runs == {"first": "queued", "second": "cancelled"}
    assert not [*data.glob("journal/*"), *data.glob("runs/.*")]


def test_version_9_edits_need_no_database(tmp_path):
    shutil.copytree(V9 / "runs", tmp_path / "runs")
    [run] = cli_json("list", "--data", tmp_path)
    assert (run["name"], run["tags"], run["notes"]) == ("first", ["good"], "kept")
