"""An MLP's step in an evaluation, which is called by its address."""

import numpy as np

from rlboard.trainer.kernels import dense
from rlboard.trainer.kernels.addresses import array_at
from rlboard.trainer.kernels.compiling import Flags, Indices, Matrix, kernel


@kernel
def forward(handle: Indices, observations: Matrix, playing: Flags, outputs: Matrix) -> int:
    """Run the network on the rows that are `playing`, after moving them to the front.

    `handle` has the addresses of the weights and of room for the hidden layers and for those rows. Then come
    the sizes of the first two, whether the activation is tanh, and the layers' sizes.
    """
    weights, hidden = array_at(handle[0], handle[3], np.float32), array_at(handle[1], handle[4], np.float32)
    inputs, count = array_at(handle[2], observations.shape, np.float32), 0
    for row in range(len(playing)):
        if playing[row]:
            for place in range(inputs.shape[1]):
                inputs[count, place] = observations[row, place]
            count += 1
    dense.forward(weights, handle[6:], handle[5] != 0, inputs, hidden, outputs, count)
    for row in range(len(playing) - 1, -1, -1):
        if playing[row]:
            count -= 1
            for place in range(outputs.shape[1]):
                outputs[row, place] = outputs[count, place]
    return 0
