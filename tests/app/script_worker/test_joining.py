"""How the logs under a script's `{run_dir}` become its run's `metrics.jsonl`."""

from contextlib import closing

import pytest

from foreign import jsonl, scalars, write_files
from harness import read_rows
from rlboard.app.script_worker.found_logs import LogFollower
from rlboard.app.script_worker.joining import join, why_unranked
from rlboard.app.script_worker.metrics_copy import MetricsCopy

RETURN = "charts/episodic_return"


@pytest.fixture
def copy(tmp_path):
    """A function that writes these files, and returns the run's rows and warnings."""
    (tmp_path / "output").mkdir()
    metrics = MetricsCopy(tmp_path, lambda: None)
    with closing(LogFollower(tmp_path / "output", tmp_path)) as follower:

        def update(files):
            write_files(tmp_path / "output", files)
            follower.update()
            joined = join(follower.logs())
            metrics.write(follower.read(joined.series_ids))
            return read_rows(tmp_path), joined.warnings

        yield update


def curve(rows, key="train_return"):
    return [(row["step"], row[key]) for row in rows if key in row]


def test_cleanrls_events_get_our_names_and_its_last_episodes_are_the_test(copy):
    name = "runs/CartPole-v1__ppo__1__1700000000/events.out.tfevents.1"
    training = [(RETURN, 100, 1.0), (RETURN, 100, 2.0), ("losses/value_loss", 128, 0.5), (RETURN, 200, 3.0)]
    rows, warnings = copy({name: scalars(*training, pause=1)})
    assert (curve(rows), curve(rows, "losses/value_loss")) == ([(100, 1), (100, 2), (200, 3)], [(128, 0.5)])
    test = [("eval/episodic_return", 0, 10.0), ("eval/episodic_return", 1, 20.0)]
    rows, warnings = copy({name: scalars(*training, *test, pause=1)})
    assert (curve(rows), curve(rows, "test_return")) == ([(100, 1), (100, 2), (200, 3)], [(200, 15)])
    assert (curve(rows, "logged/eval/episodic_return"), warnings) == ([(0, 10), (1, 20)], [])


def test_a_log_that_is_written_again_replaces_its_rows(copy, tmp_path):
    copy({"log.csv": "step,return\n10,1\n"})
    inode = (tmp_path / "metrics.jsonl").stat().st_ino
    assert curve(copy({"log.csv": "step,return\n10,1\n20,2\n"})[0]) == [(10, 1), (20, 2)]
    assert (tmp_path / "metrics.jsonl").stat().st_ino == inode
    assert curve(copy({"log.csv": "step,return\n10,5\n30,6\n40,7\n"})[0]) == [(10, 5), (30, 6), (40, 7)]


def test_one_training_in_two_kinds_of_log_is_not_doubled(copy):
    events = scalars((RETURN, 10, 1.0), ("loss", 10, 4.0))
    files = {"a/metrics.jsonl": jsonl({"step": 10, "return": 1}), "b/c/events.out.tfevents.1": events}
    rows, warnings = copy(files)
    assert (curve(rows), curve(rows, "loss"), warnings) == ([(10, 1)], [(10, 4)], [])


@pytest.mark.parametrize(
    ("files", "used", "unused"),
    [
        (
            {f"runs/{n}/events.out.tfevents.1": scalars((RETURN, 10, float(n))) for n in (1, 2)},
            "runs/1/events.out.tfevents.1",
            "runs/2/events.out.tfevents.1",
        ),
        ({"log.csv": "seed,step,return\n1,10,1\n2,10,2\n"}, "log.csv (seed 1)", "log.csv (seed 2)"),
    ],
)
def test_of_several_runs_the_first_is_shown_and_the_others_are_named(copy, files, used, unused):
    rows, [warning] = copy(files)
    assert curve(rows) == [(10, 1)]
    assert f"several runs: the curves and scores are those of {used}, and not of {unused};" in warning


def test_a_log_that_counts_episodes_says_so(copy):
    _, warnings = copy({"log.csv": "episode,return\n1,5\n2,6\n"})
    assert warnings == ["log.csv counts episodes, which are shown as its steps"]


def test_a_run_with_no_return_is_told_what_it_logged():
    assert "logged no metrics" in why_unranked([])
    assert "logged only loss, profit:" in why_unranked(["profit", "loss"])
    assert why_unranked(["train_return"]) is None
