"""Curves and tables give the same values on a chart, zoomed, and in a file."""

import csv
import json
import math
from urllib.parse import quote

import numpy as np
import pytest

from made_runs import log
from rlboard.app.analytics.curves.batches import in_batches
from rlboard.app.index.snapshot import Snapshot
from rlboard.app.readers.protocol import Series
from rlboard.app.web import export
from rlboard.tables.csv_text import stream_columns, stream_rows


def table(lab, route, **options):
    response = lab.server.api.get(route, params={"format": "csv", **options})
    assert response.status_code == 200, response.text
    return list(csv.DictReader(response.text.splitlines()))


def moving_average(curve, weight):
    total = mass = 0.0
    averages = {}
    for step, value in curve.items():
        total, mass = weight * total + (1 - weight) * value, weight * mass + (1 - weight)
        averages[step] = total / mass
    return averages


@pytest.mark.parametrize("by", ["run", "config"])
def test_a_smoothed_value_is_the_same_at_any_zoom_and_in_the_file(lab, by):
    logged = {step: 100 * math.sin(step / 300) + step % 7 for step in range(1, 5001)}
    lab.add(logged, logged, steps=5000)
    expected, asked = moving_average(logged, 0.97), {"env": "CartPole-v1", "by": by, "smoothing": 0.97}
    zoomed = {"start": 2000, "end": 2100}
    for view in ({"points": 200}, zoomed, zoomed | {"points": 7, "neighbours": True}, {"points": 10_000}):
        curve = lab.server.get("/curves", **asked, **view)["curves"][0]
        assert curve["smoothed"] == pytest.approx([expected[step] for step in curve["step"]])
    in_file = {int(row["step"]): float(row["smoothed"]) for row in table(lab, "/curves", **asked, **zoomed)}
    assert in_file == pytest.approx({step: expected[step] for step in range(2000, 2101)})


@pytest.mark.parametrize("by", ["run", "config"])
@pytest.mark.parametrize(
    ("start", "end", "steps"),
    [(120, 180, [100, 200]), (150, 250, [100, 200, 300]), (0, 50, [100]), (500, 600, [400])],
)
def test_the_neighbours_of_a_range_are_the_nearest_points_beyond_it(lab, by, start, end, steps):
    lab.add({100: 1, 200: 2, 300: 3, 400: 4})
    asked = {"env": "CartPole-v1", "by": by, "start": start, "end": end, "neighbours": True}
    [curve] = lab.server.get("/curves", **asked)["curves"]
    assert (curve["step"], curve["value"]) == (steps, [step / 100 for step in steps])


@pytest.mark.parametrize("x", ["steps", "time"])
def test_a_groups_last_run_may_go_while_its_curve_is_drawn(lab, monkeypatch, x):
    [going], _ = lab.add({1: 1, 2: 2}, name="going"), lab.add({1: 3}, name="staying", params={"gamma": 0.5})
    read = Snapshot.curves

    def after_the_deletion(snapshot, wanted):
        if going.exists():
            assert lab.server.api.delete(f"/runs/{going.name}").status_code == 204
        return read(snapshot, wanted)

    monkeypatch.setattr(Snapshot, "curves", after_the_deletion)
    curves = lab.server.get("/curves", env="CartPole-v1", by="config", x=x, smoothing=0.5)["curves"]
    assert not going.exists()
    assert {curve["label"]: curve["value"] for curve in curves}["going"] == []


def test_a_long_run_is_streamed_whole_in_each_format(lab, monkeypatch):
    monkeypatch.setattr(export, "_CHUNK_BYTES", 10_000)
    logged = {step: step / 8 for step in range(1, 20_502)}
    [folder] = lab.add(logged)
    log(folder, {30_000: math.nan, 30_001: -1e-9}, key='=a,"null"')
    route = f"/runs/{folder.name}/metrics"
    answer = lab.server.api.get(route)
    assert "content-length" not in answer.headers
    assert answer.json()["series"] == {
        "eval_return": {"step": list(logged), "value": list(logged.values())},
        '=a,"null"': {"step": [30_000, 30_001], "value": [None, -1e-9]},
    }
    odd = table(lab, route, key='=a,"null"')
    assert [(row["key"], row["value"] and float(row["value"])) for row in odd] == [
        ('\'=a,"null"', ""),
        ('\'=a,"null"', -1e-9),
    ]
    for rows in (
        table(lab, route, key="eval_return"),
        table(lab, "/curves", runs=folder.name, every_point=True),
    ):
        assert [(int(row["step"]), float(row["value"])) for row in rows] == list(logged.items())


