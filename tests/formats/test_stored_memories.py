"""`memory1` has runs with memory that the first release paused on torch, in the middle of a rollout."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load

from harness import read_rows, train_in, weights_of
from rlboard.rundir.commands import read_events
from rlboard.rundir.status import read_status


@pytest.mark.parametrize("algorithm", ["a2c", "ppo", "dqn"])
def test_they_go_on_on_numba_as_they_would_have_on_torch(tmp_path, algorithm):
    [stored] = Path(__file__).with_name("memory1").glob(f"runs/{algorithm}-*")
    auto, plain = (shutil.copytree(stored, tmp_path / name / stored.name) for name in ("auto", "torch"))
    config = plain / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"backend": "torch"}))

    ended, expected = (load(weights_of(train_in(folder))) for folder in (auto, plain))
    assert (read_status(auto).backend, read_status(plain).backend) == ("numba", "torch")
    assert read_events(auto) == []
    assert [row for row in read_rows(auto) if row["step"] <= 60] == read_rows(stored)
    torch.testing.assert_close(ended, expected, rtol=0, atol=1e-5)
