"""The kernel for the loss of TQC's critics."""

import numpy as np

from rlboard.trainer.kernels.compiling import Matrix, Vector, kernel

F = np.float32


@kernel
def quantile_huber_loss(
    targets: Matrix, quantiles: Matrix, d_quantiles: Matrix, predicted: Vector, slopes: Vector, scale: float
) -> tuple[float, float]:
    """`quantile_huber_loss` of `algorithms/tqc.py`, for one critic. Returns `scale` times it, and the mean.

    `predicted` and `slopes` are room for one quantile of each transition, so that the innermost loop runs
    along the batch, which is long enough to fill vector registers.
    """
    batch_size, n_quantiles = quantiles.shape
    weight_of_a_pair = scale / (batch_size * n_quantiles * len(targets))
    loss, total = 0.0, 0.0
    for quantile in range(n_quantiles):
        level = F((quantile + 0.5) / n_quantiles)
        for i in range(batch_size):
            predicted[i], slopes[i] = quantiles[i, quantile], 0
            total += predicted[i]
        for target in range(len(targets)):
            partial_loss = F(0)
            for i in range(batch_size):
                error = predicted[i] - targets[target, i]
                clipped = F(1) if error > F(1) else F(-1) if error < F(-1) else error
                slope = clipped * (F(1) - level if error > F(0) else level)
                slopes[i] += slope
                partial_loss += slope * (error - F(0.5) * clipped)
            loss += float(partial_loss)
        for i in range(batch_size):
            d_quantiles[i, quantile] = weight_of_a_pair * slopes[i]
    return weight_of_a_pair * loss, total / (batch_size * n_quantiles)
