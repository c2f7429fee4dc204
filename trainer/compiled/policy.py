"""`playing/policy.py` on kernels, for scoring a run in a Python environment, one observation at a time."""

from collections.abc import Callable, Hashable
from typing import Any, cast

import numpy as np
from gymnasium import spaces

from rlboard.trainer.compiled.memory.passes import kernels_can_run
from rlboard.trainer.compiled.memory.playing import CompiledMemoryPolicy
from rlboard.trainer.compiled.networks import zeros
from rlboard.trainer.kernels import dense, normalize, playing_alone
from rlboard.trainer.kernels.compiling import bind
from rlboard.trainer.networks.mlp import Mlp, NumpyMlp
from rlboard.trainer.playing.policy import Policy


def compiled_policy(policy: Policy, exact: bool) -> Policy:
    """A quicker policy if there is one. With `exact`, only one that takes the very same actions."""
    if not exact and kernels_can_run(policy.network, policy._coder.inputs):
        return CompiledMemoryPolicy(policy)
    # Continuous actions would differ by rounding, which an environment can blow up into another return.
    is_supported = isinstance(policy.action_space, spaces.Discrete)
    return CompiledPolicy(policy) if is_supported and NumpyMlp.can_replace(policy.network) else policy


class CompiledPolicy(Policy):
    """An MLP's policy, for `Discrete` actions. It copies the weights as it first acts.

    Its actions are the original's, which decides whenever rounding might tip the choice.
    """

    def __init__(self, policy: Policy) -> None:
        vars(self).update(vars(policy))
        self._kernels: list[Callable[[], Any]] = []

    def _bind(self) -> None:
        network = cast(Mlp, self.network)
        sizes = network.sizes
        if sizes[0] != self._coder.inputs or sizes[-1] < self._coder.outputs:
            raise ValueError("the network does not fit its spaces")
        layers = [
            np.vstack([layer.weight.detach().numpy().T, layer.bias.detach().numpy()]).ravel()
            for layer in network.linears
        ]
        weights = np.concatenate(layers, out=zeros(sum(map(len, layers))))
        inputs, hidden, outputs = zeros(1, sizes[0]), zeros(sum(sizes[1:-1])), zeros(1, sizes[-1])
        self._input, self._outputs = inputs[0], outputs[0, : self._coder.outputs]
        features = hidden[-sizes[-2] :] if len(hidden) else self._input
        self._choose = bind(playing_alone.clear_winner, self._outputs, features, layers[-1])
        self._first_action = self._coder.decode(0)
        if moments := self._moments:
            if moments.mean.shape != self._input.shape or moments.variance.shape != self._input.shape:
                raise ValueError("the statistics of the observations do not fit their space")
            statistics = np.array([moments.mean, moments.variance], np.float64)
            self._kernels.append(bind(normalize.standardise, inputs, *statistics))
        uses_tanh = network.activation == "tanh"
        self._kernels.append(
            bind(dense.forward, weights, np.array(sizes, np.int64), uses_tanh, inputs, hidden, outputs, 1)
        )

    def act(
        self, observation: Any, player: Hashable = None, *, mask: Any = None, deterministic: bool = True
    ) -> Any:
        if not deterministic:
            return super().act(observation, player, mask=mask, deterministic=False)
        if not self._kernels:
            self._bind()
        coder = self._coder
        allowed = self._allowed(observation, mask) if self.masked or mask is not None else None
        is_plain = type(observation) is np.ndarray and observation.shape == coder.plain_shape
        self._input[...] = observation if is_plain else coder.encode(observation)
        for run_kernel in self._kernels:
            run_kernel()
        if allowed is not None:
            self._outputs[...] = self._distribution.mask_array(self._outputs, allowed)
        choice = self._choose()
        return choice + self._first_action if choice >= 0 else super().act(observation, player, mask=mask)
