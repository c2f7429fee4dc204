"""Stable-Baselines3's files: monitor files, `evaluations.npz` and saved models."""
