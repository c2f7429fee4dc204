"""The networks of PPO and A2C with their rollout buffer: acting, estimating advantages, and a gradient step.

There is one class for each way of running a network: feedforward, over sequences, and on images.
"""
