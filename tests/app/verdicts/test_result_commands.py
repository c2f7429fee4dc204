"""`rlboard compare A B` and `rlboard aggregate` print what the routes give."""

from contextlib import closing

import pytest

from harness import cli, cli_json
from rlboard.cli.local_client import LocalClient
from rlboard.rundir.layout import DataFolder


@pytest.fixture
def rows(lab):
    lab.add(10, 20, 30, name="a_b & 50% <i>")
    lab.add(1, 2, 3, name="other", algorithm="dqn")
    return lab.client.leaderboard()["rows"]


def test_two_configurations_are_named_by_label_id_or_run(lab, rows):
    data, (a, b) = ("--data", lab.server.data), rows
    [result] = cli_json("compare", a["label"], b["runs"][0], *data)
    assert (result["difference"], result) == (18, lab.client.compare(a["group"], b["group"]))
    latex = cli("compare", a["group"], b["label"], "--format=latex", *data).stdout
    assert latex == lab.client.export_table("compare", "latex", a=a["group"], b=b["group"])
    assert "Difference" in cli("compare", a["label"], b["label"], *data).stdout
    assert "unknown configuration 'otter'" in cli("compare", a["label"], "otter", *data).stderr
    assert cli("compare", a["label"], *data).returncode == 2


def test_the_aggregate_is_the_same_with_and_without_a_server(lab, rows):
    options = ["aggregate", "--baselines", '{"CartPole-v1": [0, 10]}']
    scale = {"baselines": {"CartPole-v1": [0, 10]}}
    for source in [("--data", lab.server.data), ("--url", lab.server.url)]:
        assert [row["iqm"] for row in cli_json(*options, *source)] == pytest.approx([2, 0.2])
        printed = cli(*options, "--table=improvements", "--format=markdown", *source).stdout
        assert printed == lab.client.export_table("aggregate", table="improvements", **scale)
    assert "2.00" in cli(*options, "--data", lab.server.data).stdout


def test_the_local_client_exports_what_the_routes_do(lab, rows):
    routes = {"leaderboard": {}, "aggregate": {}, "compare": {"a": rows[0]["group"], "b": rows[1]["group"]}}
    with closing(LocalClient(DataFolder(lab.server.data))) as local:
        for route, options in routes.items():
            for format in ("csv", "latex"):
                expected = lab.client.export_table(route, format, **options)
                assert local.export_table(route, format, **options) == expected


@pytest.mark.slow
def test_a_figure_with_nothing_to_draw_is_an_error(lab, rows, tmp_path):
    for source in [("--data", lab.server.data), ("--url", lab.server.url)]:
        result = cli("plot", "curves", "--env=Absent-v0", "-o", tmp_path / "curves.svg", *source)
        assert (result.returncode, "No run matches" in result.stderr) == (1, True)
    assert not (tmp_path / "curves.svg").exists()
