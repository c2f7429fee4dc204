"""`sde6` has a run of PPO with gSDE and gelu, paused between two draws of its noise matrix."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.torch import load

import rlboard
from harness import train_in, weights_of
from rlboard.rundir.commands import read_events


def test_it_plays_and_resumes_as_it_did(tmp_path):
    [stored] = Path(__file__).with_name("sde6").glob("runs/*")
    policy = rlboard.load_policy(stored / "checkpoints" / "best.safetensors")
    assert policy.act(np.float32([0.6, 0.8, 1])) == pytest.approx([-0.275247], abs=1e-6)
    folder = train_in(shutil.copytree(stored, tmp_path / stored.name))
    assert read_events(folder) == []
    log_std = load(weights_of(folder))["distribution.log_std"].flatten().tolist()
    assert log_std == pytest.approx([-8.3175e-05, -7.6497e-05, -3.80304e-04], abs=1e-7)
