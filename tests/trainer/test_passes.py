"""Compiled passes on awkward shapes and on other processors, each of which compiles all that this imports."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from rlboard.trainer.compiled.networks import FlatWeights, MlpPass, zeros
from rlboard.trainer.kernels import dense, tiles
from rlboard.trainer.networks.mlp import Mlp

WIDTHS = st.sampled_from([1, 2, 3, 4, 8, 15, 16, 17, 33, 64, 65, 130])
COUNTS = st.integers(1, 21) | st.sampled_from([dense.BLOCK, dense.BLOCK + 1, 2 * dense.BLOCK + 7])


@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@given(st.lists(WIDTHS, min_size=2, max_size=5), COUNTS, st.sampled_from(["relu", "tanh"]))
def test_passes_agree_with_autograd_and_touch_no_other_row(sizes, count, activation):
    torch.manual_seed(0)
    network = Mlp(sizes[0], sizes[1:-1], sizes[-1], activation)
    x, d_y = torch.randn(count, sizes[0], requires_grad=True), torch.randn(count, sizes[-1])
    y = network(x)
    d_x, *d_weights = torch.autograd.grad(y, [x, *network.parameters()], d_y)

    weights = FlatWeights(network)
    passes = MlpPass(network, weights, zeros(count + 2, sizes[0]))
    passes.inputs[:] = passes.d_outputs[:] = np.nan
    passes.inputs[:count], passes.d_outputs[:count] = x.detach().numpy(), d_y.numpy()
    for step in (passes.forward, passes.backward, passes.backward_to_inputs):
        step(count)
    expected = torch.cat([each.t().flatten() for each in d_weights]).numpy()
    for got, wanted in [
        (passes.outputs, y.detach().numpy()),
        (passes.d_inputs, d_x.numpy()),
        (weights.gradient, expected),
    ]:
        np.testing.assert_allclose(got[: len(wanted)], wanted, rtol=1e-4, atol=1e-5)
        assert not got[len(wanted) :].any()

    # A row's outputs are the same to the bit, whichever rows it is computed with.
    together, passes.inputs[0] = passes.outputs[count - 1].copy(), passes.inputs[count - 1]
    passes.forward(1)
    assert passes.outputs[0].tolist() == together.tolist()


@pytest.mark.slow
@pytest.mark.skipif(tiles.LANES == 4, reason="this processor's registers are the narrowest")
@pytest.mark.parametrize(("name", "features"), [("generic", ""), ("sandybridge", "+avx")])
def test_narrower_registers_give_the_same_passes(tmp_path, name, features):
    processor = {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": str(tmp_path)}
    code = (
        f"import gc; gc.disable(); import test_passes as t; assert t.tiles.LANES == {8 if features else 4};"
        "t.test_passes_agree_with_autograd_and_touch_no_other_row(); gc.freeze()"
    )
    paths = {"PYTHONPATH": str(Path(__file__).parent)}
    subprocess.run([sys.executable, "-c", code], env=os.environ | processor | paths, cwd=tmp_path, check=True)
