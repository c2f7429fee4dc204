import json

import pytest

from harness import append_rows, write_run
from rlboard.app.analytics.curves.curves import CurveOptions, group_curve, run_curves

T = 1_700_000_000


def curves_of(index, runs, view):
    snapshot = index.snapshot()
    return list(run_curves(snapshot, list(map(snapshot.member, runs)), view))


@pytest.fixture
def timed(tmp_path, index):
    """Writes a seed from triples of step, time and return."""

    def timed(name, points, **status):
        folder = write_run(
            tmp_path / "runs" / name, env="E", algorithm="a", seed=ord(name), format_version=1, versions={}
        )
        append_rows(
            folder, (dict(zip(("step", "time", "eval_return"), each, strict=True)) for each in points)
        )
        if status:
            (folder / "status.json").write_text(json.dumps({"state": "finished"} | status))
        index.scan()
        return index.run(name)

    return timed


def test_seeds_are_averaged_at_equal_times_since_each_began(index, timed):
    run = timed("a", [(0, T, 0), (100, T + 10, 10), (200, T + 20, 20)])
    timed("b", [(0, T + 500, 0), (400, T + 520, 60), (500, T + 530, 70)])
    curve = group_curve(index.snapshot(), index.snapshot().groups[run.group], CurveOptions(x="time"))
    assert (curve.seconds, curve.n) == ([0, 10, 20, 30], [2, 2, 2, 1])
    assert curve.value == [0, (10 + 30) / 2, (20 + 60) / 2, 70]
    assert curve.step == [0, (100 + 200) / 2, (200 + 400) / 2, 500]
    assert group_curve(index.snapshot(), index.snapshot().groups[run.group], CurveOptions()).seconds is None


def test_the_clock_starts_with_the_run_and_the_range_is_in_seconds(index, timed):
    run = timed("a", [(n, T + 2.5 * n, n) for n in range(1, 9)], started_at="2023-11-14T22:13:20+00:00")
    [whole], [part] = (
        curves_of(index, [run], CurveOptions(x="time", **view))
        for view in ({"points": 2}, {"start": 5, "end": 10})
    )
    assert (whole.seconds, whole.step, whole.value) == ([10, 20], [4, 8], [2.5, 6.5])
    assert (part.seconds, part.step) == ([5, 7.5, 10], [2, 3, 4])


def test_points_with_no_time_are_left_out_and_time_never_runs_back(index, timed):
    runs = [
        timed("a", [(1, T, 1), (2, None, 2), (3, T + 9, 3), (4, T + 4, 4), (5, 1e300, 5)], started_at="soon"),
        timed("b", [(1, None, 1)]),
    ]
    odd, timeless = curves_of(index, runs, CurveOptions(x="time", end=2**62))
    assert (odd.seconds, odd.value, odd.step) == ([0, 9, 9, 2**53 / 1000], [1, 3, 4, 5], [1, 3, 4, 5])
    assert (timeless.seconds, timeless.step, timeless.value) == ([], [], [])
