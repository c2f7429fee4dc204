"""A server or a command in the tests' own process hides no fault, and leaves nothing behind."""

import os
import signal
import warnings

import pytest

from harness import Server, cli
from rlboard.app.web.monitoring import PrometheusMetrics


@pytest.mark.parametrize(
    ("fault", "says"),
    [(lambda: 1 / 0, "Traceback"), (lambda: warnings.warn("odd", RuntimeWarning, 1), "RuntimeWarning: odd")],
)
def test_a_fault_in_the_server_fails_its_test(tmp_path, monkeypatch, recwarn, fault, says):
    monkeypatch.setattr(PrometheusMetrics, "_queue_metrics", lambda self: fault() or [])
    with pytest.raises(AssertionError, match=says), Server(tmp_path, "--workers=0") as server:
        server.api.get(f"{server.url}/metrics")


def test_a_command_leaves_the_process_as_it_was(tmp_path):
    def state():
        return dict(os.environ), os.getcwd(), list(map(signal.getsignal, (signal.SIGINT, signal.SIGTERM)))

    before = state()
    train = ["train", "--env=CartPole-v1", "--algorithm=a2c", "--steps=10"]
    assert cli(*train, cwd=tmp_path, RLBOARD_DATA="elsewhere").returncode == 0
    assert (tmp_path / "elsewhere" / "runs").is_dir()
    assert state() == before


def test_a_server_for_one_test_is_empty(empty_server):
    assert empty_server.client.runs() == []
