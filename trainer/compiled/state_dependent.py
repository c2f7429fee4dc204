"""`distributions/sde_gaussian.py` on kernels."""

from collections.abc import Callable

import numpy as np

from rlboard.trainer.compiled.draws import draw_normal
from rlboard.trainer.compiled.native import Call, Repeat, int_cell
from rlboard.trainer.compiled.networks import FlatWeights, MlpPass, zeros
from rlboard.trainer.distributions.sde_gaussian import SdeGaussian
from rlboard.trainer.distributions.state_dependent import SDE_EPSILON
from rlboard.trainer.kernels import state_dependent as kernels
from rlboard.trainer.kernels.compiling import Indices, Matrix, Vector, bind


class SdeKernels:
    """gSDE's kernels, bound to a distribution's weights and noise matrices."""

    def __init__(
        self, distribution: SdeGaussian, weights: FlatWeights, use_expln: bool, random: np.random.Generator
    ) -> None:
        rows, n_features, n_actions = distribution.matrices.values.shape
        self._matrices, self._random = distribution.matrices.values.reshape(rows, -1), random
        log_std, self._d_log_std = (part.reshape(-1, n_features) for part in weights.of(distribution))
        self._deviations = (log_std, zeros(n_actions, n_features), use_expln, SDE_EPSILON)
        self._scale = bind(kernels.scale_draws, *self._deviations, self._matrices)

    def resample(self) -> None:
        self._random.standard_normal(dtype=np.float32, out=self._matrices)
        self._scale()

    def resampling_calls(self, period: int, step: Indices) -> list[Call]:
        """`resample` for a fused loop, at each `step` of the rollout that is a multiple of `period`."""
        times = int_cell()
        resample = Repeat([draw_normal(self._random, self._matrices), Call(self._scale)], int_cell())
        return [Call(bind(kernels.is_due, period), step, into=times), Call(resample.run, 0, times)]

    def bind_sample(self, acting: MlpPass, actions: Matrix) -> Callable[[], None]:
        return bind(kernels.sample, acting.outputs, acting.latent, self._matrices, actions)

    def bind_batch(
        self,
        actor: MlpPass,
        actions: Matrix,
        indices: Indices,
        results: tuple[Vector, Vector, Vector],
        ent_coef: float,
    ) -> tuple[Callable[[int], None], Callable[[int], None]]:
        """The forward and the backward kernel. `results` are `log_prob`, `entropy` and `d_log_prob`."""
        log_prob, entropy, d_log_prob = results
        shared = (*self._deviations, actor.latent, zeros(*actor.outputs.shape), actor.d_outputs)
        return (
            bind(kernels.evaluate, *shared, actor.outputs, actions, indices, log_prob, entropy),
            bind(kernels.backward, *shared, d_log_prob, self._d_log_std, ent_coef),
        )
