"""`sac6` has two runs that are paused at step 10: TQC with n-step returns, and SAC with gSDE."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.torch import load

import rlboard
from harness import train_in, weights_of
from rlboard.rundir.commands import read_events


@pytest.mark.parametrize(
    ("algorithm", "action", "bias"),
    [
        ("tqc", 1.347175, [-0.069567, -0.308552, -0.491676]),
        ("sac", -0.201097, [-0.049060, -0.293264, -0.325820]),
    ],
)
def test_it_plays_and_resumes_as_it_did(tmp_path, algorithm, action, bias):
    [stored] = Path(__file__).with_name("sac6").glob(f"runs/{algorithm}-*")
    policy = rlboard.load_policy(stored / "checkpoints" / "latest.safetensors")
    assert policy.act(np.float32([0.6, 0.8, 1])) == pytest.approx([action], abs=1e-5)
    folder = train_in(shutil.copytree(stored, tmp_path / stored.name))
    assert read_events(folder) == []
    assert load(weights_of(folder))["actor.layers.0.bias"].tolist() == pytest.approx(bias, abs=1e-5)
