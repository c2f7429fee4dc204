"""The kernels of each memory against autograd, on ragged sequences that start from memories of their own."""

import numpy as np
import pytest
import torch

from rlboard.trainer.compiled.memory.passes import (
    MemoryPass,
    in_kernel_order,
    pack,
    states_for_kernels,
    states_for_torch,
)
from rlboard.trainer.compiled.networks import FlatWeights, zeros
from rlboard.trainer.networks.base import build_network

MEMORIES = [
    ("rnn", 5, {"hidden_dim": 70, "num_layers": 2}),
    ("gru", 3, {"hidden_dim": 37, "num_layers": 3}),
    ("gru", 1, {"hidden_dim": 1, "num_layers": 1}),
    ("lstm", 41, {"hidden_dim": 33, "num_layers": 3}),
    ("mpn", 3, {"hidden_dim": 35, "num_layers": 3}),
    ("mpn", 9, {"hidden_dim": 4, "num_layers": 2, "input_map_dim": 0}),
    ("mpn-frozen", 20, {"hidden_dim": 19, "num_layers": 3}),
]


def new_memory(model, inputs, params):
    torch.manual_seed(0)
    defaults = {
        "net_arch": [],
        "activation": "tanh",
        "input_map_dim": None,
        "eta_init": 0.2,
        "lambda_init": 0.7,
    }
    memory = build_network(model, defaults | params, inputs, 2).memory
    parameters = in_kernel_order(memory)
    return memory, parameters, FlatWeights(parameters)


def test_sequences_are_packed_longest_first():
    packing = pack(np.array([1, 3, 2]))
    assert [each.tolist() for each in packing] == [
        [0, 3, 5, 6],
        [2, 0, 1],
        [0, 0, 0, 1, 1, 2],
        [1, 2, 0, 1, 2, 1],
    ]


@pytest.mark.parametrize(("model", "inputs", "params"), MEMORIES)
def test_outputs_and_gradients_are_those_of_autograd(model, inputs, params):
    memory, parameters, weights = new_memory(model, inputs, params)
    random = np.random.default_rng(0)
    # More sequences than go through time together, and later ones that all end early.
    lengths, slots = random.integers(1, 7, 101), random.integers(5, size=101)
    x, states, packing = torch.randn(6, 101, inputs), torch.randn(5, memory.state_size) / 2, pack(lengths)
    expected = memory(x, states[slots])[0][packing.steps, packing.sequences]
    slopes = torch.randn(expected.shape)
    expected.backward(slopes)

    count = len(expected)
    kernels = MemoryPass(memory, zeros(count + 3, inputs), states_for_kernels(memory, states), longest=6)
    d_outputs, (values, gradient) = zeros(*kernels.outputs.shape), weights.of(parameters)
    kernels.inputs[:count], d_outputs[:count], gradient[:] = (
        x[packing.steps, packing.sequences],
        slopes,
        np.nan,
    )
    kernels.start(packing, slots)
    kernels.bind_forward(memory, values)(6)
    np.testing.assert_allclose(kernels.outputs[:count], expected.detach(), atol=1e-5)
    kernels.bind_backward(memory, values, gradient, d_outputs)(6)
    for name, parameter in memory.named_parameters():
        error = (weights.view(weights.gradient, parameter) - parameter.grad).abs().max()
        assert error <= 1e-4 * parameter.grad.abs().max(), name


@pytest.mark.parametrize(("model", "inputs", "params"), MEMORIES)
def test_acting_step_by_step_leaves_the_memory_that_torch_does(model, inputs, params):
    memory, parameters, weights = new_memory(model, inputs, params)
    x, states = torch.randn(4, 50, inputs), zeros(50, memory.state_size)
    kernels = MemoryPass(memory, zeros(50, inputs), states)
    forward = kernels.bind_forward(memory, weights.of(parameters)[0])
    for observations in x:
        kernels.inputs[:] = observations
        forward(1)
    features, last = memory(x, torch.zeros(states.shape))
    torch.testing.assert_close(torch.from_numpy(kernels.outputs), features[-1], rtol=0, atol=1e-5)
    torch.testing.assert_close(states_for_torch(memory, states), last, rtol=0, atol=1e-5)


def test_what_does_not_fit_is_refused_before_a_kernel_sees_it():
    memory, parameters, weights = new_memory(*MEMORIES[0])
    kernels = MemoryPass(memory, zeros(4, 5), zeros(2, memory.state_size), longest=3)
    for lengths, slots in [([3, 2], [0, 0]), ([4], [0]), ([1], [2]), ([1], [-1])]:
        with pytest.raises(ValueError, match="do not fit"):
            kernels.start(pack(np.array(lengths)), np.array(slots))
    with pytest.raises(ValueError, match="do not fit"):
        kernels.bind_forward(memory, weights.of(parameters)[0][1:])
    with pytest.raises(ValueError, match="does not take 6 inputs"):
        MemoryPass(memory, zeros(4, 6), zeros(2, memory.state_size), longest=3)