def test_a_page_can_watch_curves_that_are_streamed_but_no_file(lab, monkeypatch):
    monkeypatch.setattr(export, "_CHUNK_BYTES", 10)
    lab.add(1, 2, 3)
    live = f"{lab.server.url}/live?url=" + quote("/api/v1/curves?env=CartPole-v1")
    with lab.server.api.stream("GET", live) as stream:
        message = next(line for line in stream.iter_lines() if line.startswith("data: "))
    assert len(json.loads(message.removeprefix("data: "))["body"]["curves"]) == 3
    assert lab.server.api.get(live + quote("&format=csv")).status_code == 422


def test_a_file_of_curves_leaves_none_out(lab, monkeypatch):
    monkeypatch.setattr("rlboard.app.web.api.results.MAX_CURVES", 2)
    lab.add(1, 2, 3)
    answer = lab.server.get("/curves", env="CartPole-v1")
    assert (len(answer["curves"]), answer["total"], len(table(lab, "/curves", env="CartPole-v1"))) == (
        2,
        3,
        3,
    )


@pytest.mark.parametrize(
    ("address", "field"),
    [
        ("/curves?env=E&points=10001", "points"),
        ("/curves?env=E&every_point=true", "every_point"),
        ("/curves?env=E&every_point=true&format=csv&by=config", "every_point"),
        ("/curves?env=E&every_point=true&format=csv&points=5", "points"),
        ("/runs?columns=gamma", "columns"),
        ("/runs?columns=gama&format=csv", "columns"),
        ("/runs?format=csv&columns=" + ",".join(f"params.p{n}" for n in range(101)), "columns"),
    ],
)
def test_what_an_export_cannot_do_is_refused(lab, address, field):
    response = lab.server.api.get(address)
    assert (response.status_code, response.json()["detail"].split(":")[0]) == (422, field)


def test_a_file_of_runs_has_the_columns_and_the_runs_that_are_named(lab):
    a, _, c = lab.add(5, 6, 7, name="x", params={"gamma": 0.5})
    rows = table(lab, "/runs", columns="final,gamma", runs=f"{a.name},{c.name}", sort="-final")
    assert rows == [
        {"id": c.name, "name": "x", "final": "7.0", "gamma": "0.5"},
        {"id": a.name, "name": "x", "final": "5.0", "gamma": "0.5"},
    ]


def test_columns_are_written_as_rows_would_be():
    block = {"a": "-x,\n", "b": [1, -2.5, math.inf], "c": None, "d": ""}
    rows = [("-x,\n", value, None, "") for value in block["b"]]
    assert "".join(stream_columns("abcd", [block, block | {"b": []}])) == "".join(stream_rows("abcd", rows))


@pytest.mark.parametrize(("length", "sizes"), [(10, [1, 8, 11]), (2_000_000, [1] * 20)])
def test_short_series_are_read_together_and_long_ones_alone(length, sizes):
    series, asked = Series(*[np.broadcast_to(0, length)] * 3), []

    def read(wanted):
        asked.append(len(wanted))
        return [series] * len(wanted)

    assert (len(list(in_batches(read, range(20)))), asked) == (20, sizes)


def test_the_seeds_cell_tells_queued_seeds_from_unfinished_ones(lab):
    lab.add(5, 6)
    lab.add({100: 1}, state="paused", first_seed=2)
    lab.add(None, None, None, state="queued", first_seed=3)
    assert lab.rows("n", "training", "queued") == [(2, 4, 3)]
    assert "2 +1 unfinished +3 queued" in lab.page()
    assert "mean over seeds, with their range" in lab.page(), "only three have a line"


def test_single_runs_are_ranked_with_no_verdict(lab):
    lab.add(500, 499, name="good")
    lab.add(9, 10, name="bad", params={"gamma": 0.5})
    assert lab.rows("verdict", by="run") == [(None,)] * 4
    assert "too close" not in lab.page(by="run")
