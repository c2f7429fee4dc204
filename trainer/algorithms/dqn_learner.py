"""`rlboard.DqnLearner`: DQN's update rule as a library, for the user's own network, optimiser and buffer."""

import math
from collections.abc import Callable, Iterable
from numbers import Integral, Real
from typing import Any

from torch import Tensor, nn
from torch.optim import Optimizer

from rlboard.errors import InvalidInput, WrongState
from rlboard.trainer.algorithms.dqn import QLearner, Update
from rlboard.trainer.algorithms.optimizers import parameters_of
from rlboard.trainer.buffers.replay import Replay


def _check_whole(name: str, value: Any, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InvalidInput(name, f"should be a whole number of at least {least}, got {value!r}")


class DqnLearner(QLearner):
    """Trains `network`, which maps a batch of observations to one value for each of `n_actions`.

    It adds checks of its arguments, a budget and callbacks to `QLearner`. Each of `on_update` is called with
    every `Update`, and stops training by returning True. Each of `on_finish` is called with the learner, by
    the first `finish()`.

    The target is a copy of `network`, taken at the start and every `target_sync_updates` updates. A batch's
    indices depend only on `seed`, the update's number and the buffer's length. An `Update` has `number`,
    `loss`, `mean_q` and `synced`.

    A buffer of your own needs `capacity`, `observation_shape`, `__len__` and `gather(indices)`. That returns
    an object with the arrays `observation`, `action`, `reward`, `next_observation` and `terminated`.
    """

    def __init__(
        self,
        network: nn.Module,
        optimizer: Optimizer,
        replay: Replay,
        *,
        n_actions: int,
        batch_size: int = 32,
        gamma: float = 0.99,
        target_sync_updates: int = 100,
        double_q: bool = False,
        max_grad_norm: float | None = None,
        max_updates: int | None = None,
        seed: int = 0,
        on_update: Iterable[Callable[[Update], bool | None]] = (),
        on_finish: Iterable[Callable[["DqnLearner"], object]] = (),
    ) -> None:
        super().__init__(
            network, optimizer, replay, batch_size, gamma, target_sync_updates, double_q, max_grad_norm, seed
        )
        self.n_actions, self.max_updates = n_actions, max_updates
        self._on_update, self._on_finish = list(on_update), list(on_finish)
        self._stopped = False
        self._check_settings()
        self._check_shapes()

    def _check_settings(self) -> None:
        _check_whole("n_actions", self.n_actions, least=1)
        _check_whole("batch_size", self.batch_size, least=1)
        _check_whole("target_sync_updates", self.target_sync_updates, least=1)
        _check_whole("seed", self.seed, least=0)
        if self.max_updates is not None:
            _check_whole("max_updates", self.max_updates, least=0)
        if not (isinstance(self.gamma, Real) and 0 <= self.gamma <= 1):
            raise InvalidInput("gamma", f"should be from 0 to 1, got {self.gamma!r}")
        norm = self.max_grad_norm
        if norm is not None and not (isinstance(norm, Real) and 0 < norm < math.inf):
            raise InvalidInput("max_grad_norm", f"should be above 0, or None, got {norm!r}")
        if self.batch_size > self.replay.capacity:
            raise InvalidInput("batch_size", f"exceeds the replay's capacity of {self.replay.capacity}")
        if not set(parameters_of(self.optimizer)) <= set(self.network.parameters()):
            raise InvalidInput("optimizer", "holds parameters that are not the network's")
        if not all(map(callable, [*self._on_update, *self._on_finish])):
            raise InvalidInput("on_update, on_finish", "should hold only functions")

    def _check_shapes(self) -> None:
        batch_size = self.batch_size
        shape = (batch_size, *self.replay.observation_shape)
        try:
            output = self.target(parameters_of(self.optimizer)[0].new_zeros(shape))
        except (RuntimeError, ValueError) as error:
            raise InvalidInput("network", f"cannot read the replay's batches of {shape}: {error}") from error
        expected, got = (batch_size, self.n_actions), tuple(getattr(output, "shape", ()))
        if got != expected:
            raise InvalidInput("network", f"should give (batch_size, n_actions) = {expected}, got {got}")

    @property
    def done(self) -> bool:
        """Whether the budget is spent, a callback said stop, or `finish()` was called."""
        return self._stopped or (self.max_updates is not None and self.updates >= self.max_updates)

    def loss(self, batch: Any) -> tuple[Tensor, Tensor]:
        if batch.action.min() < 0 or batch.action.max() >= self.n_actions:
            raise InvalidInput("replay", f"holds an action outside 0 to {self.n_actions - 1}")
        return super().loss(batch)

    def update(self) -> Update:
        """One gradient step. With less than a batch in replay it raises `WrongState` and changes nothing."""
        if self.done:
            raise WrongState(f"training is over, after {self.updates} updates")
        size, batch_size = len(self.replay), self.batch_size
        if size < batch_size:
            raise WrongState(f"replay holds {size} transitions, less than one batch of {batch_size}")
        update = super().update()
        for callback in self._on_update:
            if callback(update):
                self._stopped = True
        return update

    def train(self, updates: int | None = None) -> list[Update]:
        """Makes that many updates, or the rest of the budget; fewer if training ends first."""
        if updates is None and self.max_updates is None:
            raise InvalidInput("updates", "is required when the learner has no max_updates")
        completed: list[Update] = []
        while not self.done and (updates is None or len(completed) < updates):
            completed.append(self.update())
        return completed

    def finish(self) -> None:
        """Ends training, and calls each of `on_finish` once."""
        self._stopped = True
        # Each is taken off before it is called, so that one that raises is not called again.
        while self._on_finish:
            self._on_finish.pop(0)(self)
