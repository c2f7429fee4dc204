"""Compiled twins of environments. Each gives the same bits as its Python original.

A twin is two kernels, for one copy. `settings` holds what its arguments decide, and `observation` and
`action` hold its players' vectors end to end. A discrete action is a vector of one number.

- `reset(settings, state, random, observation)` begins an episode.
- `step(settings, state, action, observation, rewards)` returns 1 if the episode is terminated, and else 0.

The arithmetic keeps the original's order and types, so do not tidy it.
"""
