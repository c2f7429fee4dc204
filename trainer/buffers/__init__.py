"""Replay and rollout buffers. Both backends use these, so a checkpoint of one resumes on the other.

A replay buffer holds raw single steps. A `BatchSampler` adds n-step returns, hindsight goals and
normalisation as it draws, and fills the algorithm's `discount`, which losses use in place of gamma.
"""
