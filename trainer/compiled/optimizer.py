"""Stepping a torch optimiser with a kernel."""

import math

import numpy as np
import torch

from rlboard.trainer import liveness
from rlboard.trainer.algorithms.optimizers import diverged, parameters_of
from rlboard.trainer.compiled.native import Call
from rlboard.trainer.compiled.networks import FlatWeights, zeros
from rlboard.trainer.kernels import optimizers
from rlboard.trainer.kernels.compiling import Doubles, bind


class FlatOptimizer:
    """Takes the steps of torch's Adam or RMSprop, which still holds the settings and the state.

    That optimiser's moments become views of flat vectors, as the weights are, so it is saved as ever.
    """

    def __init__(self, optimizer: torch.optim.Optimizer, weights: FlatWeights, max_grad_norm: float) -> None:
        self.weights = weights
        [self._settings] = optimizer.param_groups
        is_adam = isinstance(optimizer, torch.optim.Adam)
        names = ("exp_avg", "exp_avg_sq") if is_adam else ("square_avg",)
        moments = {name: zeros(len(weights.values)) for name in names}
        self._steps = np.zeros((), np.float32)
        for parameter in parameters_of(optimizer):
            views = {name: weights.view(flat, parameter) for name, flat in moments.items()}
            optimizer.state[parameter] = {"step": torch.from_numpy(self._steps), **views}

        arrays = (weights.values, weights.gradient, *moments.values(), self._steps.reshape(1))
        limits = (self._settings["eps"], max_grad_norm)
        if is_adam:
            self._step = bind(optimizers.adam_step, *arrays, *self._settings["betas"], *limits)
        else:
            self._step = bind(optimizers.rms_prop_step, *arrays, self._settings["alpha"], *limits)

    def step(self, loss: float) -> None:
        """Clips the gradient that the backward passes have left and steps, unless training has diverged."""
        self.check(loss, self._step(self._settings["lr"], loss))

    @property
    def learning_rate(self) -> float:
        rate: float = self._settings["lr"]
        return rate

    def native_step(self, learning_rate: Doubles, loss: Doubles, norm: Doubles) -> Call:
        """The step for a fused loop, which must stop for `check` if the loss or the norm is not finite."""
        return Call(self._step, learning_rate, loss, into=norm)

    @staticmethod
    def check(loss: float, norm: float) -> None:
        """Raises if the last step was refused. If not, it counts as a sign of life."""
        if not (math.isfinite(loss) and math.isfinite(norm)):
            raise diverged(loss, norm)
        liveness.beat()
