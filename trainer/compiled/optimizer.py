"""Stepping a torch optimiser with a kernel."""

import math

import numpy as np
import torch

from rlboard.trainer import liveness
from rlboard.trainer.algorithms.optimizers import diverged, parameters_of
from rlboard.trainer.compiled.networks import FlatWeights, zeros
from rlboard.trainer.kernels import optimizers
from rlboard.trainer.kernels.compiling import bind


class FlatOptimizer:
    """Takes the steps of torch's Adam or RMSprop, which still holds the settings and the state.

    That optimiser's moments become views of flat vectors, as the weights are, so it is saved as ever.
    """

    def __init__(self, optimizer: torch.optim.Optimizer, weights: FlatWeights, max_grad_norm: float) -> None:
        self.weights = weights
        [self._settings] = optimizer.param_groups
        self._is_adam = isinstance(optimizer, torch.optim.Adam)
        names = ("exp_avg", "exp_avg_sq") if self._is_adam else ("square_avg",)
        moments = {name: zeros(len(weights.values)) for name in names}
        self._steps = np.zeros((), np.float32)
        for parameter in parameters_of(optimizer):
            views = {name: weights.view(flat, parameter) for name, flat in moments.items()}
            optimizer.state[parameter] = {"step": torch.from_numpy(self._steps), **views}

        arrays = (weights.values, weights.gradient, *moments.values())
        limits = (self._settings["eps"], max_grad_norm)
        if self._is_adam:
            self._step = bind(optimizers.adam_step, *arrays, *self._settings["betas"], *limits)
        else:
            self._step = bind(optimizers.rms_prop_step, *arrays, self._settings["alpha"], *limits)

    def step(self, loss: float) -> None:
        """Clips the gradient that the backward passes have left and steps, unless training has diverged."""
        if not math.isfinite(loss):
            raise diverged(loss, float(np.linalg.norm(self.weights.gradient)))
        steps, learning_rate = self._steps.item() + 1, self._settings["lr"]
        if self._is_adam:
            beta1, beta2 = self._settings["betas"]
            norm = self._step(learning_rate / (1 - beta1**steps), math.sqrt(1 - beta2**steps))
        else:
            norm = self._step(learning_rate)
        if not math.isfinite(norm):
            raise diverged(loss, norm)
        self._steps[()] = steps
        liveness.beat()
