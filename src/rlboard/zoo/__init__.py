"""Turning an entry of the RL Baselines3 Zoo's hyperparameter files into a spec. Start at `conversion.py`."""
