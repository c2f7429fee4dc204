"""`TwinSteps`: acting, stepping a twin and learning, for many steps in one call."""

from collections.abc import Sequence
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import NDArray

from rlboard.trainer.buffers.transitions import Outcome
from rlboard.trainer.compiled.buffers import native_gather
from rlboard.trainer.compiled.draws import can_draw
from rlboard.trainer.compiled.native import NOTHING_CHECKED, Call, Repeat, Stopwatch, int_cell
from rlboard.trainer.envs.batch import EnvBatch
from rlboard.trainer.envs.twin_envs import TwinEnvs
from rlboard.trainer.kernels.compiling import Doubles


def can_fuse(envs: EnvBatch) -> TypeGuard[TwinEnvs]:
    return isinstance(envs, TwinEnvs) and can_draw()


class TwinSteps:
    """The body of `run/stepwise.py` as native calls. An algorithm gives its own to `assemble`."""

    def __init__(self, envs: TwinEnvs, outcome: Outcome) -> None:
        self.envs, self._outcome, self.turn = envs, outcome, int_cell()
        self._mirrors: list[tuple[Any, str, NDArray[Any]]] = []

    def mirror(self, owner: Any, name: str, cell: NDArray[Any]) -> NDArray[Any]:
        """Makes the cell stand in for an attribute: it is set before each `run`, and read back after it."""
        self._mirrors.append((owner, name, cell))
        return cell

    def assemble(
        self,
        acting: Sequence[Call],
        actions: NDArray[Any],
        learning: Sequence[Call],
        checked: Doubles = NOTHING_CHECKED,
    ) -> None:
        """`acting` turns the outcome's observations into `actions`, and `learning` follows the step."""
        alarms = np.zeros(2, np.int64)
        self._stopwatch = stopwatch = Stopwatch(alarms[:1], ("acting", "environment"))
        shown, seen = self.envs.observations[np.newaxis], self._outcome.observation[np.newaxis]
        steps = [
            native_gather(shown, int_cell(), seen),
            *acting,
            stopwatch.lap("acting"),
            Call(self.envs.bound_step(actions, self._outcome), into=alarms[1:]),
            stopwatch.lap("environment"),
            *learning,
            stopwatch.lap(),
        ]
        self._run = Repeat(steps, self.turn, alarms, checked).run

    def run(self, start: int, end: int, seconds: dict[str, float]) -> int:
        """Takes the steps numbered from `start` to `end`, or at least one. Returns the first not taken."""
        for owner, name, cell in self._mirrors:
            cell[0] = getattr(owner, name)
        self._stopwatch.start()
        done = self._run(start, end)
        self._stopwatch.add_to(seconds)
        for owner, name, cell in self._mirrors:
            setattr(owner, name, cell.item())
        self.envs.collect_episodes()
        return done
