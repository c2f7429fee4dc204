"""The step of a network with memory in an evaluation, which is called by its address."""

import numpy as np

from rlboard.trainer.kernels import mlp_step
from rlboard.trainer.kernels.addresses import array_at, call_at
from rlboard.trainer.kernels.compiling import Flags, Indices, Matrix, kernel
from rlboard.trainer.kernels.memory.plan import Plan, copy, floats, integers, read_plan, skip

_HEAD = 1 + len(Plan._fields)


@kernel
def forward(handle: Indices, observations: Matrix, playing: Flags, outputs: Matrix) -> int:
    """Runs the network on the rows that are `playing`.

    `handle` has the address of the memory's `forward`, then its `Plan`, and then the handle of the head.
    """
    plan, count = read_plan(handle[1:]), 0
    slots = integers(plan.slots, 0)
    for row in range(len(playing)):
        if playing[row]:
            slots[count], inputs = row, floats(plan.inputs, count * plan.n_inputs)
            for place in range(plan.n_inputs):
                inputs[place] = observations[row, place]
            count += 1
    integers(plan.starts, 0)[1] = count
    call_at(handle[0], handle[1:], 1)
    for place in range(count - 1, -1, -1):
        if slots[place] != place:
            copy(
                skip(plan.outputs, place * plan.width),
                skip(plan.outputs, slots[place] * plan.width),
                plan.width,
            )
    features = array_at(plan.outputs, (len(playing), plan.width), np.float32)
    return mlp_step.forward(handle[_HEAD:], features, playing, outputs)
