import pytest

from harness import cli
from rlboard.app.db.engine import lock_seconds
from rlboard.app.scheduler.config import FailureConfig


def test_a_variable_overrides_its_default(monkeypatch):
    assert (lock_seconds(), FailureConfig().grace_seconds, FailureConfig().frozen_seconds) == (10, 4, 4)
    for name, value in {"LOCK": "0.5", "GRACE": "30", "FROZEN": " "}.items():
        monkeypatch.setenv(f"RLBOARD_{name}_SECONDS", value)
    assert (lock_seconds(), FailureConfig().grace_seconds, FailureConfig().frozen_seconds) == (0.5, 30, 4)


@pytest.mark.parametrize("value", ["soon", "0", "-1", "nan", "inf"])
@pytest.mark.parametrize("variable", ["RLBOARD_LOCK_SECONDS", "RLBOARD_GRACE_SECONDS"])
def test_a_wrong_value_is_named(tmp_path, variable, value):
    result = cli("serve", "--port=0", f"--data={tmp_path}", **{variable: value})
    assert result.returncode == 2
    assert f"{variable}: should be seconds" in result.stderr


def test_a_lease_has_to_outlast_a_few_heartbeats(tmp_path):
    result = cli("worker", f"--data={tmp_path}", process=True, RLBOARD_LEASE_SECONDS="1")
    assert result.returncode == 2
    assert result.stderr == "Error: RLBOARD_LEASE_SECONDS: should be seconds, from 3 to 3,600, got '1'\n"
