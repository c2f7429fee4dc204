import subprocess
import sys

import pytest

from harness import ENVIRONMENT, ROOT

pytestmark = pytest.mark.slow


def test_a_short_soak():
    # With this seed, seven faults kill and freeze each kind of process.
    options = ["--runs=6", "--faults=7", "--length=0.04", "--timed-kills=0", "--seed=1027"]
    command = [sys.executable, ROOT / "benchmarks/soak.py", *options]
    result = subprocess.run(command, capture_output=True, text=True, env=ENVIRONMENT)
    assert result.returncode == 0, result.stdout + result.stderr
    for fault in ("worker", "supervisor", "server"):
        assert f"{fault} SIGKILL" in result.stdout
        assert f"{fault} SIGSTOP" in result.stdout
    for seen in ("loaded", "extended", "deleted", "population", "study"):
        assert f"'{seen}'" in result.stdout
