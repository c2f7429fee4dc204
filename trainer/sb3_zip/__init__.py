"""Stable-Baselines3's saved models, to weights files (`convert`) and back (`export`).

Converting unpickles nothing, and does not need Stable-Baselines3. Exporting does need it.
"""
