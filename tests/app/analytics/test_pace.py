from dataclasses import replace

import pytest

from harness import append_rows, write_run
from rlboard.app.analytics.eta import seconds_left
from rlboard.rundir.commands import Event
from rlboard.spec.metrics import PHASE_SECONDS, PHASES


def running(index, tmp_path, times, **changes):
    """With a budget of 2,000 steps, and a row every 100."""
    folder = write_run(tmp_path / "runs" / "a")
    append_rows(folder, ({"step": 100 * n, "time": time, "loss": 1} for n, time in enumerate(times, 1)))
    index.scan()
    return replace(index.run("a"), **{"state": "running", "steps": 2000} | changes)


def test_the_last_tenth_of_the_budget_sets_the_pace(index, tmp_path):
    # Steps 300 to 500 took 8 s, and 1,500 are left.
    assert seconds_left(index, running(index, tmp_path, [0, 100, 200, 202, 208])) == 60


def test_a_pause_does_not_count(index, tmp_path):
    run = running(index, tmp_path, [0, 1, 2, 9000, 9002], events=[Event("resume", "", step=300)])
    assert seconds_left(index, run) == 30


@pytest.mark.parametrize(
    ("times", "changes"),
    [
        ([0, 1], {"state": "paused"}),
        ([0, 1], {"steps": None}),
        ([], {}),
        ([5], {}),
        ([5, 5], {}),
        ([None, None], {}),
    ],
)
def test_there_is_no_estimate_without_a_pace_and_a_budget(index, tmp_path, times, changes):
    assert seconds_left(index, running(index, tmp_path, times, **changes)) is None


def test_compiling_does_not_count(index, tmp_path):
    folder = write_run(tmp_path / "runs" / "a")
    rows = [(100, 0, 0.2), (200, 31, 0.4)]
    append_rows(
        folder,
        (
            {"step": step, "time": time} | {PHASE_SECONDS + phase: each for phase in PHASES}
            for step, time, each in rows
        ),
    )
    index.scan()
    run = replace(index.run("a"), state="running", steps=2000, compile_seconds=30.0)
    # The five phases took a second for 100 steps, and 1,800 are left.
    assert seconds_left(index, run) == pytest.approx(18)
