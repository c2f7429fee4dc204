"""Baselines on a board: their scores, and the paired verdicts against them."""
