"""The optimisers are torch's, but do not load its compiler."""

import subprocess
import sys
from functools import partial

import pytest
import torch

from harness import ENVIRONMENT, ROOT
from rlboard.trainer.algorithms.optimizers import adam, rms_prop

EVERY_KIND_OF_RUN = """
import gc, pathlib, sys
gc.disable()
import rlboard.trainer.preload
from harness import train_here, train_in
from rlboard.rundir.commands import add_command

spec = {"steps": 16, "backend": "torch", "preset": False, "evaluation": {"every": 0, "test_episodes": 0}}
for env, algorithm, model, params in [
    ("Pendulum-v1", "sac", "mlp", {"learning_starts": 8, "batch_size": 4}),
    ("CartPole-v1", "dqn", "lstm", {"learning_starts": 8, "batch_size": 1, "sequence_length": 2}),
    ("CartPole-v1", "a2c", "mpn", {}),
    ("rlboard/Harvest-v0", "ppo", "impala", {"channels": [2], "n_epochs": 1, "augmentation": "crop"}),
]:
    fields = {"env": env, "algorithm": algorithm, "model": model, "params": params | {"net_arch": [4]}}
    folder = train_here(pathlib.Path(), spec | fields)
    add_command(folder, "extend", steps=24)
    train_in(folder)
assert not {"torch._dynamo", "sympy"} & set(sys.modules)
gc.freeze()
"""


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (adam, partial(torch.optim.Adam, fused=True)),
        (rms_prop, partial(torch.optim.RMSprop, eps=1e-5, foreach=True)),
    ],
)
def test_steps_are_torchs_to_the_bit(ours, theirs):
    def descended(make):
        weights = torch.linspace(-1, 1, 7).requires_grad_()
        optimizer = make([weights], 0.1)
        for _ in range(5):
            optimizer.zero_grad()
            weights.sin().sum().backward()
            optimizer.step()
        return weights, optimizer.state_dict()["state"]

    torch.testing.assert_close(descended(ours), descended(theirs), rtol=0, atol=0)


@pytest.mark.slow
def test_no_worker_waits_for_torchs_compiler_to_load(tmp_path):
    variables = ENVIRONMENT | {"PYTHONPATH": str(ROOT / "tests" / "support")}
    subprocess.run([sys.executable, "-c", EVERY_KIND_OF_RUN], env=variables, cwd=tmp_path, check=True)
