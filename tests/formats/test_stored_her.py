"""`her` has a run of DQN with HER, normalisation and rounds in episodes, paused at step 12."""

import shutil
from pathlib import Path

import pytest
from safetensors.torch import load

from harness import train_in, weights_of
from rlboard.rundir.commands import read_events


def test_it_resumes_as_it_did(tmp_path):
    [stored] = Path(__file__).with_name("her").glob("runs/*")
    folder = train_in(shutil.copytree(stored, tmp_path / stored.name))
    assert read_events(folder) == []
    bias = load(weights_of(folder))["q.layers.0.bias"].tolist()
    assert bias == pytest.approx([0.025083, -0.349369, 0.065294], abs=1e-5)
