"""The n-step returns of `buffers/sampling.py` as a kernel."""

import numpy as np

from rlboard.trainer.kernels.compiling import Flags, Indices, Vector, kernel


@kernel
def n_step_returns(
    reward: Vector,
    terminated: Flags,
    truncated: Flags,
    gamma_powers: Vector,
    slots: Indices,
    last_slots: Indices,
    returns: Vector,
    discount: Vector,
    rows: int,
    added: int,
) -> None:
    """Follows each slot's episode through a ring that has had `added`. `gamma_powers` go from 0 to n."""
    capacity, n_steps = len(reward), len(gamma_powers) - 1
    for i in range(len(slots)):
        slot = slots[i]
        later_steps = (added - 1 - slot) % capacity // rows
        longest = min(n_steps, 1 + later_steps)
        total, length = np.float32(reward[slot]), 1
        while length < longest and not (terminated[slot] or truncated[slot]):
            slot = (slot + rows) % capacity
            total += gamma_powers[length] * reward[slot]
            length += 1
        last_slots[i], returns[i], discount[i] = slot, total, gamma_powers[length]
