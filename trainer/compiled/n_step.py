"""Sampling n-step returns with kernels, so that DQN's updates stay inside its fused loop."""

from rlboard.trainer.buffers.replay import ReplayBuffer
from rlboard.trainer.buffers.sampling import BatchSampler
from rlboard.trainer.compiled.buffers import ReplaySampler, bind_gather
from rlboard.trainer.compiled.native import Call
from rlboard.trainer.kernels.compiling import Indices, bind
from rlboard.trainer.kernels.n_step import n_step_returns


def native_n_step_sample(
    plain: ReplaySampler,
    sampler: BatchSampler,
    replay: ReplayBuffer,
    update: Indices,
    size: Indices,
    added: Indices,
) -> list[Call]:
    """`sampler.sample_into(plain.batch)`, with the update's number and the buffer's two counts in cells."""
    stored, batch, first, last = replay.stored, plain.batch, plain.indices, sampler.last_slots
    follow = bind(
        n_step_returns,
        *(stored.reward, stored.terminated, stored.truncated, sampler.gamma_powers),
        *(first, last, batch.reward, sampler.discount, sampler.rows),
    )
    gathers = [
        bind_gather(stored.observation, first, batch.observation),
        bind_gather(stored.action, first, batch.action),
        bind_gather(stored.next_observation, last, batch.next_observation),
        bind_gather(stored.terminated, last, batch.terminated),
    ]
    return [
        Call(plain.sample_indices, update, size),
        Call(follow, added),
        *(Call(gather, len(first)) for gather in gathers),
    ]
